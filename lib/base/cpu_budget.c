#include "base/cpu_budget.h"

#include <math.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/macros.h"

/* The rest of the budget is a reserve for jobs that cost more than expected, and for the report. */
#define USED_SHARE 0.9

/* The bucket and each account can save up the income of this much time. */
#define SAVINGS_TIME MR_SECOND

/* While the bucket is in debt, the accounts still get this part of its income. */
#define SHARE_IN_DEBT 0.25

/*
 * While the bucket is deep in debt, cheap jobs go on and nothing is saved for costly ones. A debt
 * may never end, as with a target that keeps restarting, so that rule lasts only this long.
 */
#define REPAYMENT_TIME_MAX (30 * MR_SECOND)

/* The second job is expected to cost less than the first by the income of this much time. */
#define FIRST_JOB_DISCOUNT (2 * MR_SECOND)

/* A refill visits every account, and the daemon's loop turns once for each target. */
#define REFILL_PERIOD_MIN (5 * MR_MILLISECOND)
#define REFILL_PERIOD_AN_ACCOUNT (100 * MR_MICROSECOND)

int mr_cpu_budget_join(struct mr_cpu_budget *budget, struct mr_cpu_account *account)
{
    return MR_APPEND(&budget->accounts, account);
}

/* A debt stays with the bucket, or targets that restart often would get their work for free. */
void mr_cpu_budget_leave(struct mr_cpu_budget *budget, const struct mr_cpu_account *account)
{
    MR_FOR_EACH(slot, &budget->accounts) {
        if (*slot != account)
            continue;
        *slot = budget->accounts.items[--budget->accounts.count];
        budget->bucket.tokens += (double)MR_MAX(account->balance, -account->last_cost);
        return;
    }
}

void mr_cpu_budget_free(struct mr_cpu_budget *budget)
{
    free((void *)budget->accounts.items);
    *budget = (struct mr_cpu_budget){0};
}

/*
 * A job under way is not metered yet, so it is charged here too, and later work is free until that
 * is made up. The debt is limited, or a flood of scrapes would slow sampling for hours afterwards.
 */
void mr_cpu_budget_pay_rest(struct mr_cpu_budget *budget, int64_t process_cpu)
{
    const double debt_max = budget->share * (double)REPAYMENT_TIME_MAX;
    const int64_t unpaid = MR_MAX(process_cpu - budget->metered - budget->unmetered, 0);

    budget->unmetered += unpaid;
    budget->bucket.tokens -= fmin((double)unpaid, fmax(budget->bucket.tokens + debt_max, 0));
}

void mr_cpu_budget_grant(struct mr_cpu_budget *budget, struct mr_cpu_account *account, int64_t cpu)
{
    budget->bucket.tokens -= (double)cpu;
    account->balance += cpu;
}

static int64_t room_in(const struct mr_cpu_account *account, int64_t savings, bool repaying)
{
    const int64_t room = savings + (repaying ? 0 : account->expected) - account->balance;

    return MR_MAX(room, 0);
}

/* Each pass hands out the whole amount or fills an account, so the loop ends. */
static void distribute(struct mr_cpu_budget *budget, int64_t amount, int64_t savings)
{
    const bool repaying = budget->debt_time > 0 && budget->debt_time < REPAYMENT_TIME_MAX;

    for (;;) {
        int64_t with_room = 0;

        MR_FOR_EACH(account, &budget->accounts)
            with_room += room_in(*account, savings, repaying) > 0;
        if (with_room == 0 || amount < with_room)
            return;

        const int64_t part = amount / with_room;

        budget->equal_share = budget->share / (double)with_room;
        MR_FOR_EACH(account, &budget->accounts) {
            const int64_t room = room_in(*account, savings, repaying);

            mr_cpu_budget_grant(budget, *account, MR_MIN(part, room));
            amount -= MR_MIN(part, room);
        }
    }
}

void mr_cpu_budget_refill(struct mr_cpu_budget *budget, int64_t now)
{
    struct mr_token_bucket *bucket = &budget->bucket;
    const double rate = budget->share * USED_SHARE;
    const double savings = rate * (double)SAVINGS_TIME;
    const int64_t elapsed = now - bucket->time;

    if (elapsed <
        MR_MAX(REFILL_PERIOD_MIN, (int64_t)budget->accounts.count * REFILL_PERIOD_AN_ACCOUNT))
        return;

    /* The capacity applies only to what the accounts have no room for. */
    bucket->rate = rate;
    bucket->capacity = INFINITY;
    const double balance = mr_token_bucket_refill(bucket, now);

    budget->debt_time = balance < -savings ? budget->debt_time + elapsed : 0;
    distribute(budget, (int64_t)fmax(balance, rate * (double)elapsed * SHARE_IN_DEBT),
               (int64_t)savings);
    bucket->tokens = fmin(bucket->tokens, savings);
}

/* A process's first walk also reads symbols and tables, and must not delay the cheap ones after. */
void mr_cpu_budget_learn_cost(const struct mr_cpu_budget *budget, struct mr_cpu_account *account,
                              int64_t cpu)
{
    const int64_t discount =
        account->last_cost ? 0 : (int64_t)(budget->share * (double)FIRST_JOB_DISCOUNT);

    account->expected = MR_MAX(cpu - discount, 0);
    account->last_cost = cpu;
}

void mr_cpu_account_spend(struct mr_cpu_account *account, int64_t cpu)
{
    account->balance -= cpu;
    account->spent += cpu;
}

void mr_cpu_account_charge_thread(struct mr_cpu_account *account)
{
    const int64_t now = mr_clock_thread_cpu();

    mr_cpu_account_spend(account, now - account->thread_cpu);
    account->thread_cpu = now;
}
