/*
 * The CPU budget: one token bucket that pays for all our work. Amounts are nanoseconds of CPU time.
 *
 * Work that cannot wait, such as start-up and the loop itself, is paid from the bucket and may put
 * it in debt. The rest of the income goes to accounts, one for each kind of work that can wait.
 * Such work starts only once its account holds what it is expected to cost. The accounts that have
 * room get equal parts, so cheap work gets all that it needs and costly work splits what is left.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/token_bucket.h"

/* Zero it to start. A job's thread may spend from it while the loop refills it. */
struct mr_cpu_account {
    _Atomic int64_t balance;
    _Atomic int64_t expected; /* the cost of its next job, which it may save up */
    _Atomic int64_t spent;    /* in all */
    int64_t last_cost;
    int64_t thread_cpu; /* the job's thread has paid up to this reading of its clock */
};

/* Zero it, and set `share` and `bucket.time`, to start. Only the loop's thread may use it. */
struct mr_cpu_budget {
    double share;       /* of one core; above 0. It may change. */
    double equal_share; /* `share`, divided among the accounts that had room at the last refill */
    struct mr_token_bucket bucket;
    int64_t debt_time; /* for how long the bucket has owed more than it can save */
    int64_t metered;   /* the CPU time so far that the scheduler has measured and charged */
    int64_t unmetered; /* the rest of the process's CPU time, as of mr_cpu_budget_pay_rest() */
    struct {
        struct mr_cpu_account **items;
        size_t count, capacity;
    } accounts;
};

int mr_cpu_budget_join(struct mr_cpu_budget *budget, struct mr_cpu_account *account);
void mr_cpu_budget_leave(struct mr_cpu_budget *budget, const struct mr_cpu_account *account);
void mr_cpu_budget_free(struct mr_cpu_budget *budget);

/* Hands out what has been earned until `now`. Call it at least once a second. */
void mr_cpu_budget_refill(struct mr_cpu_budget *budget, int64_t now);

/* Charges the bucket for the part of `process_cpu`, our CPU time so far, that nobody has paid. */
void mr_cpu_budget_pay_rest(struct mr_cpu_budget *budget, int64_t process_cpu);

/* Gives an account `cpu` from the bucket, which may go into debt for it. */
void mr_cpu_budget_grant(struct mr_cpu_budget *budget, struct mr_cpu_account *account, int64_t cpu);

/* Sets the account's `expected` from the cost of its last job. */
void mr_cpu_budget_learn_cost(const struct mr_cpu_budget *budget, struct mr_cpu_account *account,
                              int64_t cpu);

void mr_cpu_account_spend(struct mr_cpu_account *account, int64_t cpu);

/* For a job's thread: spends what the thread has used since `thread_cpu` was last set. */
void mr_cpu_account_charge_thread(struct mr_cpu_account *account);

static inline bool mr_cpu_account_can_pay(const struct mr_cpu_account *account)
{
    return account->balance >= account->expected;
}
