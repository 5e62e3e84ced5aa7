#include "record/heavy.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"
#include "record/walk.h"

/* One member's part in a sample. */
struct part {
    struct mr_member *member;
    struct mr_counters counters; /* a copy: light samples go on meanwhile */
    uint64_t faults;
    bool stale; /* the last result will not do */
    int result;
};

struct mr_heavy_sampler {
    enum mr_detail detail;
    struct mr_heavy_request request;
    uint64_t generation;
    struct {
        struct part *items;
        size_t count, capacity;
    } parts;
    struct mr_walk_scratch scratch;
    struct mr_gauges gauges; /* of the sum */
    struct mr_warnings warnings;
    struct mr_heavy_receipt receipt;
};

struct mr_heavy_sampler *mr_heavy_new(enum mr_detail detail, const struct mr_rules *rules)
{
    struct mr_heavy_sampler *sampler = calloc(1, sizeof(*sampler));

    if (sampler) {
        sampler->detail = detail;
        sampler->scratch.rules = rules;
    }
    return sampler;
}

static void release_parts(struct mr_heavy_sampler *sampler)
{
    MR_FOR_EACH(part, &sampler->parts)
        mr_member_releasep(&part->member);
    sampler->parts.count = 0;
}

void mr_heavy_free(struct mr_heavy_sampler *sampler)
{
    if (!sampler)
        return;
    release_parts(sampler);
    free(sampler->parts.items);
    mr_walk_scratch_free(&sampler->scratch);
    mr_gauges_free(&sampler->gauges);
    mr_warnings_free(&sampler->warnings);
    free(sampler);
}

int mr_heavy_prepare(struct mr_heavy_sampler *sampler, const struct mr_tree *tree,
                     struct mr_heavy_request request)
{
    release_parts(sampler);
    sampler->request = request;
    sampler->generation = tree->generation;
    sampler->receipt = (struct mr_heavy_receipt){0};

    MR_FOR_EACH(item, &tree->members) {
        struct mr_member *member = *item;
        if (!member->counted)
            continue;
        struct part *part = MR_PUSH(&sampler->parts);
        if (!part)
            return -ENOMEM;
        *part = (struct part){.member = member, .counters = member->counters, .stale = true};
        member->references++;
    }
    return 0;
}

static bool same_counters(const struct mr_counters *a, const struct mr_counters *b)
{
    return a->rss == b->rss && a->rss_anon == b->rss_anon && a->rss_file == b->rss_file &&
           a->swap == b->swap && a->size == b->size && a->threads == b->threads;
}

/* Since a fork: a relative's write changes its figures while its own counters stand still. */
static bool shares_anonymous_pages(const struct mr_walked *walked)
{
    uint64_t whole = mr_bytes_add(walked->counters.rss_anon, walked->counters.swap);

    return whole != MR_ABSENT && walked->result.metrics[MR_ANON_SWAP] < whole - whole / 100;
}

/* What no counter shows: other processes change its PSS. */
static bool is_outdated(const struct mr_heavy_sampler *sampler, const struct mr_walked *walked)
{
    return !walked->valid || walked->generation != sampler->generation ||
           walked->time <= sampler->request.oldest;
}

/* True if any part needs a walk. */
static bool mark_stale(struct mr_heavy_sampler *sampler)
{
    bool any_moved = false;
    bool any_stale = false;

    MR_FOR_EACH(part, &sampler->parts) {
        const struct mr_walked *walked = &part->member->walked;
        struct mr_stat stat;

        /* Faults show a page that was copied, or one given back here and taken there. */
        bool known = mr_stat_read(&part->member->process, &stat) == 0;
        part->faults = known ? stat.minor_faults + stat.major_faults : MR_ABSENT;
        bool moved = !known || part->faults != walked->faults ||
                     !same_counters(&part->counters, &walked->counters);
        part->stale = moved || is_outdated(sampler, walked);
        any_moved |= moved;
        any_stale |= part->stale;
    }
    MR_FOR_EACH(part, &sampler->parts)
        part->stale |= any_moved && shares_anonymous_pages(&part->member->walked);
    return any_stale;
}

static void walk_part(struct mr_heavy_sampler *sampler, struct part *part)
{
    struct mr_walked *walked = &part->member->walked;
    struct mr_live_classifier *classifier = &walked->classifier;

    /* Only VmFlags tell a thread's stack from a block that has taken its place. */
    if (is_outdated(sampler, walked) || part->counters.threads != walked->counters.threads)
        mr_rescan_forget(&classifier->rescan);
    classifier->may_rescan = sampler->detail == MR_DETAIL_AUTO;

    part->result = mr_walk(part->member, sampler->detail, &sampler->scratch, &sampler->warnings);
    walked->valid = part->result == 0;
    walked->counters = part->counters;
    walked->faults = part->faults;
    walked->generation = sampler->generation;
    if (classifier->rescan.streak == 0)
        walked->time = sampler->request.time;
}

