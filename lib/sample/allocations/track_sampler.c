/*
 * A read of a memfd never waits for the target, so the loop's thread does that. Probes, which read
 * its maps, and the naming of stacks, which reads DWARF, have a thread each.
 */
#include "sample/allocations/track_sampler.h"

#include <errno.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/units.h"
#include "base/worker.h"
#include "sample/allocations/feeds.h"

/* Looks between the intervals' ends find peaks. They take a fiftieth of a core at most. */
#define LOOKS_PER_INTERVAL 5
#define LOOK_PERIOD_MIN (10 * MR_MILLISECOND)
#define LOOK_PERIOD_MAX MR_SECOND
#define LOOK_COST_FACTOR 50

#define NAMING_TIMEOUT (30 * MR_SECOND)

struct mr_track_sampler {
    struct mr_track_sampler_options options;
    struct mr_feeds feeds;
    struct mr_aggregate *aggregate;
    struct mr_naming *naming; /* the namer's */
    struct mr_worker *namer;  /* NULL until there is something to name */
    struct mr_probes *probes; /* the prober's */
    struct mr_worker *prober;
    int64_t next_look;
    bool begun;
};

static int explain_untracked(pid_t pid, int cause, struct mr_error *error)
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

static void run_probes(void *probes)
{
    mr_probes_run(probes);
}

static void free_probes(void *probes)
{
    mr_probes_free(probes);
    free(probes);
}

static int make_prober(struct mr_track_sampler *sampler)
{
    sampler->probes = calloc(1, sizeof(*sampler->probes));
    if (!sampler->probes)
        return -ENOMEM;
    return mr_worker_new(&sampler->prober,
                         (struct mr_job){run_probes, free_probes, sampler->probes});
}

/* 0 if a member is tracked, or is stuck and may be. Else -ENOENT, or why one was closed to us. */
static int find_tracked(struct mr_track_sampler *sampler)
{
    int cause = -ENOENT;

    MR_FOR_EACH(member, &sampler->options.tree->members)
        mr_probes_add(sampler->probes, MR_PROBE_FIND, &(*member)->process);
    if (!mr_worker_run(sampler->prober))
        return 0;
    MR_FOR_EACH(found, sampler->probes)
        if (cause != 0 && (found->result == 0 || found->result == -EACCES))
            cause = found->result;
    mr_probes_clear(sampler->probes);
    return cause;
}

int mr_track_sampler_new(struct mr_track_sampler **sampler,
                         const struct mr_track_sampler_options *options, struct mr_error *error)
{
    if (options->command && !options->inbox)
        return 0;

    MR_CLEANUP(mr_track_sampler_freep) struct mr_track_sampler *made = calloc(1, sizeof(*made));
    if (!made)
        return mr_error_set_errno(error, -ENOMEM, "cannot track process %d", options->root);
    made->options = *options;
    made->feeds.fd = -1;

    int result = make_prober(made);
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot track process %d", options->root);
    result = options->command ? 0 : find_tracked(made);
    if (result < 0)
        return options->required ? explain_untracked(options->root, result, error) : 0;

    made->aggregate = mr_aggregate_new();
    made->feeds = (struct mr_feeds){
        .root = options->root,
        .children = options->children,
        .inbox = options->inbox,
        .tree = options->tree,
        .aggregate = made->aggregate,
        .stream = options->stream,
    };
    result = mr_feeds_open(&made->feeds);
    if (result == 0)
        result =
            made->aggregate ? mr_io_epoll_add(options->epoll_fd, made->feeds.fd, NULL) : -ENOMEM;
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot track process %d", options->root);
    *sampler = made;
    made = NULL;
    return 0;
}

void mr_track_sampler_freep(struct mr_track_sampler **sampler)
{
    struct mr_track_sampler *freed = *sampler;

    if (!freed)
        return;
    /* A job that is left to finish must not wake the loop. */
    if (freed->namer)
        mr_io_epoll_remove(freed->options.epoll_fd, mr_worker_fd(freed->namer));
    mr_worker_freep(&freed->namer);
    mr_worker_freep(&freed->prober);
    mr_feeds_close(&freed->feeds);
    mr_aggregate_freep(&freed->aggregate);
    mr_freep(sampler);
}

int64_t mr_track_sampler_deadline(const struct mr_track_sampler *sampler)
{
    return sampler ? sampler->next_look : INT64_MAX;
}

static void run_naming(void *naming)
{
    mr_naming_run(naming);
}

static void free_naming(void *naming)
{
    mr_naming_free(naming);
    free(naming);
}

static int make_namer(struct mr_track_sampler *sampler, struct mr_naming *first)
{
    sampler->naming = malloc(sizeof(*first));
    if (!sampler->naming) {
        mr_naming_free(first);
        return -ENOMEM;
    }
    *sampler->naming = *first;

    int result =
        mr_worker_new(&sampler->namer, (struct mr_job){run_naming, free_naming, sampler->naming});
    return result < 0
               ? result
               : mr_io_epoll_add(sampler->options.epoll_fd, mr_worker_fd(sampler->namer), NULL);
}

static bool is_naming(const struct mr_track_sampler *sampler)
{
    return sampler->namer && mr_worker_is_busy(sampler->namer);
}

