#include "run/scheduler.h"

#include <errno.h>
#include <sys/epoll.h>

#include "base/array.h"
#include "run/action_disclaim.h"
#include "run/action_trim.h"
#include "run/worker.h"

static const struct mr_action *const table[] = {
    &mr_action_disclaim,
    &mr_action_trim,
};

/* With no probe, start-up is over once RSS has gone this long without rising by a twentieth. */
#define SETTLING_TIME (2 * MR_SECOND)
#define SETTLING_RISE 20
#define STARTUP_MAX (60 * MR_SECOND)

struct duty {
    const struct mr_action *action;
    void *state; /* the worker's */
    struct mr_worker *worker;
    int64_t period, due;
    bool has_run;
};

struct mr_scheduler {
    struct duty *items, room[MR_COUNT_OF(table)];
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

static int add_duty(struct mr_scheduler *scheduler, const struct mr_action *action,
                    const struct mr_scheduler_options *options)
{
    struct duty *duty = &scheduler->items[scheduler->count++];
    struct epoll_event event = {.events = EPOLLIN};

    *duty = (struct duty){
        .action = action,
        .state = action->make(options->actions, options->rules),
        .period = action->period(options->actions),
        .due = options->actions->after,
    };
    if (!duty->state)
        return -ENOMEM;
    int result =
        mr_worker_new(&duty->worker, (struct mr_job){action->run, action->free, duty->state});
    if (result < 0)
        return result;
    return epoll_ctl(options->epoll_fd, EPOLL_CTL_ADD, mr_worker_fd(duty->worker), &event) < 0
               ? -errno
               : 0;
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
            result = add_duty(made, table[i], options);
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

static void interrupt(struct duty *duty)
{
    if (duty->worker && mr_worker_is_busy(duty->worker) && duty->action->interrupt)
        duty->action->interrupt(duty->state);
}

void mr_scheduler_freep(struct mr_scheduler **scheduler)
{
    if (!*scheduler)
        return;
    MR_FOR_EACH(duty, *scheduler) {
        interrupt(duty);
        mr_worker_freep(&duty->worker);
    }
    mr_freep(scheduler);
}

static void begin(struct mr_scheduler *scheduler, int64_t now)
{
    scheduler->startup = BEGUN;
    MR_FOR_EACH(duty, scheduler)
        duty->due = MR_MAX(duty->due, now);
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
    /* A stream of newcomers puts the scheduler off for no longer than one start-up may last. */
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
    MR_FOR_EACH(duty, scheduler)
        if (!mr_worker_is_busy(duty->worker))
            deadline = MR_MIN(deadline, duty->due);
    return deadline;
}

static int start(struct duty *duty, const struct mr_tree *tree, bool closing)
{
    int result = duty->action->prepare(duty->state, tree, closing);

    if (result < 0)
        return result;
    duty->has_run = true;
    mr_worker_start(duty->worker);
    return 0;
}

int mr_scheduler_tick(struct mr_scheduler *scheduler, const struct mr_tree *tree,
                      struct mr_stream *stream)
{
    const int64_t now = stream->time;
    int result = 0;

    if (!scheduler)
        return 0;
    MR_FOR_EACH(duty, scheduler) {
        if (mr_worker_collect(duty->worker))
            duty->action->send(duty->state, stream);
        if (result < 0 || scheduler->startup != BEGUN || mr_worker_is_busy(duty->worker) ||
            now < duty->due)
            continue;
        /* A late run keeps to the beat, and those that were missed are not made up for. */
        duty->due += ((now - duty->due) / duty->period + 1) * duty->period;
        if (tree->members.count > 0)
            result = start(duty, tree, false);
    }
    return result;
}

static void finish(struct duty *duty, struct mr_stream *stream, int64_t limit)
{
    if (mr_worker_await(duty->worker, limit))
        duty->action->send(duty->state, stream);
}

void mr_scheduler_stop(struct mr_scheduler *scheduler, const struct mr_tree *tree,
                       struct mr_stream *stream, int64_t limit)
{
    if (!scheduler)
        return;
    MR_FOR_EACH(duty, scheduler)
        interrupt(duty);
    MR_FOR_EACH(duty, scheduler) {
        finish(duty, stream, limit);
        if (!duty->has_run)
            mr_stream_warn(stream, "not_begun",
                           "the run ended before %s had begun: it waits for the end of start-up, "
                           "or for --disclaim-after",
                           duty->action->name);
        if (duty->action->closes && duty->has_run && tree->members.count > 0 &&
            mr_clock_now() < limit && !mr_worker_is_busy(duty->worker) &&
            start(duty, tree, true) == 0)
            finish(duty, stream, limit);
    }
    /* No more ticks collect, so a job that is stuck must not keep waking the loop. */
    MR_FOR_EACH(duty, scheduler)
        mr_worker_freep(&duty->worker);
    scheduler->count = 0;
}
