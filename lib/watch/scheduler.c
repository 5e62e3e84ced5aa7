#include "watch/scheduler.h"

#include <errno.h>

#include "base/array.h"
#include "base/io.h"
#include "watch/action_disclaim.h"
#include "watch/action_trim.h"
#include "watch/worker.h"

static const struct mr_action *const table[] = {
    &mr_action_disclaim,
    &mr_action_trim,
};

/* With no probe, start-up is over once RSS has gone this long without rising by a twentieth. */
#define SETTLING_TIME (2 * MR_SECOND)
#define SETTLING_RISE 20
#define STARTUP_MAX (60 * MR_SECOND)

struct timer {
    const struct mr_action *action;
    void *state; /* the worker's */
    struct mr_worker *worker;
    int64_t period, due;
    bool has_run;
};

struct mr_scheduler {
    struct timer *items, room[MR_COUNT_OF(table)];
    size_t count;
    enum {
        BEGUN,
        AWAITING_PROBE,
        SETTLING
    } startup;
    bool settles; /* RSS tells when a start-up is over */
    int64_t began_at, rose_at;
    uint64_t rose_to;
};

static int add_timer(struct mr_scheduler *scheduler, const struct mr_action *action,
                     const struct mr_scheduler_options *options)
{
    struct timer *timer = &scheduler->items[scheduler->count++];

    *timer = (struct timer){
        .action = action,
        .state = action->make(options->actions, options->rules),
        .period = action->period(options->actions),
        .due = options->actions->after,
    };
    if (!timer->state)
        return -ENOMEM;
    int result =
        mr_worker_new(&timer->worker, (struct mr_job){action->run, action->free, timer->state});
    if (result < 0)
        return result;
    return mr_io_epoll_add(options->epoll_fd, mr_worker_fd(timer->worker), NULL);
}

int mr_scheduler_new(struct mr_scheduler **scheduler, const struct mr_scheduler_options *options)
{
    MR_CLEANUP(mr_scheduler_freep) struct mr_scheduler *made = calloc(1, sizeof(*made));
    int result = 0;

    if (!made)
        return -ENOMEM;
    made->items = made->room;
    for (size_t i = 0; result == 0 && i < MR_COUNT_OF(table); i++)
        if (table[i]->period(options->actions) > 0)
            result = add_timer(made, table[i], options);
    if (result < 0 || made->count == 0)
        return result;

    if (options->actions->after == 0 && options->probed)
        made->startup = AWAITING_PROBE;
    else if (options->actions->after == 0 && options->starting)
        made->startup = SETTLING;
    made->settles = made->startup == SETTLING;
    *scheduler = made;
    made = NULL;
    return 0;
}

static void interrupt(struct timer *timer)
{
    if (timer->worker && mr_worker_is_busy(timer->worker) && timer->action->interrupt)
        timer->action->interrupt(timer->state);
}

void mr_scheduler_freep(struct mr_scheduler **scheduler)
{
    if (!*scheduler)
        return;
    MR_FOR_EACH(timer, *scheduler) {
        interrupt(timer);
        mr_worker_freep(&timer->worker);
    }
    mr_freep(scheduler);
}

static void begin(struct mr_scheduler *scheduler, int64_t now)
{
    scheduler->startup = BEGUN;
    MR_FOR_EACH(timer, scheduler)
        timer->due = MR_MAX(timer->due, now);
}

void mr_scheduler_note_rss(struct mr_scheduler *scheduler, int64_t now, uint64_t rss)
{
    if (!scheduler || scheduler->startup != SETTLING)
        return;
    if (rss > scheduler->rose_to + scheduler->rose_to / SETTLING_RISE) {
        scheduler->rose_to = rss;
        scheduler->rose_at = now;
    }
    if (now - scheduler->rose_at >= SETTLING_TIME || now - scheduler->began_at >= STARTUP_MAX)
        begin(scheduler, now);
}

void mr_scheduler_note_ready(struct mr_scheduler *scheduler, int64_t now)
{
    if (scheduler && scheduler->startup == AWAITING_PROBE)
        begin(scheduler, now);
}

void mr_scheduler_note_newcomer(struct mr_scheduler *scheduler, int64_t now)
{
    if (!scheduler || !scheduler->settles)
        return;
    /* New roots that keep coming put the actions off for no longer than one start-up may last. */
    if (scheduler->startup == BEGUN)
        scheduler->began_at = now;
    scheduler->startup = SETTLING;
    scheduler->rose_at = now;
    scheduler->rose_to = 0;
}

int64_t mr_scheduler_deadline(const struct mr_scheduler *scheduler)
{
    int64_t deadline = INT64_MAX;

    if (!scheduler || scheduler->startup != BEGUN)
        return deadline;
    MR_FOR_EACH(timer, scheduler)
        if (!mr_worker_is_busy(timer->worker))
            deadline = MR_MIN(deadline, timer->due);
    return deadline;
}

static int start(struct timer *timer, const struct mr_tree *tree, bool closing)
{
    int result = timer->action->prepare(timer->state, tree, closing);

    if (result < 0)
        return result;
    timer->has_run = true;
    mr_worker_start(timer->worker);
    return 0;
}

int mr_scheduler_tick(struct mr_scheduler *scheduler, const struct mr_tree *tree,
                      struct mr_stream *stream)
{
    const int64_t now = stream->time;
    int result = 0;

    if (!scheduler)
        return 0;
    MR_FOR_EACH(timer, scheduler) {
        if (mr_worker_collect(timer->worker))
            timer->action->send(timer->state, stream);
        if (result < 0 || scheduler->startup != BEGUN || mr_worker_is_busy(timer->worker) ||
            now < timer->due)
            continue;
        /* A late run keeps to the schedule, and those that were missed are not made up for. */
        timer->due += ((now - timer->due) / timer->period + 1) * timer->period;
        if (tree->members.count > 0)
            result = start(timer, tree, false);
    }
    return result;
}

static void finish(struct timer *timer, struct mr_stream *stream, int64_t limit)
{
    if (mr_worker_await(timer->worker, limit))
        timer->action->send(timer->state, stream);
}

void mr_scheduler_stop(struct mr_scheduler *scheduler, const struct mr_tree *tree,
                       struct mr_stream *stream, int64_t limit)
{
    if (!scheduler)
        return;
    MR_FOR_EACH(timer, scheduler)
        interrupt(timer);
    MR_FOR_EACH(timer, scheduler) {
        finish(timer, stream, limit);
        if (!timer->has_run)
            mr_stream_warn(stream, "not_begun",
                           "the run ended before %s had begun: it waits for the end of start-up, "
                           "or for --disclaim-after",
                           timer->action->name);
        if (timer->action->closes && timer->has_run && tree->members.count > 0 &&
            mr_clock_now() < limit && !mr_worker_is_busy(timer->worker) &&
            start(timer, tree, true) == 0)
            finish(timer, stream, limit);
    }
    /* No more ticks collect, so a job that is stuck must not keep waking the loop. */
    MR_FOR_EACH(timer, scheduler)
        mr_worker_freep(&timer->worker);
    scheduler->count = 0;
}
