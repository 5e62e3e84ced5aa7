/*
 * A source is one thing that a watch does again and again: it measures the target, or acts on it.
 * To add one, write a file with a const struct mr_source, declare that below, and list it in
 * watch/watch.c. The scheduler gives it a timer, a worker and an account in the CPU budget. One
 * sample is three calls:
 *
 *     prepare() on the loop, sample() on a worker, send() on the loop
 *
 * Only sample() may wait for the target. It may use nothing but the source's state, because the
 * watch goes on meanwhile, and abandons a sample that is stuck. Times are since the run's start.
 */
#pragma once

#include "base/cpu_budget.h"
#include "sample/pace.h"
#include "sample/stream.h"
#include "sample/tree.h"

#define MR_SOURCES_MAX 16

struct mr_action_options;
struct mr_cgroup;
struct mr_inbox;

/* Why a sample is taken. */
enum mr_sample_reason {
    MR_SAMPLE_TIMER,     /* its period has passed, and its account can pay */
    MR_SAMPLE_REQUESTED, /* its tick() asked for one */
    MR_SAMPLE_PHASE,     /* a phase ends, and the loop waits for the sample; not for actions */
    MR_SAMPLE_LAST,      /* the run ends, and the loop waits for the sample */
};

enum mr_notice {
    MR_NOTICE_LIGHT, /* a light sample has been sent, and `level` is new */
    MR_NOTICE_GAP,   /* nothing was measured for a while, since we were stopped or starved */
    MR_NOTICE_LEAVE, /* the member has exited or is excluded, and is about to count no more */
    MR_NOTICE_PHASE_SAMPLE, /* the source's MR_SAMPLE_PHASE is over, or the loop gave up on it */
    MR_NOTICE_STOPPING,     /* a sample under way should end soon */
    MR_NOTICE_LAST_SAMPLE,  /* as MR_NOTICE_PHASE_SAMPLE, for MR_SAMPLE_LAST */
};

/* A source in use by one watch. */
struct mr_sampler {
    const struct mr_source *source;
    struct mr_scheduler *scheduler;
    void *state;    /* open() sets it, or leaves it NULL if this watch does not need the source */
    int64_t period; /* of the timer; open() sets it, or leaves it 0 for none */
    int64_t due;    /* the timer's next time, which open() may set */

    /* It lasts as long as the state, so sample() may keep a pointer to it and wait for income. */
    struct mr_cpu_account account;
    bool is_free; /* the bucket pays for this sample, and not the account; prepare() may set it */
    int64_t cost; /* of this sample, for send() */
    bool has_run; /* sample() has been started at least once */

    /* The rest is private. */
    struct mr_worker *worker;
    bool is_timed;        /* this sample is the timer's */
    int64_t spent_before; /* the account's `spent` when this sample began */
};

/* Only `name`, `open`, `prepare` and `close` are required. Calls return 0 or a negative errno. */
struct mr_source {
    const char *name;            /* for warnings, such as "periodic disclaim" */
    bool is_action;              /* it changes the target, so it waits for the end of start-up */
    bool follows_tree;           /* it takes the light samples, and goes on after the stop */
    bool wants_light_sample;     /* one is taken just before its own is sent, while RSS moves */
    int64_t last_sample_timeout; /* 0 is the default of 2 s */

    int (*open)(struct mr_sampler *sampler, struct mr_error *error);

    /* Runs at each turn of the loop, even during a sample. Returns true to request a sample. */
    bool (*tick)(struct mr_sampler *sampler);

    /* Returns 1 if sample() and send() are to follow. A source that never waits does all here. */
    int (*prepare)(struct mr_sampler *sampler, enum mr_sample_reason reason);
    void (*sample)(void *state);

    /*
     * Returns 1 if work is left, for which a loop that is waiting takes another sample. A timer
     * expects its next sample to cost the same, unless this sets the account's `expected`.
     */
    int (*send)(struct mr_sampler *sampler);

