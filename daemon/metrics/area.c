#include "daemon/metrics/area.h"

#include "base/clock.h"
#include "base/units.h"

void daemon_area_add(struct daemon_area *area, int64_t time, uint64_t bytes, double progress)
{
    /* A run's first sample reaches back to its start, and the one before a gap on to the gap. */
    uint64_t from = area->sampled ? area->last : bytes;
    uint64_t to = bytes == MR_ABSENT ? from : bytes;

    if (from != MR_ABSENT) {
        double mean = (double)from + progress * ((double)to - (double)from);

        area->byte_seconds += mean * mr_clock_seconds(time - area->time);
        area->covered += time - area->time;
    }
    area->measured |= bytes != MR_ABSENT;
    area->sampled = true;
    area->time = time;
    area->last = bytes;
}

void daemon_area_end_run(struct daemon_area *area, int64_t end)
{
    daemon_area_add(area, end, MR_ABSENT, 0);
    area->sampled = false;
    area->time = 0;
}

uint64_t daemon_area_level(const struct daemon_area *area)
{
    return area->sampled ? area->last : MR_ABSENT;
}

double daemon_area_until(const struct daemon_area *area, int64_t time)
{
    uint64_t level = daemon_area_level(area);

    if (level == MR_ABSENT)
        return area->byte_seconds;
    return area->byte_seconds + (double)level * mr_clock_seconds(time - area->time);
}