void mr_heavy_take(struct mr_heavy_sampler *sampler)
{
    int64_t cpu = mr_clock_thread_cpu();

    if (sampler->detail == MR_DETAIL_AUTO)
        sampler->receipt.refused = mark_stale(sampler) && sampler->request.reuse_only;
    MR_FOR_EACH(part, &sampler->parts)
        if (part->stale && !sampler->receipt.refused)
            walk_part(sampler, part);
    if (sampler->request.frugal)
        mr_walk_scratch_free(&sampler->scratch);
    sampler->receipt.cpu = mr_clock_thread_cpu() - cpu;
}

static void warn_of_failure(const struct part *part, struct mr_stream *stream)
{
    pid_t pid = part->member->process.pid;

    if (part->result == -EACCES || part->result == -EPERM)
        mr_stream_warn(stream, "not_permitted",
                       "the pages of process %d (%s) may not be examined, so only RSS and swap are "
                       "known; run as its user, or as root or with CAP_SYS_PTRACE",
                       pid, part->counters.name);
    else
        mr_stream_warn(stream, "walk_failed",
                       "the pages of process %d (%s) could not be examined: %s", pid,
                       part->counters.name, strerror(-part->result));
}

/*
 * For a part that has stood still since its walk, so that the two figures are of one state. Before
 * Linux 6.2 a thread keeps up to 64 faults to itself; on later ones a CPU may keep a batch.
 */
static void warn_of_lag(const struct part *part, struct mr_stream *stream)
{
    const uint64_t walked = part->member->walked.result.metrics[MR_RSS];
    const uint64_t counted = part->counters.rss;

    if (walked == MR_ABSENT || counted == MR_ABSENT ||
        MR_MAX(walked, counted) - MR_MIN(walked, counted) <= MR_MAX(MR_MIB, walked / 50))
        return;
    mr_stream_warn(stream, "approximate_counters",
                   "this kernel's counters are approximate: they give process %d (%s) %s, and its "
                   "pages add up to %s. rss comes from the counters; pss, uss, anon_swap and the "
                   "categories are exact",
                   part->member->process.pid, part->counters.name, mr_units_size(counted).text,
                   mr_units_size(walked).text);
}

/* False if there was nothing left to walk. */
static bool add_up(struct mr_heavy_sampler *sampler, struct mr_heavy *sum, struct mr_stream *stream)
{
    uint64_t runtime_rss = 0;
    bool any = false;
    bool failed = false;

    sampler->gauges.count = 0;
    *sum = (struct mr_heavy){.reused = true, .classified = sampler->detail != MR_DETAIL_ROLLUP};
    MR_FOR_EACH(part, &sampler->parts) {
        const struct mr_heavy *one = &part->member->walked.result;
        if (part->result == -ESRCH)
            continue;
        any = true;
        sum->reused &= !part->stale;
        if (part->result < 0) {
            warn_of_failure(part, stream);
            failed = true;
            continue;
        }
        if (!part->stale)
            warn_of_lag(part, stream);
        for (int i = 0; i < MR_METRIC_COUNT; i++)
            sum->metrics[i] = mr_bytes_add(sum->metrics[i], one->metrics[i]);
        for (int i = 0; i < MR_CATEGORY_COUNT; i++)
            mr_usage_add(&sum->categories[i], &one->categories[i]);
        mr_gauges_merge(&sampler->gauges, &one->gauges);

        /* A tree is named after its largest managed runtime, not the shell that started it. */
        uint64_t weight = one->runtime == MR_RUNTIME_NATIVE ? 0 : one->metrics[MR_RSS];
        if (weight >= runtime_rss) {
            runtime_rss = weight;
            sum->runtime = one->runtime;
        }
    }
    sum->gauges = sampler->gauges;
    if (failed) {
        *sum = (struct mr_heavy){.runtime = sum->runtime};
        for (int i = 0; i < MR_METRIC_COUNT; i++)
            sum->metrics[i] = MR_ABSENT;
    }
    mr_usage_round(sum->categories, MR_CATEGORY_COUNT);
    return any;
}

struct mr_heavy_receipt mr_heavy_send(struct mr_heavy_sampler *sampler, struct mr_stream *stream)
{
    struct mr_heavy sum;

    MR_FOR_EACH(warning, &sampler->warnings)
        mr_stream_warn(stream, warning->code, "%s", warning->message);
    mr_warnings_free(&sampler->warnings);

    if (sampler->scratch.shifts.count > 0)
        mr_stream_send(
            stream, (struct mr_event){.kind = MR_EVENT_SHIFTS, .shifts = &sampler->scratch.shifts});
    sampler->scratch.shifts.count = 0;

    sampler->receipt.sent = !sampler->receipt.refused && add_up(sampler, &sum, stream);
    if (sampler->receipt.sent)
        mr_stream_send(stream, (struct mr_event){.kind = MR_EVENT_HEAVY, .heavy = &sum});
    release_parts(sampler);
    return sampler->receipt;
}
