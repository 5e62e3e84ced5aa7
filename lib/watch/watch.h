/*
 * The recording of one target, for a loop that may hold many. Call mr_watch_tick() whenever the
 * descriptor polls readable or the deadline has come. A watch sends the target no signal unless
 * asked to, and reaps nothing.
 *
 *     new, start, tick..., stop, (tick..., to see the tree go), end, free
 */
#pragma once

#include "base/cpu_budget.h"
#include "base/error.h"
#include "disclaim/periodic/options.h"
#include "proc/cgroup/cgroup.h"
#include "proc/process.h"
#include "proc/scanner.h"
#include "sample/pace.h"

struct mr_inbox;
struct mr_watch;

/* What the user asked to have done to the target. Zeroed, it is nothing. */
struct mr_action_options {
    int64_t disclaim_every; /* 0 if periodic disclaim is off */
    struct mr_disclaim_options disclaim;
    int64_t trim_every; /* 0 if periodic trim is off */
    int64_t after;      /* the wait before the first of either; 0 waits for a command's start-up */
};

/*
 * What the watches of one loop share: the CPU budget, and the search for descendants. A watch in a
 * group never waits for its target, takes light samples once a second, and keeps little memory.
 * Zero the group and set `budget` to start. It must outlive its watches.
 */
struct mr_watch_group {
    double budget;             /* the share of one core for all; it may change */
    struct mr_scanner scanner; /* the ticks keep it up to date; only the loop may use it */

    /* The rest is private. */
    struct mr_cpu_budget cpu_budget;
    int64_t next_scan;
};

/* Call it before the watches' ticks. It needs no wake-up of its own. */
void mr_watch_group_tick(struct mr_watch_group *group, int64_t now);

void mr_watch_group_free(struct mr_watch_group *group);

struct mr_watch_options {
    pid_t pid;
    /*
     * The cgroup to measure too, which is copied; or NULL for that of the process, if it has a
     * limit. With `follows_cgroup` its processes are the tree, and `pid`, which may be 0, only
     * names the target.
     */
    const struct mr_cgroup *cgroup;
    bool follows_cgroup;
    /*
     * Set if the process is our child, and is about to execute this. Its descendants are then
     * looked for among our children too, so be their subreaper, and tick before you reap one.
     */
    char *const *command;
    struct mr_sampling sampling;
    struct mr_action_options actions;
    bool probed;            /* the caller will send MR_EVENT_READY, and the actions wait for that */
    bool tracked;           /* the target must have the tracker; one that has it is read anyway */
    struct mr_inbox *inbox; /* for a command that is tracked; the watch closes it */
    struct mr_watch_group *group; /* set if it is one of many; it then reads no tracker */
    char *const *known_command;   /* in a group, as a read may block; used until the start */
    struct mr_sink sink;
    void (*on_interval)(void *context); /* may be NULL */
    void *context;
};

/* Finds the tree, and sends no event. */
int mr_watch_new(struct mr_watch **watch, const struct mr_watch_options *options,
                 struct mr_error *error);
void mr_watch_freep(struct mr_watch **watch);

/* Sends the start event, and returns the sink's result. The run's clock starts after that. */
int mr_watch_start(struct mr_watch *watch);

/* In a group: adds a process and its descendants. 0 if it is a member already. */
int mr_watch_adopt(struct mr_watch *watch, pid_t pid, struct mr_error *error);
bool mr_watch_has_member(const struct mr_watch *watch, pid_t pid);
pid_t mr_watch_member(const struct mr_watch *watch, size_t index); /* 0 past the last */

/* Makes a handle on that member, which the caller closes. -ESRCH if it has exited. */
int mr_watch_open_member(const struct mr_watch *watch, size_t index, struct mr_process *process);

int mr_watch_fd(const struct mr_watch *watch);
int64_t mr_watch_deadline(const struct mr_watch *watch); /* on mr_clock_now() */
void mr_watch_tick(struct mr_watch *watch);

/* Every known member has exited. A cgroup that has had none yet is not empty in this sense. */
bool mr_watch_is_empty(const struct mr_watch *watch);

int mr_watch_failure(const struct mr_watch *watch); /* the first error, the sink's or ours; or 0 */

bool mr_watch_is_stopped(const struct mr_watch *watch);
bool mr_watch_has_new_child(const struct mr_watch *watch); /* see mr_tree_has_new_child() */

/*
 * Takes a light and a heavy sample now, whatever the CPU budget, and gives up on a walk after two
 * seconds. They get the time of the call, and so does what the caller sends before the next tick.
 */
void mr_watch_refresh(struct mr_watch *watch);

/* Sends an event of the caller's, such as a phase or a score. It may follow the stop. */
void mr_watch_send(struct mr_watch *watch, struct mr_event event);
size_t mr_watch_phases(const struct mr_watch *watch); /* how many have been sent */

/* If this process is a descendant of the target, it counts no more. */
void mr_watch_exclude(struct mr_watch *watch, pid_t pid);

/* Returns the root of the first tree that criu has restored, even after its exit; or NULL. */
const struct mr_process *mr_watch_restored(const struct mr_watch *watch);

/* Sends a signal to each member. */
void mr_watch_signal(struct mr_watch *watch, int signal);

/*
 * Ends the measurement now, with a last sample of what still runs. It waits for a page
 * walk, two seconds at most, and for the names of call sites; in a group, for nothing. Later ticks
 * follow the tree and send nothing.
 */
void mr_watch_stop(struct mr_watch *watch);

/* Sends the end event, stamped with the time of the stop. It fills in `cpu`. */
void mr_watch_end(struct mr_watch *watch, struct mr_end end);
