#include "watch/watch_group.h"

#include <errno.h>

#include "base/array.h"
#include "base/macros.h"

/*
 * Max-min fairness: a watch that wants less than an equal part gets it all, and the others split
 * the rest equally. The share only rises from one round to the next, so this ends.
 */
static double find_share(const struct mr_watch_group *group)
{
    double share = 0;

    for (;;) {
        double left = group->budget;
        size_t wanting = 0;

        MR_FOR_EACH(pace, &group->paces) {
            const double demand = mr_pace_demand(*pace);

            if (demand > share)
                wanting++;
            else
                left -= demand;
        }
        if (wanting == 0)
            return group->budget;
        if (left / (double)wanting <= share)
            return share;
        share = left / (double)wanting;
    }
}

int mr_watch_group_join(struct mr_watch_group *group, const struct mr_pace *pace)
{
    const struct mr_pace **slot = MR_PUSH(&group->paces);

    if (!slot)
        return -ENOMEM;
    *slot = pace;
    /* With no watch there are no ticks, and the ancestry is old. */
    if (group->paces.count == 1) {
        group->next_beat = 0;
        mr_watch_group_tick(group, mr_clock_now());
    }
    return 0;
}

void mr_watch_group_leave(struct mr_watch_group *group, const struct mr_pace *pace)
{
    MR_FOR_EACH(slot, &group->paces)
        if (*slot == pace)
            *slot = group->paces.items[--group->paces.count];
}

void mr_watch_group_tick(struct mr_watch_group *group, int64_t now)
{
    if (now < group->next_beat || group->paces.count == 0)
        return;
    group->next_beat = now - now % MR_WATCH_GROUP_BEAT + MR_WATCH_GROUP_BEAT;
    group->share = find_share(group);
    mr_ancestry_update(&group->ancestry);
}

void mr_watch_group_free(struct mr_watch_group *group)
{
    mr_ancestry_free(&group->ancestry);
    free(group->paces.items);
    *group = (struct mr_watch_group){0};
}