    /* `member` is NULL unless the notice is about one. A sample may be under way. */
    void (*notify)(struct mr_sampler *sampler, enum mr_notice notice, struct mr_member *member);

    /* Frees the state. It runs on the worker's thread if a sample was abandoned. */
    void (*close)(void *state);
};

extern const struct mr_source mr_source_cgroup, mr_source_light, mr_source_heavy,
    mr_source_tracker_counts, mr_source_tracker_symbols, mr_source_disclaim, mr_source_trim;

/* The sources of one watch, and what they share. The watch fills in the first part. */
struct mr_scheduler {
    struct mr_sampling sampling;
    const struct mr_action_options *actions;
    pid_t root;
    const char *command;            /* the name of the command that is launched, or NULL */
    struct mr_inbox *inbox;         /* set if the command is launched with the tracker */
    const struct mr_cgroup *cgroup; /* the one to measure, or NULL */
    bool must_be_tracked;
    bool shares_walks; /* an action uses the walks too, so each member keeps its last one */
    struct mr_tree tree;
    struct mr_stream stream; /* its `time` is the present */
    struct mr_pace pace;
    struct mr_cpu_budget *budget;
    int epoll_fd; /* a source may add descriptors to it, to get a tick when they are readable */

    int64_t intervals;     /* how many intervals have begun with this tick */
    struct mr_level level; /* the tree's, in the last light sample */
    int64_t loop_cpu;      /* used outside the sources; it counts as a cost of light samples */
    int64_t spent;         /* the CPU time of the whole watch */
    struct mr_tracker_counts *tracker_counts; /* for the source that names their call sites */
    int failure;                              /* the first error of a source */
    bool awaits_members; /* the tree follows a cgroup that has had no process yet */
    bool stopped;

    /* The rest is private. */
    bool has_timers; /* the daemon asks for hundreds of deadlines at each turn of its loop */
    struct mr_sampler *items[MR_SOURCES_MAX];
    size_t count;
    int64_t thread_cpu; /* the loop's thread has been charged up to this reading of its clock */
};

/* Opens the sources, which then run in this order. Close the scheduler even if this fails. */
int mr_scheduler_open(struct mr_scheduler *scheduler, const struct mr_source *const sources[],
                      size_t count, struct mr_error *error);
void mr_scheduler_close(struct mr_scheduler *scheduler); /* never waits */

/* Returns the time by which the timers need the next tick. */
int64_t mr_scheduler_deadline(const struct mr_scheduler *scheduler);

/* Sends the samples that have finished, and starts those that are due at the stream's time. */
void mr_scheduler_tick(struct mr_scheduler *scheduler);

/* Takes a sample of each source but the actions, whatever the CPU budget. It gives up after 2 s. */
void mr_scheduler_sample_phase(struct mr_scheduler *scheduler);

/*
 * Takes the last samples, and closes the sources but the light one. In a group of watches it
 * starts no worker, and waits for none.
 */
void mr_scheduler_stop(struct mr_scheduler *scheduler);

/* Removes the members that have exited, after a notice of each. Returns true if there were any. */
bool mr_scheduler_remove_exited(struct mr_scheduler *scheduler);

/* Removes one member, after a notice of it. */
void mr_scheduler_remove(struct mr_scheduler *scheduler, struct mr_member *member);

/* The member counts no more, though it stays in the tree and gets its signals. */
void mr_scheduler_exclude(struct mr_scheduler *scheduler, struct mr_member *member);

/* Passes a notice to each source, from the last to the first. */
void mr_scheduler_notify(struct mr_scheduler *scheduler, enum mr_notice notice,
                         struct mr_member *member);

/* Sends the warning of a source that has measured nothing by the end of the run. */
void mr_scheduler_warn_too_short(struct mr_scheduler *scheduler);

bool mr_sampler_is_busy(const struct mr_sampler *sampler); /* a sample has not been sent yet */
