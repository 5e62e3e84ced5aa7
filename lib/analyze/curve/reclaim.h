/* Adds up the rounds of disclaim and the trims of one stretch of time: a run, or a phase. */
#pragma once

#include "model/event.h"
#include "model/warning.h"

/* Where the memory is that rounds have taken. */
enum mr_whereabouts {
    MR_OUT,         /* all of it: the sum of the next four */
    MR_REALLY_FREE, /* the machine has this RAM back */
    MR_IN_PAGE_CACHE,
    MR_IN_SWAP_CACHE,
    MR_IN_ZRAM,
    MR_IN_SWAP, /* the anonymous part of it, cached or not */
    MR_WHEREABOUTS_COUNT,
};

extern const char *const mr_whereabouts_keys[MR_WHEREABOUTS_COUNT]; /* in JSON */

struct mr_traffic {
    uint64_t paged_out, refaulted;
    uint64_t marked; /* by gentle rounds; no part of `paged_out` */
};

struct mr_disclaim_report {
    bool seen;                     /* a round, or a closing account */
    uint64_t rounds, held, gentle; /* the first includes the others */
    struct mr_traffic total, categories[MR_CATEGORY_COUNT];
    uint64_t major_faults; /* it and the two below may be MR_ABSENT */
    uint64_t mean[MR_WHEREABOUTS_COUNT], last[MR_WHEREABOUTS_COUNT];
    struct mr_owner_reach owner; /* by the last round that had one */
};

struct mr_trim_report {
    uint64_t count;
    uint64_t released; /* MR_ABSENT if no trim measured it */
};

/* Zero it to start at time 0, with nothing out. */
struct mr_reclaim {
    struct mr_disclaim_report disclaim; /* the sums */
    struct mr_trim_report trim;
    bool has_faults, has_released;
    int64_t start, now;
    struct mr_reclaim_level {
        uint64_t bytes; /* by the latest account, which holds until the next */
        double area;    /* byte-nanoseconds */
        int64_t gap;    /* for how long it was absent */
    } levels[MR_WHEREABOUTS_COUNT];
    bool accounted;  /* else the levels are 0 because no round has been made */
    int64_t prelude; /* how long that lasted */
};

void mr_reclaim_add_round(struct mr_reclaim *reclaim, int64_t time, const struct mr_round *round);
void mr_reclaim_add_trim(struct mr_reclaim *reclaim, const struct mr_trim *trim);

/* Begins another stretch: the sums start again, and what is out stays out. */
void mr_reclaim_begin_stretch(struct mr_reclaim *reclaim, int64_t time);

void mr_reclaim_report(const struct mr_reclaim *reclaim, int64_t end,
                       struct mr_disclaim_report *disclaim, struct mr_trim_report *trim);

/* A round's in one category, and its sum over all. */
struct mr_traffic mr_traffic_in(const struct mr_round *round, int category);
struct mr_traffic mr_traffic_of(const struct mr_round *round);

/* Sums stop at the largest number that JSON's integers hold. */
void mr_traffic_add(struct mr_traffic *sum, const struct mr_traffic *more);

/* Removes the warnings that nothing could be trimmed, if something was trimmed after all. */
void mr_reclaim_drop_outdated_warnings(const struct mr_reclaim *reclaim,
                                       struct mr_warnings *warnings);
