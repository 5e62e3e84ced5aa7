#include "record/ancestry.h"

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

static bool is_list_due(const struct mr_ancestry *ancestry, pid_t last)
{
    const int64_t age = mr_clock_now() - ancestry->listed;

    if (last <= 0 || ancestry->failure)
        return age >= ancestry->list_cost * BLIND_COST_RATIO;
    return ancestry->edition == 0 || last < ancestry->seen_once ||
           last - ancestry->seen_once > PROBES_MAX ||
           age >= MR_MAX(RELIST_PERIOD, ancestry->list_cost * RELIST_COST_RATIO);
}

static void list_all(struct mr_ancestry *ancestry, pid_t last)
{
    const int64_t cpu = mr_clock_thread_cpu();

    ancestry->failure = mr_list_all(&ancestry->list);
    ancestry->edition++;
    ancestry->settled = ancestry->list.count;
    ancestry->seen_once = MR_MAX(last, 0);
    ancestry->seen_twice = MR_MAX(last - FORKS_UNDER_WAY, 0);
    ancestry->listed = mr_clock_now();
    ancestry->list_cost = mr_clock_thread_cpu() - cpu;
}

static void probe(struct mr_ancestry *ancestry, pid_t pid)
{
    struct mr_counters counters;

    if (!mr_list_has(pid) || mr_counters_peek(pid, &counters) < 0 || counters.tgid != pid)
        return;

    struct mr_listed *listed = MR_PUSH(&ancestry->list);
    if (listed)
        *listed = (struct mr_listed){pid, counters.ppid};
}

/* Each id gets two looks: fork takes it first, and shows the process when it is done. */
static void probe_up_to(struct mr_ancestry *ancestry, pid_t last)
{
    const size_t end = ancestry->list.count;
    size_t known = ancestry->settled;

    for (pid_t pid = ancestry->seen_twice + 1; pid <= last; pid++) {
        while (known < end && ancestry->list.items[known].pid < pid)
            known++;
        if (known == end || ancestry->list.items[known].pid != pid)
            probe(ancestry, pid);
    }
    ancestry->settled = end;
    ancestry->seen_twice = ancestry->seen_once;
    ancestry->seen_once = last;
}

void mr_ancestry_update(struct mr_ancestry *ancestry)
{
    const pid_t last = mr_list_last_pid();

    if (is_list_due(ancestry, last))
        list_all(ancestry, last);
    else if (last > 0)
        probe_up_to(ancestry, last);
}

void mr_ancestry_free(struct mr_ancestry *ancestry)
{
    free(ancestry->list.items);
    *ancestry = (struct mr_ancestry){0};
}
