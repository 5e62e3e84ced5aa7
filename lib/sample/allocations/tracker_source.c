/*
 * The malloc tracker's two sources. The first reads the counts files, on the loop, since a memfd
 * never makes a read wait; its worker searches the processes for counts files. The second names the
 * stacks, which reads DWARF and can take seconds.
 */
#include <errno.h>

#include "base/containers.h"
#include "base/io.h"
#include "base/units.h"
#include "base/worker.h"
#include "sample/allocations/tracked.h"
#include "sample/source.h"

/* The counts are also read between the ends of the intervals, to find peaks. */
#define READS_AN_INTERVAL 5
#define READ_PERIOD_MIN (10 * MR_MILLISECOND)
#define READ_PERIOD_MAX MR_SECOND

#define NAMING_TIMEOUT (30 * MR_SECOND)

struct mr_tracker_counts {
    struct mr_tracked tracked;
    struct mr_searches searches; /* the worker's */
    int64_t search_began;
    bool has_ticked;
    bool sends_after_search; /* this interval's sum has not been sent yet */
    bool may_have_unnamed;   /* the counts have been read since the last naming began */
};

static int fail_untracked(pid_t pid, int cause, struct mr_error *error)
{
    if (cause != -ENOENT)
        return mr_error_set_errno(error, cause, "--track: cannot read the tracker of process %d",
                                  pid);
    return mr_error_set(error, cause,
                        "--track: process %d is not tracked, and the tracker cannot be put into a "
                        "running program. Start it with 'memrecorder --track -- PROGRAM', or with "
                        "LD_PRELOAD set to the %s that 'memrecorder doctor' shows",
                        pid, MR_TRACK_LIBRARY);
}

/* Before a run, this looks for a tracker among the members. */
struct first_search {
    struct mr_members members;
    int result;
};

static void run_first_search(void *context)
{
    struct first_search *search = context;
    uint64_t inode;

    search->result = -ENOENT;
    for (size_t i = 0; i < search->members.count && search->result != 0; i++) {
        const int result = mr_counts_find(&search->members.items[i]->process, &inode);

        if (result == 0 || result == -EACCES)
            search->result = result;
    }
}

static void free_first_search(void *context)
{
    struct first_search *search = context;

    mr_members_free(&search->members);
    free(search);
}

/* Returns 0 if a member is tracked or the search is stuck, else -ENOENT or -EACCES. */
static int find_tracked(const struct mr_tree *tree)
{
    MR_CLEANUP(mr_worker_freep) struct mr_worker *worker = NULL;
    struct first_search *search = calloc(1, sizeof(*search));
    const int result =
        mr_worker_new(&worker, (struct mr_job){run_first_search, free_first_search, search});

    if (result < 0 || mr_tree_copy_members(tree, &search->members) < 0)
        return result ?: -ENOMEM;
    return mr_worker_run(worker) ? search->result : 0;
}

static int open_counts(struct mr_sampler *sampler, struct mr_error *error)
{
    struct mr_scheduler *scheduler = sampler->scheduler;

    if (scheduler->pace.in_group || (scheduler->command && !scheduler->inbox))
        return 0;

    int result = scheduler->command ? 0 : find_tracked(&scheduler->tree);
    if (result < 0)
        return scheduler->must_be_tracked ? fail_untracked(scheduler->root, result, error) : 0;

    struct mr_tracker_counts *counts = sampler->state = calloc(1, sizeof(*counts));
    if (!counts)
        return -ENOMEM;
    scheduler->tracker_counts = counts;
    sampler->period = MR_MIN(
        MR_MAX(scheduler->sampling.interval / READS_AN_INTERVAL, READ_PERIOD_MIN), READ_PERIOD_MAX);
    counts->tracked = (struct mr_tracked){
        .root = scheduler->root,
        .children = scheduler->sampling.children,
        .inbox = scheduler->inbox,
        .tree = &scheduler->tree,
        .stream = &scheduler->stream,
    };
    return mr_tracked_open(&counts->tracked)
               ?: mr_io_epoll_add(scheduler->epoll_fd, counts->tracked.fd, NULL);
}

static void close_counts(void *state)
{
    struct mr_tracker_counts *counts = state;

    counts->tracked.inbox = NULL; /* its owner closes it too, and may be gone by now */
    mr_tracked_close(&counts->tracked);
    mr_aggregate_free(&counts->tracked.aggregate);
    mr_searches_clear(&counts->searches);
    free(counts->searches.items);
    free(counts);
}

static int read_counts(struct mr_tracker_counts *counts, bool always_sends)
{
    struct mr_aggregate *aggregate = &counts->tracked.aggregate;

    mr_tracked_sum(&counts->tracked);
    counts->may_have_unnamed = true;
    if (always_sends || mr_aggregate_has_peak(aggregate))
        mr_aggregate_send(aggregate, counts->tracked.stream);
    return aggregate->failure;
}

static void warn_of_stuck_search(struct mr_stream *stream)
{
    mr_stream_warn(stream, "track_incomplete",
                   "a process is stuck, so some allocations may be missing or out of date. "
                   "Look for a file system that has stalled");
}

/* This checks the command's file, as the process may exit before a search reaches it. */
static void check_command(struct mr_tracked *tracked, const char *command, bool is_untracked)
{
    const struct mr_preload_obstacle *obstacle = mr_preload_obstacle_of_command(command);

    if (obstacle || is_untracked)
        mr_untracked_add(&tracked->untracked, tracked->stream, command, 0, obstacle);
}

