/*
 * A run is a stream of events in time order, from a start to an end. The recorder makes them, a
 * recording stores them, and analysis sees nothing else, so a replay equals its run. To survive a
 * recording unchanged, times are whole microseconds, and sizes other than allocations are whole
 * KiB. The pointers in an event are valid only during the call that delivers it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "model/allocations.h"
#include "model/category.h"
#include "model/cgroup.h"
#include "model/counter.h"
#include "model/metric.h"
#include "model/region.h"
#include "model/skip.h"
#include "model/traits.h"
#include "model/warning.h"

/* The process that a result is about. */
struct mr_target {
    pid_t pid;      /* 0 for a saved file, or a command that could not start */
    char **command; /* owned; ends with NULL; NULL if it is not known */
    enum mr_runtime runtime;
    int exit_code; /* -1 unless we saw it exit */
    int signal;    /* 0 unless we saw it killed */
};

/* Replaces the command by a copy of `argv`, which may be NULL. 0 or -ENOMEM. */
int mr_target_set_command(struct mr_target *target, char *const argv[]);
void mr_target_free(struct mr_target *target);

/* This says how much of the memory of the libraries named as owners was paged out. */
struct mr_owner_reach {
    uint64_t owned;   /* live blocks, and the touched pages of anonymous mappings; 0: no owner */
    uint64_t reached; /* of that, on pages that are out */
};

/* Returns `reached` as a share of `owned`, or NaN if nothing is owned. */
double mr_owner_reach_share(struct mr_owner_reach reach);

/* One round of periodic disclaim. Sizes are whole KiB, summed over the tree. */
struct mr_round {
    bool gentle; /* the pages were only marked cold, so `paged_out` is what was marked */
    bool held;   /* a process was left alone, because it had stalled for too long */
    bool last;   /* it only measures at the end of a run, and counts as no round */
    uint64_t paged_out[MR_CATEGORY_COUNT]; /* left the process in this round */
    uint64_t refaulted[MR_CATEGORY_COUNT]; /* came back since the round before */
    uint64_t major_faults;                 /* of the target, since the round before; or MR_ABSENT */
    uint64_t stall; /* the time that it lost to refaults since the round before; or MR_ABSENT */
    uint64_t skipped[MR_SKIP_COUNT]; /* what is still resident, by the reason; all 0 if not known */

    /*
     * These are the page locations. `out` is what all rounds so far have paged out and is still
     * out. The three after it are the parts of it that still take RAM, and are 0 if the machine has
     * no such store. The rest of `out` is really free. Any of them may be MR_ABSENT.
     */
    uint64_t out;
    uint64_t in_page_cache, in_swap_cache, in_zram; /* for zram and zswap, as compressed */
    uint64_t in_swap;                               /* anonymous, whether cached or not */

    struct mr_owner_reach owner;
};

/* Returns `out` less its parts that still take RAM, or MR_ABSENT. */
uint64_t mr_round_really_free(const struct mr_round *round);

/* These sum over the processes of a tree. The page locations are `out` and its parts. */
void mr_round_add(struct mr_round *sum, const struct mr_round *more);
void mr_round_add_page_locations(struct mr_round *sum, const struct mr_round *more);
void mr_round_clear_page_locations(struct mr_round *round, uint64_t value); /* to 0 or MR_ABSENT */

/* One periodic trim. */
struct mr_trim {
    uint64_t released; /* the fall in resident anonymous memory across the requests, or MR_ABSENT */
};

enum mr_detail {
    MR_DETAIL_AUTO,
    MR_DETAIL_FULL,
    MR_DETAIL_ROLLUP,
    MR_DETAIL_LIGHT,
    MR_DETAIL_COUNT
};
enum mr_outcome {
    MR_OUTCOME_OK,
    MR_OUTCOME_COMMAND_FAILED,
    MR_OUTCOME_OVER_BUDGET,
    MR_OUTCOME_ERROR,
    MR_OUTCOME_COUNT
};

extern const char *const mr_detail_names[MR_DETAIL_COUNT];
extern const char *const mr_outcome_names[MR_OUTCOME_COUNT];

struct mr_start {
    pid_t pid;
    char *const *command; /* ends with NULL; may be NULL */
    bool launched;
    enum mr_detail detail;
    int64_t interval;
    int64_t unix_seconds;
    uint64_t page_size;
    char kernel[65];
    struct mr_cgroup_name cgroup; /* the one that MR_EVENT_CGROUP is about */
};

/* The processes of a tree are told apart by slot: the lowest number that is free. */
#define MR_SLOTS_MAX 65536

