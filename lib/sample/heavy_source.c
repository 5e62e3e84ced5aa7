/* When heavy samples are taken: once an interval, and in between when the light samples move. */
#include <errno.h>
#include <math.h>
#include <sys/sysinfo.h>

#include "base/units.h"
#include "sample/heavy.h"
#include "sample/source.h"

/* Other processes change our target's PSS without changing its status. */
#define REUSE_INTERVALS 10
#define SLOW_REUSE_INTERVALS 60 /* if they can change it only a little */

/* Other programs move the machine's count of tmpfs pages too, so a smaller change is ignored. */
#define SHMEM_STEP_MIN (8 * MR_MIB)

/* At the start, extra walks may spend the CPU budget of this much time before it has passed. */
#define ADVANCE_MAX (500 * MR_MILLISECOND)

/* The first walks of a launched command wait for the CPU budget once they have cost this much. */
#define FREE_CPU_MAX (250 * MR_MILLISECOND)

struct heavy {
    struct mr_heavy_sampler sampler;
    struct mr_unwalked unwalked;
    struct mr_level reference; /* the tree, as the last sample has it */
    uint64_t shmem;            /* of the whole machine, when that sample began */
    uint64_t shmem_moved;      /* from there, when the tree was last seen to run */
    int64_t began, sent_at;
    enum mr_extra_walk extra; /* of the sample that is due or under way */
    bool has_walked, has_sent;
    bool was_busy_at_stop; /* the sample that was under way then serves as the last */
};

static int open_heavy(struct mr_sampler *sampler, struct mr_error *error)
{
    struct mr_scheduler *scheduler = sampler->scheduler;
    const struct mr_sampling *sampling = &scheduler->sampling;

    (void)error;
    if (sampling->detail == MR_DETAIL_LIGHT)
        return 0;

    struct heavy *heavy = sampler->state = calloc(1, sizeof(*heavy));
    if (!heavy)
        return -ENOMEM;
    heavy->sampler.walks = (struct mr_walk_request){
        .detail = sampling->detail, .rules = sampling->rules, .shared = scheduler->shares_walks};

    const double advance = sampling->cpu_budget * (double)MR_MIN(sampling->interval, ADVANCE_MAX);
    if (!scheduler->pace.in_group)
        mr_cpu_budget_grant(scheduler->budget, &sampler->account, (int64_t)advance);
    return 0;
}

static void close_heavy(void *state)
{
    struct heavy *heavy = state;

    mr_heavy_free(&heavy->sampler);
    free(heavy);
}

/* A process can fill a tmpfs file without any change in its status. */
static uint64_t shmem_of_machine(const struct mr_scheduler *scheduler)
{
    struct sysinfo info;

    if (scheduler->pace.in_group || sysinfo(&info) < 0)
        return 0;
    return (uint64_t)info.sharedram * info.mem_unit;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return MR_MAX(a, b) - MR_MIN(a, b);
}

static void measure_drift(struct heavy *heavy, struct mr_scheduler *scheduler)
{
    const struct mr_level *level = &scheduler->level, *before = &heavy->reference;
    const int64_t now = scheduler->stream.time;

    if (!scheduler->tree.is_idle)
        heavy->shmem_moved = distance(shmem_of_machine(scheduler), heavy->shmem);

    const uint64_t shmem = heavy->shmem_moved;
    const uint64_t size = MR_MAX(level->rss + level->hugetlb, before->rss + before->hugetlb);
    const uint64_t moved =
        MR_MAX(distance(level->rss, before->rss), distance(level->anonymous, before->anonymous)) +
        distance(level->hugetlb, before->hugetlb) + (shmem >= SHMEM_STEP_MIN ? shmem : 0);

    mr_unwalked_add_light(&heavy->unwalked, now, *level);
    mr_pace_add_drift(&scheduler->pace, now, fmin((double)moved / (double)MR_MAX(size, 1), 1));
}

static void send_missed(struct mr_scheduler *scheduler, int64_t count)
{
    const uint32_t missed = (uint32_t)MR_MIN(count, INT32_MAX);

    mr_stream_send(&scheduler->stream,
                   (struct mr_event){.kind = MR_EVENT_MISSED, .missed = missed});
    mr_stream_warn(&scheduler->stream, "missed_samples",
                   "some heavy samples were missed, as a page walk or a busy machine held us up "
                   "for longer than %s; use a longer %s",
                   mr_units_duration(scheduler->sampling.interval).text,
                   scheduler->pace.in_group ? "interval" : "--interval");
}

