#include "sample/heavy.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"
#include "proc/privilege.h"
#include "sample/heavy_sum.h"
#include "sample/walk.h"

/* To list a descriptor takes about 3 microseconds. A process with more is listed less often. */
#define DESCRIPTORS_A_SAMPLE 1000

/* One member's part in a sample. */
struct part {
    struct mr_member *member;
    struct mr_counters counters; /* a copy: light samples go on meanwhile */
    struct mr_level level;
    uint64_t inherited;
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
    struct mr_heavy_sum sum;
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
    mr_heavy_sum_free(&sampler->sum);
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
        *part = (struct part){.member = member,
                              .counters = member->counters,
                              .level = mr_member_level(member),
                              .inherited = member->inherited,
                              .stale = true};
        member->references++;
    }
    return 0;
}

static bool same_counters(const struct mr_counters *a, const struct mr_counters *b)
{
    return a->rss == b->rss && a->rss_anon == b->rss_anon && a->rss_file == b->rss_file &&
           a->swap == b->swap && a->hugetlb == b->hugetlb && a->size == b->size &&
           a->threads == b->threads;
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

/* Sets the part's `stale`, and returns whether the process itself has changed. */
static bool check_part(const struct mr_heavy_sampler *sampler, struct part *part,
                       struct mr_page_events *events)
{
    MR_CLEANUP(mr_process_close) struct mr_process spare = MR_PROCESS_NONE;
    const struct mr_walked *walked = &part->member->walked;
    const struct mr_process *process;
    struct mr_stat stat;

    /* Faults show a page that was copied, or one given back here and taken there. */
    const bool known =
        mr_member_handle(part->member, &spare, &process) == 0 && mr_stat_read(process, &stat) == 0;
    part->faults = known ? stat.minor_faults + stat.major_faults : MR_ABSENT;
    const bool moved = !known || part->faults != walked->faults ||
                       !same_counters(&part->counters, &walked->counters);

    part->stale = moved || is_outdated(sampler, walked);
    if (!part->stale) {
        const enum mr_freshness freshness =
            mr_staleness_check(&walked->classifier.rescan.staleness, process, events);

        part->stale = freshness == MR_WALK_STALE ||
                      (freshness == MR_WALK_UNSURE && !sampler->request.reuse_only);
    }
    return moved;
}

/* True if any part needs a walk. */
static bool mark_stale(struct mr_heavy_sampler *sampler)
{
    struct mr_page_events events = {0};
    bool any_moved = false;
    bool any_stale = false;

    MR_FOR_EACH(part, &sampler->parts) {
        any_moved |= check_part(sampler, part, &events);
        any_stale |= part->stale;
    }
    MR_FOR_EACH(part, &sampler->parts)
        part->stale |= any_moved && shares_anonymous_pages(&part->member->walked);
    return any_stale;
}

/* No counter shows a write to a file. Only a process that runs can open one, but any can fill it.
 */
static int list_open_files(struct mr_walked *walked, const struct mr_process *process)
{
    const int64_t cpu = mr_process_cpu_time(process);

    if (cpu > 0 && cpu == walked->listed_at_cpu && walked->shmem.open.count == 0)
        return 0;
    if (walked->samples_unlisted++ < walked->shmem.descriptors / DESCRIPTORS_A_SAMPLE)
        return 0;
    walked->samples_unlisted = 0;
    walked->listed_at_cpu = cpu;
    return mr_shmem_read_open(&walked->shmem, process);
}

static void walk_part(struct mr_heavy_sampler *sampler, struct part *part,
                      const struct mr_process *process)
{
    struct mr_walked *walked = &part->member->walked;
    struct mr_live_classifier *classifier = &walked->classifier;

    /* Only VmFlags tell a thread's stack from a block that has taken its place. */
    if (is_outdated(sampler, walked) || part->counters.threads != walked->counters.threads)
        mr_rescan_forget(&classifier->rescan);
    classifier->may_rescan = sampler->detail == MR_DETAIL_AUTO;

    walked->counters = part->counters;
    part->result = mr_walk(walked, process, sampler->detail, &sampler->scratch, &sampler->warnings);
    walked->valid = part->result == 0;
    walked->faults = part->faults;
    walked->generation = sampler->generation;
    if (classifier->rescan.streak == 0)
        walked->time = sampler->request.time;
    if (!part->member->held)
        mr_live_classifier_free(classifier); /* it holds a descriptor, and points at `process` */
}

static void take_part(struct mr_heavy_sampler *sampler, struct part *part)
{
    MR_CLEANUP(mr_process_close) struct mr_process spare = MR_PROCESS_NONE;
    const struct mr_process *process;

    part->result = mr_member_handle(part->member, &spare, &process);
    if (part->result < 0)
        return;
    /* -ESRCH is an exit or an exec, and a walk tells which. */
    if (!sampler->request.reuse_only)
        part->stale |= list_open_files(&part->member->walked, process) == -ESRCH;
    if (part->stale)
        walk_part(sampler, part, process);
}

void mr_heavy_take(struct mr_heavy_sampler *sampler)
{
    int64_t cpu = mr_clock_thread_cpu();

    if (sampler->detail == MR_DETAIL_AUTO)
        sampler->receipt.refused = mark_stale(sampler) && sampler->request.reuse_only;
    MR_FOR_EACH(part, &sampler->parts)
        if (!sampler->receipt.refused)
            take_part(sampler, part);
    if (sampler->request.frugal)
        mr_walk_scratch_free(&sampler->scratch);
    sampler->receipt.cpu = mr_clock_thread_cpu() - cpu;
}

static void warn_of_failure(const struct part *part, struct mr_stream *stream)
{
    pid_t pid = part->member->process.pid;

    if (part->result == -EACCES || part->result == -EPERM)
        mr_stream_warn(stream, "not_permitted",
                       "the pages of process %d (%s) may not be examined, so only its RSS and swap "
                       "are known. %s",
                       pid, part->counters.name, mr_privilege_smaps_remedy(&part->member->process));
    else
        mr_stream_warn(stream, "walk_failed",
                       "the pages of process %d (%s) could not be examined: %s", pid,
                       part->counters.name, strerror(-part->result));
}

static uint64_t less(uint64_t bytes, uint64_t fewer)
{
    return bytes - MR_MIN(fewer, bytes);
}

/* As the walk found it, since the process ran on after its light sample. */
static struct mr_level level_at_walk(const struct part *part)
{
    const struct mr_walked *walked = &part->member->walked;
    const struct mr_rss_correction *correction = &walked->correction;
    struct mr_level level = part->level;

    level.rss = walked->result.metrics[MR_RSS];
    if (part->stale && walked->anonymous != MR_ABSENT) {
        /* Light samples have `anonymous` and `mapped` uncorrected, so add the counters' error. */
        const uint64_t rss = less(level.rss + correction->counted, correction->walked);
        const uint64_t anonymous =
            less(walked->anonymous + correction->counted_anonymous, correction->walked_anonymous);

        level.anonymous = less(anonymous + level.swap, part->inherited);
        level.mapped = less(rss, anonymous);
    }
    return level;
}

/* Adds a part that has not exited to the sum, and returns its level. */
static struct mr_level add_part(struct mr_heavy_sampler *sampler, const struct part *part,
                                struct mr_stream *stream)
{
    struct mr_member *member = part->member;
    struct mr_heavy *heavy = &sampler->sum.heavy;
    struct mr_process_pss *own =
        part->stale && !member->removed ? MR_PUSH(&heavy->processes) : NULL;

    heavy->reused &= !part->stale;
    if (own)
        *own = (struct mr_process_pss){
            member->slot, part->result < 0 ? MR_ABSENT : member->walked.result.metrics[MR_PSS]};
    if (part->result < 0) {
        warn_of_failure(part, stream);
        mr_heavy_sum_add_unreadable(&sampler->sum, &part->level);
        return part->level;
    }
    mr_heavy_sum_add(&sampler->sum, &member->walked);
    memcpy(member->categories, member->walked.result.categories, sizeof(member->categories));
    member->correction = member->walked.correction;
    sampler->receipt.corrected |= mr_member_level(member).rss != member->rss;

    const struct mr_level level = level_at_walk(part);

    /* Only a tree that has had a second member can have lost shares to one. */
    if (sampler->generation > 1)
        mr_heavy_sum_note_own(&sampler->sum, level.anonymous, part->inherited > 0);
    return level;
}

/* Sends nothing if all the parts have exited, or if an extra sample finds nothing new. */
static void send_sum(struct mr_heavy_sampler *sampler, struct mr_unwalked *unwalked,
                     struct mr_stream *stream)
{
    struct mr_heavy *heavy = &sampler->sum.heavy;
    struct mr_level level = {0};

    mr_heavy_sum_begin(&sampler->sum, sampler->detail != MR_DETAIL_ROLLUP);
    MR_FOR_EACH(part, &sampler->parts) {
        memset(part->member->categories, 0, sizeof(part->member->categories));
        if (part->result == -ESRCH)
            continue;
        mr_level_add(&level, add_part(sampler, part, stream));
        sampler->receipt.sent = true;
    }
    mr_heavy_sum_finish(&sampler->sum);
    heavy->extra = sampler->request.extra;
    if (heavy->extra && heavy->reused &&
        memcmp(heavy->metrics, unwalked->walk.metrics, sizeof(heavy->metrics)) == 0)
        sampler->receipt.sent = false;
    if (sampler->receipt.sent)
        mr_unwalked_send_walk(unwalked, heavy, level, stream);
}

struct mr_heavy_receipt mr_heavy_send(struct mr_heavy_sampler *sampler,
                                      struct mr_unwalked *unwalked, struct mr_stream *stream)
{
    MR_FOR_EACH(warning, &sampler->warnings)
        mr_stream_warn(stream, warning->code, "%s", warning->message);
    mr_warnings_free(&sampler->warnings);

    if (sampler->scratch.shifts.count > 0)
        mr_stream_send(
            stream, (struct mr_event){.kind = MR_EVENT_SHIFTS, .shifts = &sampler->scratch.shifts});
    sampler->scratch.shifts.count = 0;

    if (!sampler->receipt.refused)
        send_sum(sampler, unwalked, stream);
    release_parts(sampler);
    return sampler->receipt;
}
