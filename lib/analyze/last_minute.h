/* Follows a cgroup's samples, for its mean breakdown, and for what led up to a kill or the end. */
#pragma once

#include "analyze/curve/area.h"
#include "analyze/growth/floor.h"
#include "analyze/report.h"

struct mr_cgroup_moment {
    int64_t time;
    struct mr_breakdown breakdown;
    uint64_t buffers; /* MR_BUFFERS_COUNTER, or 0 */
};

#define MR_MOMENTS_MAX 61

/* Zero it to start. */
struct mr_cgroup_history {
    bool has_sample, has_walk;
    struct mr_cgroup_sample sample; /* the latest */
    struct mr_walked_pss walked;    /* likewise */
    uint64_t buffers;
    struct mr_floor unreclaimable;
    struct mr_area rows[MR_ROW_COUNT];

    struct mr_cgroup_moment latest;
    struct mr_cgroup_moment ring[MR_MOMENTS_MAX]; /* at most one for each second */
    size_t moments;                               /* that were put in the ring */

    uint64_t last_count, kills; /* the first is valid once it `has_sample` */
    int64_t killed_at;
    struct mr_last_minute at_kill;
    struct mr_process_report departed; /* the largest since the last sample without a kill */
};

void mr_cgroup_history_add(struct mr_cgroup_history *history, int64_t time,
                           const struct mr_cgroup_sample *sample);
void mr_cgroup_history_add_walk(struct mr_cgroup_history *history, int64_t time,
                                const struct mr_heavy *heavy);
void mr_cgroup_history_add_exit(struct mr_cgroup_history *history, int64_t time,
                                const struct mr_process_report *process);

/* Fills in `report->cgroup`. */
void mr_cgroup_history_report(const struct mr_cgroup_history *history, struct mr_report *report);