/* A process enters a slot. If the slot is in use, its process keeps its figures and is renamed. */
struct mr_join {
    uint32_t slot;
    pid_t pid;
    const char *name;
};

struct mr_reading {
    uint32_t slot;
    uint64_t rss, swap;
};

/*
 * A light sample has the kernel's totals. A process counts from its first reading until it leaves.
 */
struct mr_light {
    const struct mr_reading *changed; /* the other processes are as they were */
    size_t count;
};

/* A high-water mark that one process reached during this run. */
struct mr_peak {
    uint32_t slot;
    uint64_t rss;
};

struct mr_process_pss {
    uint32_t slot;
    uint64_t pss; /* or MR_ABSENT */
};

struct mr_process_pss_list {
    struct mr_process_pss *items;
    size_t count, capacity;
};

/* A page walk, summed over the tree. If no process could be walked, the sums are absent. */
struct mr_heavy {
    bool reused;    /* nothing was walked */
    bool extra;     /* it was taken off schedule, because the light samples had just changed */
    bool estimated; /* an earlier walk, adjusted by the light samples; it has no lists */
    uint64_t metrics[MR_METRIC_COUNT]; /* or MR_ABSENT */
    uint64_t unreadable; /* the RSS of processes that could not be walked, which PSS lacks */
    uint64_t unwalked;   /* the RSS that is MR_UNKNOWN because it came after a walk */
    bool classified;     /* if so, the categories' RSS adds up to the metric */
    enum mr_runtime runtime;
    struct mr_traits traits;                       /* see struct mr_tree_traits */
    struct mr_usage categories[MR_CATEGORY_COUNT]; /* absent if its runtime was not recognised */
    uint64_t copied[MR_CATEGORY_COUNT];   /* see struct mr_walked_pss; 0 without a cgroup */
    struct mr_counter_list counters;      /* one that is left out is absent */
    struct mr_process_pss_list processes; /* one that is left out is as it was */
};

/* Returns a sample in which nothing was measured. */
struct mr_heavy mr_heavy_absent(void);

/* Empties the lists of a copy that outlives its event, since they belong to the event's sender. */
void mr_heavy_drop_lists(struct mr_heavy *heavy);

struct mr_end {
    enum mr_outcome outcome;
    int exit_code, signal; /* as in mr_target */
    int64_t cpu;           /* the recorder's own CPU time */
};

/*
 * A phase lasts from its event until the next one's. The samples that come last before the event
 * end the old phase and begin the new, so send fresh ones first: light, peak and heavy. The same
 * samples serve the first response. What precedes the first phase is a phase of this name.
 */
#define MR_PHASE_STARTUP "startup"
#define MR_PHASE_LOAD "load"

enum mr_event_kind {
    MR_EVENT_START,
    MR_EVENT_JOIN,
    MR_EVENT_LEAVE,
    MR_EVENT_LIGHT,
    MR_EVENT_PEAK,
    MR_EVENT_HEAVY,
    MR_EVENT_CGROUP,
    MR_EVENT_SHIFTS,
    MR_EVENT_MISSED,
    MR_EVENT_WARNING,
    MR_EVENT_PHASE,
    MR_EVENT_READY, /* the first response; it carries only its time */
    MR_EVENT_SCORE,
    MR_EVENT_COLLECTION, /* the full collection that was requested after the last sample */
    MR_EVENT_ROUND,
    MR_EVENT_TRIM,
    MR_EVENT_ORIGIN,
    MR_EVENT_ALLOCATIONS,
    MR_EVENT_END,
};

struct mr_event {
    enum mr_event_kind kind;
    int64_t time; /* since the start */
    union {
        const struct mr_start *start;
        struct mr_join join;
        uint32_t leave; /* the slot */
        struct mr_light light;
        struct mr_peak peak;
        const struct mr_heavy *heavy;
        const struct mr_cgroup_sample *cgroup;
        const struct mr_shifts *shifts; /* just before the heavy sample that found them */
        uint32_t missed; /* heavy samples whose time passed while an earlier one was under way */
        const struct mr_warning *warning;
        const char *phase; /* its name: not empty; a report cuts it to MR_PHASE_NAME_BYTES */
        double score;      /* finite */
        uint64_t heap_live;
        const struct mr_round *round;
        struct mr_trim trim;
        const struct mr_origin *origin;
        const struct mr_allocations *allocations;
        struct mr_end end;
    };
};

/* A sink receives events. `take` returns 0, or a negative errno to stop the stream. */
struct mr_sink {
    int (*take)(void *context, const struct mr_event *event);
    void *context;
};
