/*
 * When a watch wants its samples, and when its target's start-up is over. This is plain arithmetic
 * on times since the start of the run. The CPU budget decides which of the samples are taken.
 */
#pragma once

#include "base/clock.h"
#include "model/event.h"

#define MR_INTERVAL_MIN MR_MILLISECOND
#define MR_INTERVAL_MAX (MR_SECOND * 24 * 3600)

/* In a group of watches, light samples and the search for processes come at multiples of this. */
#define MR_GROUP_PERIOD MR_SECOND

struct mr_rules;

/* How a target is sampled. */
struct mr_sampling {
    int64_t interval; /* between heavy samples, from MR_INTERVAL_MIN to MR_INTERVAL_MAX */
    enum mr_detail detail;
    double cpu_budget;            /* the share of one core that the watch may spend; above 0 */
    bool children;                /* follow descendants too */
    const struct mr_rules *rules; /* or NULL; a walk that is stuck may use them after the run */
};

/* What periodic disclaim and trim wait for. */
enum mr_startup {
    MR_STARTUP_OVER,
    MR_STARTUP_UNTIL_READY,  /* the first response of the --ready command */
    MR_STARTUP_UNTIL_STEADY, /* RSS has stopped rising */
};

struct mr_pace {
    int64_t interval;
    bool in_group;
    int64_t next_light;
    int64_t next_interval; /* a multiple of the interval */
    int64_t light_period;  /* the present period of light samples */
    bool light_is_slowed;  /* the CPU budget has made that period far longer than usual */
    bool is_near_limit;    /* the target's cgroup is, so every change is followed closely */
    bool has_free_walk;    /* the next such change is walked whatever the CPU budget */
    int64_t fast_until;    /* light samples are frequent until then */
    int64_t calm_since;    /* RSS has made no step since then, and no process has come or gone */
    enum mr_startup startup;

    /* The rest is private. */
    int64_t light_cost; /* a moving average */
    unsigned light_samples;
    uint64_t light_rss;
    double steps; /* the sum of those that closely followed each other, as shares of RSS */
    int64_t stepped_at;

    int64_t next_free_walk;   /* for a command that is starting; or INT64_MAX */
    double drift, drift_area; /* the latest, and its integral since the last walk */
    int64_t drift_time;
    bool is_level; /* the last two light samples had the same drift */
    bool in_step;  /* the last extra walk began while the drift was changing */

    int64_t startup_began, rose_at;
    uint64_t rose_to;
};

struct mr_pace mr_pace_new(int64_t interval, bool launched, bool in_group);
int64_t mr_pace_deadline(const struct mr_pace *pace);

/* Returns how many intervals have begun since the last call. */
int64_t mr_pace_take_intervals(struct mr_pace *pace, int64_t now);

/* Adds a light sample that found `rss` and cost `cpu`, and sets the time of the next. */
void mr_pace_add_light(struct mr_pace *pace, int64_t now, uint64_t rss, int64_t cpu,
                       double cpu_budget);

/* Makes light samples frequent for a while, since a cgroup that is near its limit has grown. */
void mr_pace_hurry(struct mr_pace *pace, int64_t now);

/* True if RSS has lately stepped, and light samples are cheap enough to take one more. */
bool mr_pace_is_moving(const struct mr_pace *pace, int64_t now);

/* Adds how far a light sample is from the last heavy one, as a share of the larger: 0 to 1. */
void mr_pace_add_drift(struct mr_pace *pace, int64_t now, double drift);

enum mr_extra_walk {
    MR_EXTRA_WALK_NONE,
    MR_EXTRA_WALK_PAID,
    MR_EXTRA_WALK_FREE, /* at a command's start or near a limit; it does not wait for the budget */
};

/* Returns whether the drift calls for a walk before the interval ends. If so, walk now. */
enum mr_extra_walk mr_pace_take_extra(struct mr_pace *pace, int64_t now, bool can_pay,
                                      bool may_be_free);

/* Call it when a walk begins, as the drift counts from there. */
void mr_pace_reset_drift(struct mr_pace *pace);

/* Begins to wait for RSS to stop rising, as when a new root joins the tree. */
void mr_pace_await_steady_rss(struct mr_pace *pace, int64_t now);
