#include "record/census.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/macros.h"
#include "proc/counters.h"

/* Past this many new ids, listing is cheaper than trying each. */
#define PROBES_MAX 2048
#define FORKS_UNDER_WAY 32

/* A full list drops the dead, and finds what was given an id out of turn. */
#define RELIST_PERIOD (30 * MR_SECOND)
#define RELIST_COST_RATIO 2000

/* Where the last id is not known, every update is a full list: 0.5% of a core at most. */
#define BLIND_COST_RATIO 200

static bool is_list_due(const struct mr_census *census, pid_t last)
{
    const int64_t age = mr_clock_now() - census->listed;

    if (last <= 0 || census->failure)
        return age >= census->list_cost * BLIND_COST_RATIO;
    return census->edition == 0 || last < census->seen_once ||
           last - census->seen_once > PROBES_MAX ||
           age >= MR_MAX(RELIST_PERIOD, census->list_cost * RELIST_COST_RATIO);
}

static void list_all(struct mr_census *census, pid_t last)
{
    const int64_t cpu = mr_clock_thread_cpu();

    census->failure = mr_list_all(&census->list);
    census->edition++;
    census->settled = census->list.count;
    census->seen_once = MR_MAX(last, 0);
    census->seen_twice = MR_MAX(last - FORKS_UNDER_WAY, 0);
    census->listed = mr_clock_now();
    census->list_cost = mr_clock_thread_cpu() - cpu;
}

static void probe(struct mr_census *census, pid_t pid)
{
    struct mr_counters counters;

    if (!mr_list_has(pid) || mr_counters_peek(pid, &counters) < 0 || counters.tgid != pid)
        return;

    struct mr_listed *listed = MR_PUSH(&census->list);
    if (listed)
        *listed = (struct mr_listed){pid, counters.ppid};
}

/* Each id gets two looks: fork takes it first, and shows the process when it is done. */
static void probe_up_to(struct mr_census *census, pid_t last)
{
    const size_t end = census->list.count;
    size_t known = census->settled;

    for (pid_t pid = census->seen_twice + 1; pid <= last; pid++) {
        while (known < end && census->list.items[known].pid < pid)
            known++;
        if (known == end || census->list.items[known].pid != pid)
            probe(census, pid);
    }
    census->settled = end;
    census->seen_twice = census->seen_once;
    census->seen_once = last;
}

void mr_census_update(struct mr_census *census)
{
    const pid_t last = mr_list_last_pid();

    if (is_list_due(census, last))
        list_all(census, last);
    else if (last > 0)
        probe_up_to(census, last);
}

void mr_census_free(struct mr_census *census)
{
    free(census->list.items);
    *census = (struct mr_census){0};
}
