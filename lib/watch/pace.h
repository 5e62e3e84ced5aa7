/* When samples are due. Plain arithmetic on times since the start of the run. */
#pragma once

#include "base/clock.h"
#include "model/event.h"

#define MR_INTERVAL_MIN MR_MILLISECOND
#define MR_INTERVAL_MAX (MR_SECOND * 24 * 3600)

struct mr_rules;

/* How a target is sampled. */
struct mr_sampling {
    int64_t interval; /* between heavy samples, from MR_INTERVAL_MIN to MR_INTERVAL_MAX */
    enum mr_detail detail;
    double cpu_budget;            /* the share of one core that MR_DETAIL_AUTO may spend; above 0 */
    bool children;                /* follow descendants too */
    const struct mr_rules *rules; /* or NULL; a walk that is stuck may use them after the run */
};

#define MR_SAMPLING_DEFAULT                                                                  \
    {                                                                                        \
        .interval = MR_SECOND, .detail = MR_DETAIL_AUTO, .cpu_budget = 0.1, .children = true \
    }

struct mr_pace {
    struct mr_sampling sampling;
    int64_t next_light;
    int64_t next_interval; /* a multiple of the interval */
    int64_t light_period;  /* the one in force */
    const double *share;   /* in a group, what stands for the CPU budget; else NULL */
    int64_t spent;         /* the CPU time of all samples */
    bool stretched;        /* far beyond the usual, for what a light sample costs */

    /* The rest is private. */
    bool is_level; /* the last two light samples had the same drift */
    bool in_step;  /* the last extra walk began while the drift was changing */
    int64_t brisk_until;
    int64_t light_cost, heavy_cost; /* moving averages */
    uint64_t light_rss;
    int64_t next_free_extra; /* for a command that is starting, whatever the budget; or INT64_MAX */
    double drift, drift_area; /* the latest, and its integral since the last walk */
    int64_t drift_time;
    int64_t paid_until; /* when the budget has earned what heavy samples have spent */
    double paid_at;     /* the budget that this was reckoned with */
    int64_t last_cost;  /* of a heavy sample */
    int64_t slow_until; /* as `paid_until`, at the pace of a run that is over its budget */
};

void mr_pace_start(struct mr_pace *pace, const struct mr_sampling *sampling, bool launched);
int64_t mr_pace_deadline(const struct mr_pace *pace);

/* Notes a light sample that found `rss` and cost `cpu`, and sets the next. */
void mr_pace_note_light(struct mr_pace *pace, int64_t now, uint64_t rss, int64_t cpu);

/* True if RSS has lately stepped, and light samples are cheap enough to take one more. */
bool mr_pace_is_moving(const struct mr_pace *pace, int64_t now);

/* Makes the next light sample due at once. */
void mr_pace_hurry_light(struct mr_pace *pace, int64_t now);

/* How many intervals have begun since the last call. */
int64_t mr_pace_take_intervals(struct mr_pace *pace, int64_t now);

/* Notes how far a light sample is from the last heavy one, as a share of the larger: 0 to 1. */
void mr_pace_note_drift(struct mr_pace *pace, int64_t now, double drift);

/* True if the drift calls for a heavy sample out of turn, and the budget has room for it. */
bool mr_pace_take_extra(struct mr_pace *pace, int64_t now);

/* Notes that a heavy sample begins. False if the budget allows it no walk. */
bool mr_pace_begin_heavy(struct mr_pace *pace, int64_t now);
void mr_pace_charge_heavy(struct mr_pace *pace, int64_t began, int64_t cpu);

/* A sample that was allowed no walk has spent `cpu` on the counters. */
void mr_pace_note_refusal(struct mr_pace *pace, int64_t cpu);

/* The share of a core that its samples would take if the budget refused no walk. */
double mr_pace_demand(const struct mr_pace *pace);