/* Starts on the stacks that have no name, if there are any. */
static void ask(struct mr_track_sampler *sampler)
{
    struct mr_naming first = {0};

    if (sampler->feeds.failure || is_naming(sampler))
        return;
    if (!mr_aggregate_ask(sampler->aggregate, sampler->namer ? sampler->naming : &first)) {
        mr_naming_free(&first);
        return;
    }
    if (!sampler->namer)
        sampler->feeds.failure = make_namer(sampler, &first);
    if (sampler->namer)
        mr_worker_start(sampler->namer);
}

static void learn(struct mr_track_sampler *sampler)
{
    mr_aggregate_learn(sampler->aggregate, sampler->naming, sampler->options.stream);
    ask(sampler);
}

/* False if a process holds the prober up, now or still. */
static bool probe(struct mr_track_sampler *sampler,
                  void (*add)(struct mr_feeds *feeds, struct mr_probes *probes))
{
    if (mr_worker_is_busy(sampler->prober) && !mr_worker_collect(sampler->prober))
        return false;
    mr_probes_clear(sampler->probes); /* answers that came late are out of date */
    add(&sampler->feeds, sampler->probes);
    if (sampler->probes->count > 0 && !mr_worker_run(sampler->prober))
        return false;
    mr_feeds_learn(&sampler->feeds, sampler->probes);
    mr_probes_clear(sampler->probes);
    return true;
}

static void review(struct mr_track_sampler *sampler)
{
    if (!probe(sampler, mr_feeds_ask_of_known) || !probe(sampler, mr_feeds_ask_of_others))
        mr_stream_warn(sampler->options.stream, "track_incomplete",
                       "a process is stuck, so some allocations may be missing or out of date. "
                       "Look for a file system that has stalled");
}

static void look(struct mr_track_sampler *sampler)
{
    const int64_t cpu = mr_clock_thread_cpu();
    int64_t period = sampler->options.interval / LOOKS_PER_INTERVAL;

    mr_feeds_sum(&sampler->feeds);
    ask(sampler);
    period = period < LOOK_PERIOD_MIN ? LOOK_PERIOD_MIN : MR_MIN(period, LOOK_PERIOD_MAX);

    const int64_t affordable = (mr_clock_thread_cpu() - cpu) * LOOK_COST_FACTOR;

    sampler->next_look = sampler->options.stream->time + MR_MAX(period, affordable);
}

static int failure_of(const struct mr_track_sampler *sampler)
{
    return sampler->feeds.failure ? sampler->feeds.failure
                                  : mr_aggregate_failure(sampler->aggregate);
}

/* By its file, as it may be gone before we could look at the process. */
static void check_command(struct mr_track_sampler *sampler)
{
    const struct mr_track_sampler_options *options = &sampler->options;
    const struct mr_preload_obstacle *obstacle = mr_preload_obstacle_of_command(options->command);

    if (obstacle)
        mr_untracked_add(&sampler->feeds.untracked, options->stream, options->command, 0, obstacle);
}

int mr_track_sampler_tick(struct mr_track_sampler *sampler, bool interval_ended)
{
    if (!sampler)
        return 0;
    if (!sampler->begun && sampler->options.command)
        check_command(sampler);
    sampler->begun = true;

    mr_feeds_follow(&sampler->feeds, false);
    if (sampler->namer && mr_worker_collect(sampler->namer))
        learn(sampler);
    if (interval_ended)
        review(sampler);
    else if (sampler->options.stream->time < sampler->next_look)
        return failure_of(sampler);

    look(sampler);
    if (interval_ended || mr_aggregate_has_peak(sampler->aggregate))
        mr_aggregate_send(sampler->aggregate, sampler->options.stream);
    return failure_of(sampler);
}

int mr_track_sampler_refresh(struct mr_track_sampler *sampler, int64_t limit)
{
    if (!sampler)
        return 0;
    mr_feeds_follow(&sampler->feeds, true);
    review(sampler);
    look(sampler);
    while (is_naming(sampler) && mr_worker_await(sampler->namer, limit))
        learn(sampler);
    mr_aggregate_send(sampler->aggregate, sampler->options.stream);
    return failure_of(sampler);
}

int mr_track_sampler_stop(struct mr_track_sampler **sampler)
{
    struct mr_track_sampler *stopped = *sampler;
    int result = 0;

    if (stopped && stopped->begun) {
        const struct mr_track_sampler_options *options = &stopped->options;

        result = mr_track_sampler_refresh(stopped, mr_clock_now() + NAMING_TIMEOUT);
        if (is_naming(stopped))
            mr_stream_warn(options->stream, "track_unnamed",
                           "some call sites are left out, as reading their debug information took "
                           "more than %s after the end. Raise --track-sample",
                           mr_units_duration(NAMING_TIMEOUT).text);
        if (options->command && !stopped->feeds.has_had_any)
            mr_untracked_add(&stopped->feeds.untracked, options->stream, options->command, 0,
                             mr_preload_obstacle_of_command(options->command));
        mr_untracked_sum_up(&stopped->feeds.untracked, options->stream);
    }
    mr_track_sampler_freep(sampler);
    return result;
}
