#include "run/chores.h"

#include <errno.h>
#include <sys/epoll.h>

#include "base/array.h"
#include "run/periodic.h"
#include "run/trimming.h"
#include "run/worker.h"

static const struct mr_chore *const table[] = {
    &mr_periodic_disclaim,
    &mr_trimming,
};

/* With no probe, start-up is over once RSS has gone this long without rising by a twentieth. */
#define SETTLING_TIME (2 * MR_SECOND)
#define SETTLING_RISE 20
#define STARTUP_MAX (60 * MR_SECOND)

struct duty {
    const struct mr_chore *chore;
    void *state; /* the worker's */
    struct mr_worker *worker;
    int64_t period, due;
    bool has_run;
};

struct mr_chores {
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

static int add_duty(struct mr_chores *chores, const struct mr_chore *chore,
                    const struct mr_chores_options *options)
{
    struct duty *duty = &chores->items[chores->count++];
    struct epoll_event event = {.events = EPOLLIN};

    *duty = (struct duty){
        .chore = chore,
        .state = chore->make(options->upkeep, options->rules),
        .period = chore->period(options->upkeep),
        .due = options->upkeep->after,
    };
    if (!duty->state)
        return -ENOMEM;
    int result =
        mr_worker_new(&duty->worker, (struct mr_job){chore->run, chore->free, duty->state});
    if (result < 0)
        return result;
    return epoll_ctl(options->epoll_fd, EPOLL_CTL_ADD, mr_worker_fd(duty->worker), &event) < 0
               ? -errno
               : 0;
}

int mr_chores_new(struct mr_chores **chores, const struct mr_chores_options *options)
{
    MR_CLEANUP(mr_chores_freep) struct mr_chores *made = calloc(1, sizeof(*made));
    int result = 0;

    if (!made)
        return -ENOMEM;
    made->items = made->room;
    for (size_t i = 0; result == 0 && i < MR_COUNT_OF(table); i++)
        if (table[i]->period(options->upkeep) > 0)
            result = add_duty(made, table[i], options);
    if (result < 0 || made->count == 0)
        return result;

    if (options->upkeep->after == 0 && options->probed)
        made->startup = AWAITING_PROBE;
    else if (options->upkeep->after == 0 && options->starting)
        made->startup = SETTLING;
    made->settles = made->startup == SETTLING;
    *chores = made;
    made = NULL;
    return 0;
}

static void interrupt(struct duty *duty)
{
    if (duty->worker && mr_worker_is_busy(duty->worker) && duty->chore->interrupt)
        duty->chore->interrupt(duty->state);
}

void mr_chores_freep(struct mr_chores **chores)
{
    if (!*chores)
        return;
    MR_FOR_EACH(duty, *chores) {
        interrupt(duty);
        mr_worker_freep(&duty->worker);
    }
    mr_freep(chores);
}

static void begin(struct mr_chores *chores, int64_t now)
{
    chores->startup = BEGUN;
    MR_FOR_EACH(duty, chores)
        duty->due = MR_MAX(duty->due, now);
}

void mr_chores_note_rss(struct mr_chores *chores, int64_t now, uint64_t rss)
{
    if (!chores || chores->startup != SETTLING)
        return;
    if (rss > chores->rose_to + chores->rose_to / SETTLING_RISE) {
        chores->rose_to = rss;
        chores->rose_at = now;
    }
    if (now - chores->rose_at >= SETTLING_TIME || now - chores->began_at >= STARTUP_MAX)
        begin(chores, now);
}

void mr_chores_note_ready(struct mr_chores *chores, int64_t now)
{
    if (chores && chores->startup == AWAITING_PROBE)
        begin(chores, now);
}

void mr_chores_note_newcomer(struct mr_chores *chores, int64_t now)
{
    if (!chores || !chores->settles)
        return;
    /* A stream of newcomers puts the chores off for no longer than one start-up may last. */
    if (chores->startup == BEGUN)
        chores->began_at = now;
    chores->startup = SETTLING;
    chores->rose_at = now;
    chores->rose_to = 0;
}

int64_t mr_chores_deadline(const struct mr_chores *chores)
{
    int64_t deadline = INT64_MAX;

    if (!chores || chores->startup != BEGUN)
        return deadline;
    MR_FOR_EACH(duty, chores)
        if (!mr_worker_is_busy(duty->worker))
            deadline = MR_MIN(deadline, duty->due);
    return deadline;
}

static int start(struct duty *duty, const struct mr_tree *tree, bool closing)
{
    int result = duty->chore->prepare(duty->state, tree, closing);

    if (result < 0)
        return result;
    duty->has_run = true;
    mr_worker_start(duty->worker);
    return 0;
}

int mr_chores_tick(struct mr_chores *chores, const struct mr_tree *tree, struct mr_stream *stream)
{
    const int64_t now = stream->time;
    int result = 0;

    if (!chores)
        return 0;
    MR_FOR_EACH(duty, chores) {
        if (mr_worker_collect(duty->worker))
            duty->chore->send(duty->state, stream);
        if (result < 0 || chores->startup != BEGUN || mr_worker_is_busy(duty->worker) ||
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
        duty->chore->send(duty->state, stream);
}

void mr_chores_stop(struct mr_chores *chores, const struct mr_tree *tree, struct mr_stream *stream,
                    int64_t limit)
{
    if (!chores)
        return;
    MR_FOR_EACH(duty, chores)
        interrupt(duty);
    MR_FOR_EACH(duty, chores) {
        finish(duty, stream, limit);
        if (!duty->has_run)
            mr_stream_warn(stream, "not_begun",
                           "the run ended before %s had begun: it waits for the end of start-up, "
                           "or for --disclaim-after",
                           duty->chore->name);
        if (duty->chore->closes && duty->has_run && tree->members.count > 0 &&
            mr_clock_now() < limit && !mr_worker_is_busy(duty->worker) &&
            start(duty, tree, true) == 0)
            finish(duty, stream, limit);
    }
    /* No more ticks collect, so a job that is stuck must not keep waking the loop. */
    MR_FOR_EACH(duty, chores)
        mr_worker_freep(&duty->worker);
    chores->count = 0;
}
