/*
 * A read of a memfd never waits for the target, so the loop's thread does that, and the glance at
 * `maps` that tells of an exec. Only the naming of stacks, which reads DWARF, has a thread.
 */
#include "run/collector.h"

#include <errno.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/units.h"
#include "record/feeds.h"
#include "record/track_warnings.h"
#include "run/worker.h"

/* Looks between the intervals' ends find peaks. They take a fiftieth of a core at most. */
#define LOOKS_PER_INTERVAL 5
#define LOOK_PERIOD_MIN (10 * MR_MILLISECOND)
#define LOOK_PERIOD_MAX MR_SECOND
#define LOOK_COST_FACTOR 50

#define NAMING_PATIENCE (30 * MR_SECOND)

struct mr_collector {
    struct mr_collector_options options;
    struct mr_feeds feeds;
    struct mr_books *books;
    struct mr_naming *naming; /* the worker's */
    struct mr_worker *worker; /* NULL until there is something to name */
    int64_t next_look;
    bool begun;
};

static int poll_also(const struct mr_collector *collector, int fd)
{
    struct epoll_event event = {.events = EPOLLIN};

    return epoll_ctl(collector->options.epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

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

int mr_collector_new(struct mr_collector **collector, const struct mr_collector_options *options,
                     struct mr_error *error)
{
    if (options->command && !options->inbox)
        return 0;

    int result = options->command ? 0 : mr_feeds_find_any(options->tree);
    if (result < 0)
        return options->required ? explain_untracked(options->root, result, error) : 0;

    MR_CLEANUP(mr_collector_freep) struct mr_collector *made = calloc(1, sizeof(*made));
    if (!made)
        return mr_error_set_errno(error, -ENOMEM, "cannot track process %d", options->root);
    made->options = *options;
    made->books = mr_books_new();
    made->feeds = (struct mr_feeds){
        .root = options->root,
        .children = options->children,
        .inbox = options->inbox,
        .tree = options->tree,
        .books = made->books,
        .stream = options->stream,
    };
    result = mr_feeds_open(&made->feeds);
    if (result == 0)
        result = made->books ? poll_also(made, made->feeds.fd) : -ENOMEM;
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot track process %d", options->root);
    *collector = made;
    made = NULL;
    return 0;
}

void mr_collector_freep(struct mr_collector **collector)
{
    struct mr_collector *freed = *collector;

    if (!freed)
        return;
    /* A job that is left to finish must not wake the loop. */
    if (freed->worker)
        epoll_ctl(freed->options.epoll_fd, EPOLL_CTL_DEL, mr_worker_fd(freed->worker), NULL);
    mr_worker_freep(&freed->worker);
    mr_feeds_close(&freed->feeds);
    mr_books_freep(&freed->books);
    mr_freep(collector);
}

int64_t mr_collector_deadline(const struct mr_collector *collector)
{
    return collector ? collector->next_look : INT64_MAX;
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

static int hire_worker(struct mr_collector *collector, struct mr_naming *first)
{
    collector->naming = malloc(sizeof(*first));
    if (!collector->naming) {
        mr_naming_free(first);
        return -ENOMEM;
    }
    *collector->naming = *first;

    int result = mr_worker_new(&collector->worker,
                               (struct mr_job){run_naming, free_naming, collector->naming});
    return result < 0 ? result : poll_also(collector, mr_worker_fd(collector->worker));
}

static bool is_naming(const struct mr_collector *collector)
{
    return collector->worker && mr_worker_is_busy(collector->worker);
}

/* Starts on the stacks that have no name, if there are any. */
static void ask(struct mr_collector *collector)
{
    struct mr_naming first = {0};

    if (collector->feeds.failure || is_naming(collector))
        return;
    if (!mr_books_ask(collector->books, collector->worker ? collector->naming : &first)) {
        mr_naming_free(&first);
        return;
    }
    if (!collector->worker)
        collector->feeds.failure = hire_worker(collector, &first);
    if (collector->worker)
        mr_worker_start(collector->worker);
}

static void learn(struct mr_collector *collector)
{
    mr_books_learn(collector->books, collector->naming, collector->options.stream);
    ask(collector);
}

static void look(struct mr_collector *collector)
{
    const int64_t cpu = mr_clock_thread_cpu();
    int64_t period = collector->options.interval / LOOKS_PER_INTERVAL;

    mr_feeds_sum(&collector->feeds);
    ask(collector);
    period = period < LOOK_PERIOD_MIN ? LOOK_PERIOD_MIN : MR_MIN(period, LOOK_PERIOD_MAX);

    const int64_t affordable = (mr_clock_thread_cpu() - cpu) * LOOK_COST_FACTOR;

    collector->next_look = collector->options.stream->time + MR_MAX(period, affordable);
}

static int failure_of(const struct mr_collector *collector)
{
    return collector->feeds.failure ? collector->feeds.failure : mr_books_failure(collector->books);
}

/* By its file, as it may be gone before we could look at the process. */
static void judge_command(const struct mr_collector_options *options)
{
    const struct mr_hindrance *hindrance = mr_hindrance_of_command(options->command);

    if (hindrance)
        mr_track_warn_untracked(options->stream, options->command, hindrance);
}

int mr_collector_tick(struct mr_collector *collector, bool interval_ended)
{
    if (!collector)
        return 0;
    if (!collector->begun && collector->options.command)
        judge_command(&collector->options);
    collector->begun = true;

    mr_feeds_follow(&collector->feeds, false);
    if (collector->worker && mr_worker_collect(collector->worker))
        learn(collector);
    if (interval_ended)
        mr_feeds_review(&collector->feeds);
    else if (collector->options.stream->time < collector->next_look)
        return failure_of(collector);

    look(collector);
    if (interval_ended || mr_books_have_peak(collector->books))
        mr_books_send(collector->books, collector->options.stream);
    return failure_of(collector);
}

int mr_collector_refresh(struct mr_collector *collector, int64_t limit)
{
    if (!collector)
        return 0;
    mr_feeds_follow(&collector->feeds, true);
    mr_feeds_review(&collector->feeds);
    look(collector);
    while (is_naming(collector) && mr_worker_await(collector->worker, limit))
        learn(collector);
    mr_books_send(collector->books, collector->options.stream);
    return failure_of(collector);
}

int mr_collector_stop(struct mr_collector **collector)
{
    struct mr_collector *stopped = *collector;
    int result = 0;

    if (stopped && stopped->begun) {
        const struct mr_collector_options *options = &stopped->options;

        result = mr_collector_refresh(stopped, mr_clock_now() + NAMING_PATIENCE);
        if (is_naming(stopped))
            mr_stream_warn(options->stream, "track_unnamed",
                           "some call sites are left out, as reading their debug information took "
                           "more than %s after the end. Raise --track-sample",
                           mr_units_duration(NAMING_PATIENCE).text);
        if (options->command && !stopped->feeds.has_had_any)
            mr_track_warn_untracked(options->stream, options->command,
                                    mr_hindrance_of_command(options->command));
    }
    mr_collector_freep(collector);
    return result;
}
