#include "run/crowd.h"

#include <errno.h>

#include "base/array.h"
#include "base/macros.h"

/*
 * Max-min fairness: a watch that wants less than an equal part gets it all, and the others split
 * the rest equally. The share only rises from one round to the next, so this ends.
 */
static double find_share(const struct mr_crowd *crowd)
{
    double share = 0;

    for (;;) {
        double left = crowd->budget;
        size_t wanting = 0;

        MR_FOR_EACH(pace, &crowd->paces) {
            const double demand = mr_pace_demand(*pace);

            if (demand > share)
                wanting++;
            else
                left -= demand;
        }
        if (wanting == 0)
            return crowd->budget;
        if (left / (double)wanting <= share)
            return share;
        share = left / (double)wanting;
    }
}

int mr_crowd_join(struct mr_crowd *crowd, const struct mr_pace *pace)
{
    const struct mr_pace **seat = MR_PUSH(&crowd->paces);

    if (!seat)
        return -ENOMEM;
    *seat = pace;
    /* With no watch there are no ticks, and the census is old. */
    if (crowd->paces.count == 1) {
        crowd->next_beat = 0;
        mr_crowd_tick(crowd, mr_clock_now());
    }
    return 0;
}

void mr_crowd_leave(struct mr_crowd *crowd, const struct mr_pace *pace)
{
    MR_FOR_EACH(seat, &crowd->paces)
        if (*seat == pace)
            *seat = crowd->paces.items[--crowd->paces.count];
}

void mr_crowd_tick(struct mr_crowd *crowd, int64_t now)
{
    if (now < crowd->next_beat || crowd->paces.count == 0)
        return;
    crowd->next_beat = now - now % MR_CROWD_BEAT + MR_CROWD_BEAT;
    crowd->share = find_share(crowd);
    mr_census_update(&crowd->census);
}

void mr_crowd_free(struct mr_crowd *crowd)
{
    mr_census_free(&crowd->census);
    free(crowd->paces.items);
    *crowd = (struct mr_crowd){0};
}