static void warn_of_cpu_budget(const struct heavy *heavy, struct mr_scheduler *scheduler)
{
    const int64_t interval = scheduler->sampling.interval;

    /* An extra sample may have spent this one's CPU time, and then serves in its place. */
    if (scheduler->stopped ||
        heavy->sent_at > heavy->began - heavy->began % interval - interval / 2)
        return;
    if (scheduler->pace.in_group)
        mr_stream_warn(&scheduler->stream, "cpu_budget",
                       "its share of the CPU budget, %.2g%%, left some intervals of %s "
                       "without a page walk; raise cpu_budget or interval",
                       scheduler->budget->equal_share * 100, mr_units_duration(interval).text);
    else
        mr_stream_warn(&scheduler->stream, "cpu_budget",
                       "the CPU budget of %g%% left some intervals of %s without a page walk; "
                       "raise --cpu-budget or --interval, or use --detail full",
                       scheduler->budget->share * 100, mr_units_duration(interval).text);
}

static bool may_be_free(const struct mr_sampler *sampler)
{
    return sampler->scheduler->command && sampler->account.spent < FREE_CPU_MAX;
}

static bool is_due(struct mr_sampler *sampler)
{
    struct mr_scheduler *scheduler = sampler->scheduler;
    struct heavy *heavy = sampler->state;
    const int64_t intervals = scheduler->intervals;
    const bool busy = mr_sampler_is_busy(sampler);

    if (scheduler->tree.members.count == 0)
        return false;

    /* An extra sample that is under way serves for one interval. */
    const int64_t missed = busy && !heavy->extra ? intervals : intervals - 1;
    if (missed > 0)
        send_missed(scheduler, missed);
    if (intervals > 0)
        heavy->extra = MR_EXTRA_WALK_NONE;
    else if (!busy)
        heavy->extra =
            mr_pace_take_extra(&scheduler->pace, scheduler->stream.time,
                               mr_cpu_account_can_pay(&sampler->account), may_be_free(sampler));
    return intervals > 0 || heavy->extra;
}

/* In a group the results expire by turns, or all idle targets would be walked in one moment. */
static int64_t oldest_reusable(const struct mr_scheduler *scheduler, int64_t intervals)
{
    const int64_t interval = scheduler->sampling.interval, now = scheduler->stream.time;
    const int64_t number = now / interval;

    if (!scheduler->pace.in_group)
        return now - intervals * interval;
    return (number - (number + scheduler->root) % intervals - 1) * interval;
}

/* A launched command has hardly begun at its first walk, so the next interval gets one too. */
static bool is_free(const struct mr_sampler *sampler, enum mr_sample_reason reason)
{
    const struct mr_scheduler *scheduler = sampler->scheduler;
    const struct heavy *heavy = sampler->state;

    if (reason == MR_SAMPLE_PHASE || !heavy->has_walked)
        return true;
    if (heavy->extra)
        return heavy->extra == MR_EXTRA_WALK_FREE;
    return may_be_free(sampler) && scheduler->stream.time < 2 * scheduler->sampling.interval;
}

static int send_sample(struct mr_sampler *sampler)
{
    struct mr_scheduler *scheduler = sampler->scheduler;
    struct heavy *heavy = sampler->state;

    mr_heavy_send(&heavy->sampler, &heavy->unwalked, &scheduler->stream);
    if (heavy->sampler.sent) {
        heavy->has_sent = true;
        heavy->sent_at = heavy->began;
        heavy->reference = heavy->unwalked.walk_level;
    }
    if (heavy->sampler.corrected)
        scheduler->pace.next_light = MR_MIN(scheduler->pace.next_light, scheduler->stream.time);
    if (heavy->sampler.walked)
        mr_cpu_budget_learn_cost(scheduler->budget, &sampler->account, sampler->cost);
    heavy->has_walked |= heavy->sampler.walked;
    if (heavy->sampler.refused)
        warn_of_cpu_budget(heavy, scheduler);
    return 0;
}

