#include "inquiry.h"

#include <errno.h>
#include <stdatomic.h>

#include "base/array.h"
#include "run/worker.h"

/* A hand-over between threads costs as much as one read, or a time slice on a loaded machine. */
#define BATCH_SIZE 32

struct daemon_batch {
    struct mr_worker *worker; /* it owns the batch */
    struct daemon_inquiry asked[BATCH_SIZE], answers[BATCH_SIZE];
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

static int open_batch(struct daemon_inquirer *inquirer)
{
    if (inquirer->batch)
        return 0;
    if (inquirer->stalled.count >= DAEMON_INQUIRY_STALLED_MAX)
        return -EAGAIN;

    struct daemon_batch *batch = calloc(1, sizeof(*batch));
    if (!batch || !MR_RESERVE(&inquirer->stalled, inquirer->stalled.count + 1)) {
        free(batch);
        return -ENOMEM;
    }
    const int result = mr_worker_new(&batch->worker, (struct mr_job){run_batch, free_batch, batch});
    if (result == 0)
        inquirer->batch = batch;
    return result;
}

/* How many were done when the batch ended or stalled. */
static size_t await_batch(struct daemon_batch *batch)
{
    size_t done = 0;

    batch->done = 0;
    mr_worker_start(batch->worker);
    while (!mr_worker_await(batch->worker, mr_clock_now() + DAEMON_INQUIRY_PATIENCE)) {
        const size_t before = done;

        done = batch->done;
        if (done == before && done < batch->count)
            return done;
    }
    return batch->count;
}

int daemon_inquirer_finish(struct daemon_inquirer *inquirer)
{
    for (struct daemon_batch *batch; (batch = inquirer->batch) && batch->count > 0;) {
        const size_t done = await_batch(batch);

        batch->given_up = done < batch->count;
        for (size_t i = 0; i < done; i++) {
            inquirer->answer(inquirer->context, &batch->answers[i]);
            mr_buffer_free(&batch->answers[i].text);
        }
        if (!batch->given_up) {
            batch->count = 0;
            break;
        }
        batch->stalled_at = done;
        inquirer->stalled.items[inquirer->stalled.count++] = batch;
        inquirer->batch = NULL;

        const int result = open_batch(inquirer);
        if (result < 0)
            return result;
        for (size_t i = done + 1; i < batch->count; i++)
            inquirer->batch->asked[inquirer->batch->count++] = batch->asked[i];
    }
    return 0;
}

int daemon_inquirer_ask(struct daemon_inquirer *inquirer, const struct daemon_inquiry *inquiry)
{
    MR_FOR_EACH(batch, &inquirer->stalled) {
        const struct daemon_inquiry *stalled = &(*batch)->asked[(*batch)->stalled_at];

        if (stalled->pid == inquiry->pid && stalled->target == inquiry->target)
            return -EBUSY;
    }
    const int result = open_batch(inquirer);
    if (result < 0)
        return result;
    inquirer->batch->asked[inquirer->batch->count++] = *inquiry;
    return inquirer->batch->count == BATCH_SIZE ? daemon_inquirer_finish(inquirer) : 0;
}

void daemon_inquirer_collect(struct daemon_inquirer *inquirer)
{
    for (size_t i = inquirer->stalled.count; i-- > 0;) {
        struct daemon_batch *batch = inquirer->stalled.items[i];

        if (!mr_worker_collect(batch->worker))
            continue;
        if (batch->done > batch->stalled_at)
            inquirer->answer(inquirer->context, &batch->answers[batch->stalled_at]);
        inquirer->stalled.items[i] = inquirer->stalled.items[--inquirer->stalled.count];
        dismiss(batch);
    }
}

void daemon_inquirer_free(struct daemon_inquirer *inquirer)
{
    dismiss(inquirer->batch);
    MR_FOR_EACH(batch, &inquirer->stalled)
        dismiss(*batch);
    free(inquirer->stalled.items);
    *inquirer = (struct daemon_inquirer){0};
}
