#include "disclaim/periodic/round.h"

#include "base/macros.h"

/* A waiting round looks this often for an interruption and for new CPU time. */
#define POLL_PERIOD (50 * MR_MILLISECOND)

bool mr_round_limits_await(struct mr_round_limits *limits, int64_t cpu)
{
    for (;;) {
        const int64_t now = mr_clock_now();

        mr_token_bucket_refill(&limits->bytes, now);
        mr_cpu_account_charge_thread(limits->cpu);

        const int64_t ready_at =
            MR_MAX(mr_token_bucket_ready_at(&limits->bytes), limits->not_before);
        const bool can_pay = limits->cpu->balance >= cpu;

        if (limits->interrupted || ready_at >= limits->end)
            return false;
        if (ready_at <= now && can_pay)
            return true;

        const int64_t left = (can_pay ? ready_at : limits->end) - now;
        nanosleep(&(struct timespec){.tv_nsec = MR_MIN(left, POLL_PERIOD)}, NULL);
    }
}
