#include "watch/heavy_worker.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <sys/sysinfo.h>

#include "base/io.h"
#include "base/units.h"
#include "sample/heavy.h"
#include "watch/watch_warnings.h"
#include "watch/worker.h"

/* Other processes change our target's PSS without moving its counters. */
#define REUSE_INTERVALS 10

/* Other programs move the machine's count of tmpfs pages too, so a smaller change is ignored. */
#define SHMEM_STEP_MIN (8 * MR_MIB)

struct mr_heavy_worker {
    struct mr_heavy_worker_options options;
    struct mr_heavy_sampler *sampler; /* the worker's */
    struct mr_worker *worker;
    struct mr_unwalked unwalked;
    struct mr_level reference; /* the tree, as the last sample has it */
    uint64_t shmem;            /* of the whole machine, when that sample began */
    int64_t began, sent_at;
    bool is_extra, has_sent, stopped;
};

static void take(void *sampler)
{
    mr_heavy_take(sampler);
}

static void free_sampler(void *sampler)
{
    mr_heavy_free(sampler);
}

int mr_heavy_worker_new(struct mr_heavy_worker **heavy,
                        const struct mr_heavy_worker_options *options)
{
    if (options->sampling.detail == MR_DETAIL_LIGHT)
        return 0;

    MR_CLEANUP(mr_heavy_worker_freep) struct mr_heavy_worker *made = calloc(1, sizeof(*made));
    if (!made)
        return -ENOMEM;
    made->options = *options;
    made->sampler = mr_heavy_new(options->sampling.detail, options->sampling.rules);
    if (!made->sampler)
        return -ENOMEM;

    int result = mr_worker_new(&made->worker, (struct mr_job){take, free_sampler, made->sampler});
    if (result == 0)
        result = mr_io_epoll_add(options->epoll_fd, mr_worker_fd(made->worker), NULL);
    if (result < 0)
        return result;
    *heavy = made;
    made = NULL;
    return 0;
}

void mr_heavy_worker_freep(struct mr_heavy_worker **heavy)
{
    if (*heavy)
        mr_worker_freep(&(*heavy)->worker);
    mr_freep(heavy);
}

/* A process can fill a tmpfs file without moving a counter of its own. */
static uint64_t shmem_of_machine(void)
{
    struct sysinfo info;

    return sysinfo(&info) == 0 ? (uint64_t)info.sharedram * info.mem_unit : 0;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return MR_MAX(a, b) - MR_MIN(a, b);
}

void mr_heavy_worker_note_light(struct mr_heavy_worker *heavy, int64_t now, struct mr_level level)
{
    if (!heavy)
        return;

    const struct mr_level *before = &heavy->reference;
    const uint64_t shmem = heavy->options.in_group ? 0 : distance(shmem_of_machine(), heavy->shmem);
    const uint64_t size = MR_MAX(level.rss + level.hugetlb, before->rss + before->hugetlb);
    const uint64_t moved =
        MR_MAX(distance(level.rss, before->rss), distance(level.anonymous, before->anonymous)) +
        distance(level.hugetlb, before->hugetlb) + (shmem >= SHMEM_STEP_MIN ? shmem : 0);

    mr_unwalked_note_light(&heavy->unwalked, heavy->options.stream->time, level);
    mr_pace_note_drift(heavy->options.pace, now, fmin((double)moved / (double)MR_MAX(size, 1), 1));
}

void mr_heavy_worker_note_exit(struct mr_heavy_worker *heavy, const struct mr_member *member)
{
    if (heavy)
        mr_unwalked_note_exit(&heavy->unwalked, member);
}

/* In a group the results expire by turns, or all idle targets would be walked in one moment. */
static int64_t oldest_reusable(const struct mr_heavy_worker_options *options, int64_t now)
{
    const int64_t interval = options->sampling.interval;
    const int64_t number = now / interval;

    if (!options->in_group)
        return now - REUSE_INTERVALS * interval;
    return (number - (number + options->root) % REUSE_INTERVALS - 1) * interval;
}

