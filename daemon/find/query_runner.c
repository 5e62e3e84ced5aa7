#include "daemon/find/query.h"

#include <errno.h>
#include <stdatomic.h>

#include "base/array.h"
#include "watch/worker.h"

/* A hand-over between threads costs as much as one read, or a time slice on a loaded machine. */
#define BATCH_SIZE 32

struct daemon_batch {
    struct mr_worker *worker; /* it owns the batch */
    struct daemon_query asked[BATCH_SIZE], answers[BATCH_SIZE];
    size_t count;
    size_t stalled_at;
    atomic_size_t done;
    atomic_bool given_up;
};

static void run_batch(void *context)
{
    struct daemon_batch *batch = context;

    for (size_t i = 0; i < batch->count && !batch->given_up; i++) {
        batch->answers[i] = batch->asked[i];
        batch->asked[i].run(&batch->answers[i]);
        batch->done = i + 1;
    }
}

static void free_batch(void *context)
{
    struct daemon_batch *batch = context;

    for (size_t i = 0; i < BATCH_SIZE; i++)
        mr_buffer_free(&batch->answers[i].text);
    free(batch);
}

static void dismiss(struct daemon_batch *batch)
{
    struct mr_worker *worker = batch ? batch->worker : NULL;

    mr_worker_freep(&worker);
}

static int open_batch(struct daemon_query_runner *runner)
{
    if (runner->batch)
        return 0;
    if (runner->stalled.count >= DAEMON_QUERY_STALLED_MAX)
        return -EAGAIN;

    struct daemon_batch *batch = calloc(1, sizeof(*batch));
    if (!batch || !MR_RESERVE(&runner->stalled, runner->stalled.count + 1)) {
        free(batch);
        return -ENOMEM;
    }
    const int result = mr_worker_new(&batch->worker, (struct mr_job){run_batch, free_batch, batch});
    if (result == 0)
        runner->batch = batch;
    return result;
}

/* How many were done when the batch ended or stalled. */
static size_t await_batch(struct daemon_batch *batch)
{
    size_t done = 0;

    batch->done = 0;
    mr_worker_start(batch->worker);
    while (!mr_worker_await(batch->worker, mr_clock_now() + DAEMON_QUERY_TIMEOUT)) {
        const size_t before = done;

        done = batch->done;
        if (done == before && done < batch->count)
            return done;
    }
    return batch->count;
}

int daemon_query_runner_finish(struct daemon_query_runner *runner)
{
    for (struct daemon_batch *batch; (batch = runner->batch) && batch->count > 0;) {
        const size_t done = await_batch(batch);

        batch->given_up = done < batch->count;
        for (size_t i = 0; i < done; i++) {
            runner->answer(runner->context, &batch->answers[i]);
            mr_buffer_free(&batch->answers[i].text);
        }
        if (!batch->given_up) {
            batch->count = 0;
            break;
        }
        batch->stalled_at = done;
        runner->stalled.items[runner->stalled.count++] = batch;
        runner->batch = NULL;

        const int result = open_batch(runner);
        if (result < 0)
            return result;
        for (size_t i = done + 1; i < batch->count; i++)
            runner->batch->asked[runner->batch->count++] = batch->asked[i];
    }
    return 0;
}

int daemon_query_runner_ask(struct daemon_query_runner *runner, const struct daemon_query *query)
{
    MR_FOR_EACH(batch, &runner->stalled) {
        const struct daemon_query *stalled = &(*batch)->asked[(*batch)->stalled_at];

        if (stalled->pid == query->pid && stalled->target == query->target)
            return -EBUSY;
    }
    const int result = open_batch(runner);
    if (result < 0)
        return result;
    runner->batch->asked[runner->batch->count++] = *query;
    return runner->batch->count == BATCH_SIZE ? daemon_query_runner_finish(runner) : 0;
}

void daemon_query_runner_collect(struct daemon_query_runner *runner)
{
    for (size_t i = runner->stalled.count; i-- > 0;) {
        struct daemon_batch *batch = runner->stalled.items[i];

        if (!mr_worker_collect(batch->worker))
            continue;
        if (batch->done > batch->stalled_at)
            runner->answer(runner->context, &batch->answers[batch->stalled_at]);
        runner->stalled.items[i] = runner->stalled.items[--runner->stalled.count];
        dismiss(batch);
    }
}

void daemon_query_runner_free(struct daemon_query_runner *runner)
{
    dismiss(runner->batch);
    MR_FOR_EACH(batch, &runner->stalled)
        dismiss(*batch);
    free(runner->stalled.items);
    *runner = (struct daemon_query_runner){0};
}