static bool tick_counts(struct mr_sampler *sampler)
{
    struct mr_scheduler *scheduler = sampler->scheduler;
    struct mr_tracker_counts *counts = sampler->state;

    if (!counts->has_ticked && scheduler->command)
        check_command(&counts->tracked, scheduler->command, false);
    counts->has_ticked = true;
    mr_tracked_update(&counts->tracked, false);

    /* A search that lasts for a whole interval does not hold back the counts that we have. */
    if (scheduler->intervals > 0 && mr_sampler_is_busy(sampler)) {
        if (scheduler->stream.time - counts->search_began >= MR_WORKER_STALL_MAX)
            warn_of_stuck_search(&scheduler->stream);
        (void)read_counts(counts, true); /* the aggregate keeps a failure for the next read */
    }
    return scheduler->intervals > 0;
}

static int prepare_counts(struct mr_sampler *sampler, enum mr_sample_reason reason)
{
    struct mr_tracker_counts *counts = sampler->state;

    if (reason == MR_SAMPLE_TIMER)
        return read_counts(counts, false);

    /* The sum of a phase or of the run is sent once its stacks have names. */
    counts->sends_after_search = reason == MR_SAMPLE_REQUESTED;
    counts->search_began = sampler->scheduler->stream.time;
    sampler->is_free = true;
    mr_tracked_update(&counts->tracked, reason != MR_SAMPLE_REQUESTED);
    mr_tracked_plan_searches(&counts->tracked, &counts->searches);
    return 1;
}

static void run_searches(void *state)
{
    struct mr_tracker_counts *counts = state;

    mr_searches_run(&counts->searches);
}

static int send_counts(struct mr_sampler *sampler)
{
    struct mr_tracker_counts *counts = sampler->state;
    const bool needs_search = mr_tracked_apply_searches(&counts->tracked, &counts->searches);
    const int result = counts->sends_after_search ? read_counts(counts, true) : 0;

    return result < 0 ? result : needs_search;
}

static void notify_counts(struct mr_sampler *sampler, enum mr_notice notice,
                          struct mr_member *member)
{
    struct mr_tracker_counts *counts = sampler->state;

    (void)member;
    if (notice != MR_NOTICE_PHASE_SAMPLE && notice != MR_NOTICE_LAST_SAMPLE)
        return;
    if (mr_sampler_is_busy(sampler))
        warn_of_stuck_search(&sampler->scheduler->stream);
    mr_tracked_update(&counts->tracked, true);
    mr_tracked_sum(&counts->tracked);
}

const struct mr_source mr_source_tracker_counts = {
    .name = "the tracker's counts",
    .open = open_counts,
    .tick = tick_counts,
    .prepare = prepare_counts,
    .sample = run_searches,
    .send = send_counts,
    .notify = notify_counts,
    .close = close_counts,
};

static int open_symbols(struct mr_sampler *sampler, struct mr_error *error)
{
    (void)error;
    if (!sampler->scheduler->tracker_counts)
        return 0;
    sampler->state = calloc(1, sizeof(struct mr_naming));
    return sampler->state ? 0 : -ENOMEM;
}

static void close_symbols(void *state)
{
    mr_naming_free(state);
    free(state);
}

/* A naming that waits for the CPU budget loses nothing, as the stacks' accounts are totals. */
static bool is_naming_due(struct mr_sampler *sampler)
{
    const struct mr_tracker_counts *counts = sampler->scheduler->tracker_counts;

    return counts->may_have_unnamed && (mr_cpu_account_can_pay(&sampler->account) ||
                                        counts->tracked.aggregate.new_files.count > 0);
}

static int prepare_naming(struct mr_sampler *sampler, enum mr_sample_reason reason)
{
    struct mr_tracker_counts *counts = sampler->scheduler->tracker_counts;

    (void)reason;
    counts->may_have_unnamed =
        mr_aggregate_request_names(&counts->tracked.aggregate, sampler->state);
    return counts->tracked.aggregate.failure ?: counts->may_have_unnamed;
}

static void name_stacks(void *state)
{
    mr_naming_run(state);
}

static int apply_names(struct mr_sampler *sampler)
{
    struct mr_aggregate *aggregate = &sampler->scheduler->tracker_counts->tracked.aggregate;

    mr_aggregate_apply_names(aggregate, sampler->state, &sampler->scheduler->stream);
    return aggregate->failure ?: 1;
}

static void notify_symbols(struct mr_sampler *sampler, enum mr_notice notice,
                           struct mr_member *member)
{
    struct mr_scheduler *scheduler = sampler->scheduler;

    (void)member;
    if (notice != MR_NOTICE_PHASE_SAMPLE && notice != MR_NOTICE_LAST_SAMPLE)
        return;

    struct mr_tracked *tracked = &scheduler->tracker_counts->tracked;

    mr_aggregate_send(&tracked->aggregate, &scheduler->stream);
    scheduler->failure = scheduler->failure ?: tracked->aggregate.failure;
    if (notice == MR_NOTICE_PHASE_SAMPLE)
        return;
    if (mr_sampler_is_busy(sampler))
        mr_stream_warn(&scheduler->stream, "track_unnamed",
                       "some call sites are left out, as reading their debug information took "
                       "more than %s after the end. Raise --track-sample",
                       mr_units_duration(NAMING_TIMEOUT).text);
    if (scheduler->command && !tracked->has_had_any)
        check_command(tracked, scheduler->command, true);
    mr_untracked_warn_of_all(&tracked->untracked, &scheduler->stream);
    mr_tracked_close(tracked);
}

const struct mr_source mr_source_tracker_symbols = {
    .name = "the tracker's symbols",
    .last_sample_timeout = NAMING_TIMEOUT,
    .open = open_symbols,
    .tick = is_naming_due,
    .prepare = prepare_naming,
    .sample = name_stacks,
    .send = apply_names,
    .notify = notify_symbols,
    .close = close_symbols,
};