static int prepare_sample(struct mr_sampler *sampler, enum mr_sample_reason reason)
{
    struct mr_scheduler *scheduler = sampler->scheduler;
    struct heavy *heavy = sampler->state;
    const int64_t now = scheduler->stream.time;

    if (scheduler->tree.members.count == 0 || heavy->was_busy_at_stop)
        return 0;
    if (reason != MR_SAMPLE_REQUESTED)
        heavy->extra = MR_EXTRA_WALK_NONE;
    heavy->began = now;
    sampler->is_free = is_free(sampler, reason);

    /* Hundreds of targets that start together need minutes to pay for their first walks. */
    const int64_t grace =
        scheduler->pace.in_group ? SLOW_REUSE_INTERVALS / 2 * scheduler->sampling.interval : 0;
    const struct mr_heavy_request request = {
        .time = now - now % scheduler->sampling.interval,
        .oldest = oldest_reusable(scheduler, REUSE_INTERVALS),
        .oldest_slow = oldest_reusable(scheduler, SLOW_REUSE_INTERVALS) - grace,
        .counts_copies = scheduler->cgroup != NULL,
        .frees_scratch = scheduler->pace.in_group,
        .extra = heavy->extra,
        .exhaustive = !heavy->has_walked && !scheduler->command &&
                      scheduler->level.anonymous <= MR_EXHAUSTIVE_BYTES_MAX,
        .reuse_only = scheduler->sampling.detail == MR_DETAIL_AUTO && !sampler->is_free &&
                      !heavy->extra && !mr_cpu_account_can_pay(&sampler->account),
    };

    /* A stale result stays stale, and testing it again would spend what is saved for a walk. */
    if (request.reuse_only && heavy->sampler.refused) {
        warn_of_cpu_budget(heavy, scheduler);
        return 0;
    }
    if (!request.reuse_only) {
        mr_pace_reset_drift(&scheduler->pace);
        heavy->reference = heavy->unwalked.latest;
        heavy->shmem = shmem_of_machine(scheduler);
        heavy->shmem_moved = 0;
    }

    const int result = mr_heavy_prepare(&heavy->sampler, &scheduler->tree, request);

    if (result < 0)
        return result;
    return mr_heavy_take_at_rest(&heavy->sampler) ? send_sample(sampler) : 1;
}

static void take_sample(void *state)
{
    struct heavy *heavy = state;

    mr_heavy_take(&heavy->sampler);
}

static void notify(struct mr_sampler *sampler, enum mr_notice notice, struct mr_member *member)
{
    struct mr_scheduler *scheduler = sampler->scheduler;
    struct heavy *heavy = sampler->state;
    const bool busy = mr_sampler_is_busy(sampler);

    switch (notice) {
    case MR_NOTICE_LIGHT:
        measure_drift(heavy, scheduler);
        break;
    case MR_NOTICE_GAP: {
        const struct mr_heavy nothing = mr_heavy_absent();

        mr_unwalked_send_walk(&heavy->unwalked, &nothing, heavy->reference, &scheduler->stream);
        scheduler->tree.generation++; /* so that no walk from before the gap is used again */
        break;
    }
    case MR_NOTICE_LEAVE:
        /* An excluded member gets a second notice when it exits. */
        if (!member->excluded)
            mr_unwalked_add_exit(&heavy->unwalked, member);
        break;
    case MR_NOTICE_PHASE_SAMPLE:
        if (busy)
            send_missed(scheduler, 1);
        mr_unwalked_reset_peak(&heavy->unwalked);
        break;
    case MR_NOTICE_STOPPING:
        heavy->was_busy_at_stop = busy;
        break;
    case MR_NOTICE_LAST_SAMPLE:
        if (busy && !scheduler->pace.in_group)
            send_missed(scheduler, 1);
        else if (!heavy->has_sent)
            mr_scheduler_warn_too_short(scheduler);
        mr_unwalked_finish(&heavy->unwalked, &scheduler->stream);
        break;
    }
}

const struct mr_source mr_source_heavy = {
    .name = "heavy samples",
    .wants_light_sample = true,
    .open = open_heavy,
    .tick = is_due,
    .prepare = prepare_sample,
    .sample = take_sample,
    .send = send_sample,
    .notify = notify,
    .close = close_heavy,
};