static int begin(struct mr_heavy_worker *heavy, int64_t now, bool whatever_the_cost, bool extra)
{
    if (!heavy || mr_worker_is_busy(heavy->worker) || heavy->options.tree->members.count == 0)
        return 0;

    const struct mr_heavy_worker_options *options = &heavy->options;
    const struct mr_heavy_request request = {
        .time = now - now % options->sampling.interval,
        .oldest = oldest_reusable(options, now),
        .frugal = options->in_group,
        .extra = extra,
        .reuse_only = !mr_pace_begin_heavy(options->pace, now) && !whatever_the_cost,
    };

    const int result = mr_heavy_prepare(heavy->sampler, options->tree, request);
    if (result < 0)
        return result;
    if (!request.reuse_only) {
        heavy->reference = heavy->unwalked.latest;
        heavy->shmem = options->in_group ? 0 : shmem_of_machine();
    }
    heavy->began = now;
    heavy->is_extra = extra;
    mr_worker_start(heavy->worker);
    return 0;
}

int mr_heavy_worker_begin(struct mr_heavy_worker *heavy, int64_t now, bool whatever_the_cost)
{
    return begin(heavy, now, whatever_the_cost, false);
}

int mr_heavy_worker_schedule(struct mr_heavy_worker *heavy, int64_t now, int64_t intervals)
{
    if (!heavy)
        return 0;

    const bool busy = mr_worker_is_busy(heavy->worker);

    /* An extra sample that is under way serves for one interval. */
    const int64_t missed = busy && !heavy->is_extra ? intervals : intervals - 1;

    heavy->is_extra &= intervals == 0;
    if (missed > 0)
        mr_watch_warn_of_time(heavy->options.stream, &heavy->options.sampling, missed);
    if (busy || (intervals == 0 && !mr_pace_take_extra(heavy->options.pace, now)))
        return 0;
    return begin(heavy, now, false, intervals == 0);
}

static void send_sample(struct mr_heavy_worker *heavy)
{
    const struct mr_heavy_worker_options *options = &heavy->options;
    const struct mr_heavy_receipt receipt =
        mr_heavy_send(heavy->sampler, &heavy->unwalked, options->stream);

    if (receipt.sent) {
        heavy->has_sent = true;
        heavy->sent_at = heavy->began;
        heavy->reference = heavy->unwalked.walk_level;
    }
    if (receipt.corrected)
        mr_pace_hurry_light(options->pace, options->stream->time);
    if (!receipt.refused) {
        mr_pace_charge_heavy(options->pace, heavy->began, receipt.cpu);
        return;
    }
    mr_pace_note_refusal(options->pace, receipt.cpu);

    /* An extra sample may have spent this one's budget, and then stands in for it. */
    const int64_t interval = options->sampling.interval;
    if (!heavy->stopped && heavy->sent_at <= heavy->began - heavy->began % interval - interval / 2)
        mr_watch_warn_of_budget(options->stream, options->pace);
}

bool mr_heavy_worker_is_done(const struct mr_heavy_worker *heavy)
{
    return heavy && mr_worker_is_busy(heavy->worker) &&
           poll(&(struct pollfd){.fd = mr_worker_fd(heavy->worker), .events = POLLIN}, 1, 0) > 0;
}

bool mr_heavy_worker_collect(struct mr_heavy_worker *heavy, int64_t limit)
{
    if (!heavy)
        return true;
    if (mr_worker_await(heavy->worker, limit))
        send_sample(heavy);
    return !mr_worker_is_busy(heavy->worker);
}

bool mr_heavy_worker_finish(struct mr_heavy_worker *heavy, int64_t limit)
{
    if (mr_heavy_worker_collect(heavy, limit))
        return true;
    mr_watch_warn_of_time(heavy->options.stream, &heavy->options.sampling, 1);
    return false;
}

void mr_heavy_worker_note_phase(struct mr_heavy_worker *heavy)
{
    if (heavy)
        mr_unwalked_reset_peak(&heavy->unwalked);
}

void mr_heavy_worker_close(struct mr_heavy_worker *heavy, bool gap)
{
    const struct mr_heavy nothing = mr_heavy_absent();

    if (heavy && gap)
        mr_unwalked_send_walk(&heavy->unwalked, &nothing, heavy->reference, heavy->options.stream);
    else if (heavy)
        mr_unwalked_finish(&heavy->unwalked, heavy->options.stream);
}

void mr_heavy_worker_note_stop(struct mr_heavy_worker *heavy)
{
    if (heavy)
        heavy->stopped = true;
}

bool mr_heavy_worker_has_sent(const struct mr_heavy_worker *heavy)
{
    return heavy && heavy->has_sent;
}
