#include "sample/heavy.h"

#include <errno.h>
#include <string.h>

#include "base/containers.h"
#include "base/units.h"
#include "model/counter.h"
#include "proc/privilege.h"
#include "sample/restore.h"

/* To list a descriptor takes about 3 microseconds. A process with more is listed less often. */
#define DESCRIPTORS_A_SAMPLE 1000

#define FRAGMENTED_BYTES_MIN (16 * MR_MIB)

/* One member's part in a sample. */
struct mr_heavy_part {
    struct mr_member *member;
    struct mr_status status; /* a copy: light samples go on meanwhile */
    struct mr_level level;
    uint64_t inherited;
    uint64_t faults;
    bool is_restored;
    bool exhaustive;
    bool stale; /* the last result cannot be reused */
    int result;
};

/* The sum over the members. */
struct sum {
    struct mr_heavy heavy;
    struct mr_shmem_sum files;
    struct mr_tree_traits traits;
    uint64_t runtime_rss, untracked_malloc;
    uint64_t unrecognised[MR_CATEGORY_COUNT];     /* the unknown RSS that may be of that category */
    uint64_t own_of_unforked, most_own_of_forked; /* anonymous memory that was not inherited */
    bool any_walked;
};

static void release_parts(struct mr_heavy_sampler *sampler)
{
    MR_FOR_EACH(part, &sampler->parts)
        mr_member_releasep(&part->member);
    sampler->parts.count = 0;
}

void mr_heavy_free(struct mr_heavy_sampler *sampler)
{
    release_parts(sampler);
    free(sampler->parts.items);
    mr_walk_releasep(&sampler->walk);
    mr_warnings_free(&sampler->warnings);
}

int mr_heavy_prepare(struct mr_heavy_sampler *sampler, const struct mr_tree *tree,
                     struct mr_heavy_request request)
{
    release_parts(sampler);
    sampler->request = request;
    sampler->generation = tree->generation;
    sampler->sent = sampler->refused = sampler->walked = sampler->corrected = false;

    MR_FOR_EACH(item, &tree->members) {
        struct mr_member *member = *item;
        if (!member->counted)
            continue;
        struct mr_heavy_part *part = MR_PUSH(&sampler->parts);
        if (!part)
            return -ENOMEM;
        *part = (struct mr_heavy_part){.member = mr_member_retain(member),
                                       .status = member->status,
                                       .level = mr_member_level(member),
                                       .inherited = member->inherited,
                                       .is_restored = member->role == MR_ROLE_RESTORED,
                                       .stale = true};
    }
    return 0;
}

/* After a fork, a relative's write changes a process's figures while its status stands still. */
static bool shares_anonymous_pages(const struct mr_walked *walked)
{
    uint64_t whole = mr_bytes_add(walked->status.rss_anon, walked->status.swap);

    return whole != MR_ABSENT && walked->result.metrics[MR_ANON_SWAP] < whole - whole / 100;
}

/* A result expires, since other processes can change a PSS with no sign in the status. */
static bool is_outdated(const struct mr_heavy_sampler *sampler, const struct mr_walked *walked)
{
    return !walked->valid || walked->generation != sampler->generation ||
           walked->time <= sampler->request.oldest;
}

/*
 * Long free lists cost too much to walk in every sample, and are what fragmentation consists of. So
 * a process that is at rest gets one walk without that limit each time that the run has doubled.
 */
static bool needs_malloc_counters(const struct mr_heavy_sampler *sampler,
                                  const struct mr_walked *walked)
{
    const struct mr_counter *in_use = mr_counter_find(&walked->result.counters, "malloc_in_use");

    return in_use && in_use->bytes == MR_ABSENT && !sampler->request.reuse_only &&
           sampler->request.time >= 2 * walked->exhaustive_at &&
           walked->result.categories[MR_MALLOC_ARENAS].rss >= FRAGMENTED_BYTES_MIN;
}

/* Sets the part's `stale`, and returns whether the process itself has changed. */
static bool check_part(const struct mr_heavy_sampler *sampler, struct mr_heavy_part *part,
                       struct mr_page_events *events)
{
    MR_CLEANUP(mr_process_close) struct mr_process spare = MR_PROCESS_NONE;
    const struct mr_walked *walked = &part->member->walked;
    const struct mr_process *process;

    /* Faults show a page that was copied, or one given back here and taken there. */
    part->faults = mr_member_handle(part->member, &spare, &process) == 0 ? mr_count_faults(process)
                                                                         : MR_ABSENT;
    const bool moved = part->faults == MR_ABSENT || part->faults != walked->faults ||
                       !mr_status_is_unchanged(&part->status, &walked->status);

    part->exhaustive = !moved && needs_malloc_counters(sampler, walked);
    part->stale = moved || part->exhaustive || is_outdated(sampler, walked);
    if (!part->stale) {
        const enum mr_freshness freshness =
            mr_walker_check(&part->member->walker, process, walked->number, events);

        part->stale = freshness == MR_WALK_STALE ||
                      (freshness == MR_WALK_UNSURE && !sampler->request.reuse_only);
    }
    return moved;
}

/* Sets each part's `stale`, and returns whether any needs a walk. */
static bool mark_stale(struct mr_heavy_sampler *sampler)
{
    struct mr_page_events events = {0};
    bool any_moved = false;
    bool any_stale = false;

    MR_FOR_EACH(part, &sampler->parts) {
        any_moved |= check_part(sampler, part, &events);
        any_stale |= part->stale;
        if (any_stale && sampler->request.reuse_only)
            return true;
    }
    MR_FOR_EACH(part, &sampler->parts)
        part->stale |= any_moved && shares_anonymous_pages(&part->member->walked);
    return any_stale;
}

/* A process that has not run has opened no file, but another may have written to its files. */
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

static int keep_result(struct mr_heavy_sampler *sampler, const struct mr_heavy_part *part,
                       const struct mr_process *process)
{
    struct mr_walked *walked = &part->member->walked;
    const struct mr_walk *walk = sampler->walk;
    const struct mr_layout *layout = &walk->layout;
    struct mr_heavy *heavy = &walked->result;

    *heavy = (struct mr_heavy){.classified = walk->classified, .counters = heavy->counters};
    heavy->counters.count = 0;
    memcpy(heavy->metrics, walk->totals.metrics, sizeof(heavy->metrics));
    walked->number = walk->number;
    walked->anonymous = walk->totals.anonymous;
    walked->sharing = mr_anonymous_of_space(&walk->space);
    walked->correction = walk->correction;
    if (!walk->partial)
        walked->time = sampler->request.time;

    mr_restore_warn_of_image(&sampler->warnings, &walk->space, part->is_restored);

    const int result = mr_shmem_read_mapped(&walked->shmem, process, &walk->space);
    if (result < 0 || !walk->classified)
        return result;

    heavy->runtime = layout->runtime;
    heavy->traits = layout->traits;
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        heavy->categories[i] = layout->unrecognised[i] ? MR_USAGE_ABSENT : layout->categories[i];
    mr_counter_list_merge(&heavy->counters, &layout->counters);
    /* Walks are shared with periodic disclaim, which must find cold pages untouched. */
    if (!sampler->walks.shared)
        mr_huge_zeros_update(&walked->zeros, process, &walk->space, layout, &heavy->counters);
    mr_warnings_merge(&sampler->warnings, &layout->warnings);
    return mr_regions_update(&walked->regions, process->pid, layout, &sampler->shifts);
}

static void walk_part(struct mr_heavy_sampler *sampler, struct mr_heavy_part *part,
                      const struct mr_process *process)
{
    struct mr_walked *walked = &part->member->walked;
    struct mr_walk_request request = sampler->walks;

    /* Only smaps shows how much of an open tmpfs file is mapped. */
    request.needs_mappings = walked->shmem.open.count > 0 && part->status.rss_shmem > 0;
    request.complete = is_outdated(sampler, walked);
    if (part->exhaustive)
        walked->exhaustive_at = sampler->request.time;
    request.exhaustive = sampler->request.exhaustive || part->exhaustive ||
                         (part->is_restored && part->level.anonymous <= MR_EXHAUSTIVE_BYTES_MAX &&
                          mr_restore_needs_search(process, &walked->searched_break));
    request.newer_than = walked->number;
    request.forget = !part->member->held;
    request.shared &= part->member->held;

    int result = mr_walk(&part->member->walker, process, &request, &sampler->walk);

    /* An exec may have made the listing fail. If it fails again, its metric is absent. */
    if (result == 0 && !walked->shmem.listed)
        (void)mr_shmem_read_open(&walked->shmem, process);
    if (result == 0)
        result = keep_result(sampler, part, process);

    /* A process that never stays one program for long enough counts as gone. */
    part->result = result == -EAGAIN ? -ESRCH : result;
    walked->valid = result == 0;
    walked->status = part->status;
    walked->faults = part->faults;
    walked->generation = sampler->generation;
}

static void measure_part(struct mr_heavy_sampler *sampler, struct mr_heavy_part *part)
{
    MR_CLEANUP(mr_process_close) struct mr_process spare = MR_PROCESS_NONE;
    const struct mr_process *process;

    part->result = mr_member_handle(part->member, &spare, &process);
    if (part->result < 0)
        return;
    /* -ESRCH is an exit or an exec, and a walk shows which. */
    if (!sampler->request.reuse_only)
        part->stale |= list_open_files(&part->member->walked, process) == -ESRCH;
    if (part->stale)
        walk_part(sampler, part, process);
    sampler->walked |= part->stale;
}

/*
 * If a forked process exits after its walk, those that are walked later get its share of each page
 * too. It then counts as gone, or the shares would add up to more than the whole.
 */
static void drop_exited_sharers(struct mr_heavy_sampler *sampler)
{
    bool has_later_walk = false;

    for (size_t i = sampler->parts.count; i-- > 0;) {
        MR_CLEANUP(mr_process_close) struct mr_process spare = MR_PROCESS_NONE;
        struct mr_heavy_part *part = &sampler->parts.items[i];
        const struct mr_process *process;
        struct mr_status status;

        if (part->result < 0)
            continue;
        if (has_later_walk && part->inherited > 0 &&
            shares_anonymous_pages(&part->member->walked) &&
            (mr_member_handle(part->member, &spare, &process)
                 ?: mr_status_read(process, &status)) == -ESRCH)
            part->result = -ESRCH;
        has_later_walk |= part->stale;
    }
}

void mr_heavy_take(struct mr_heavy_sampler *sampler)
{
    if (sampler->walks.detail == MR_DETAIL_AUTO)
        sampler->refused = mark_stale(sampler) && sampler->request.reuse_only;
    if (!sampler->refused) {
        MR_FOR_EACH(part, &sampler->parts)
            measure_part(sampler, part);
        drop_exited_sharers(sampler);
    }
    if (sampler->request.frees_scratch)
        mr_walk_releasep(&sampler->walk);
}

static void add_walked(struct sum *sum, const struct mr_walked *walked)
{
    const struct mr_heavy *one = &walked->result;
    struct mr_heavy *heavy = &sum->heavy;

    sum->any_walked = true;
    mr_metrics_add(heavy->metrics, one->metrics, true);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        if (one->categories[i].rss == MR_ABSENT)
            sum->unrecognised[i] += one->categories[MR_UNKNOWN].rss;
        else
            mr_usage_add(&heavy->categories[i], &one->categories[i]);
    }
    mr_counter_list_merge(&heavy->counters, &one->counters);
    sum->untracked_malloc += mr_unseen_if_untracked(&one->counters);
    mr_shmem_sum_add(&sum->files, &walked->shmem);
    mr_tree_traits_add(&sum->traits, &one->traits, one->metrics[MR_RSS]);

    /* A tree is named after its largest managed runtime, not the shell that started it. */
    const uint64_t weight = one->runtime == MR_RUNTIME_NATIVE ? 0 : one->metrics[MR_RSS];
    if (weight >= sum->runtime_rss) {
        sum->runtime_rss = weight;
        heavy->runtime = one->runtime;
    }
}

/* A process that could not be walked adds the figures of its status, and its RSS to MR_UNKNOWN. */
static void add_unreadable(struct sum *sum, const struct mr_heavy_part *part)
{
    const struct mr_level *level = &part->level;
    struct mr_heavy *heavy = &sum->heavy;
    uint64_t metrics[MR_METRIC_COUNT];

    for (int i = 0; i < MR_METRIC_COUNT; i++)
        metrics[i] = mr_bytes_or_zero(part->status.metrics[i]);
    metrics[MR_RSS] = level->rss;
    mr_metrics_add(heavy->metrics, metrics, false);
    heavy->unreadable += level->rss;
    if (heavy->classified)
        mr_usage_add(&heavy->categories[MR_UNKNOWN],
                     &(struct mr_usage){.rss = level->rss, .swap = level->swap});
}

/*
 * Makes a category absent if too much of it may be in processes that were not recognised. A small
 * script with an unrecognised heap thus does not hide the heap of the JVM that ran it.
 */
static void drop_unrecognised(struct sum *sum)
{
    struct mr_usage *categories = sum->heavy.categories;

    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const double known = (double)categories[i].rss;

        if (known >= MR_COVERAGE_MIN * (known + (double)sum->unrecognised[i]))
            continue;
        mr_usage_add(&categories[MR_UNKNOWN], &categories[i]);
        categories[i] = MR_USAGE_ABSENT;
    }
}

static bool is_of_files(enum mr_category category)
{
    return category == MR_LIBRARIES || category == MR_MAPPED_FILES ||
           category == MR_SHARED_MEMORY || category == MR_SHARED_CLASSES;
}

/* Returns the part of a category's anonymous pages that is charged to other processes. */
static uint64_t charged_to_others(const struct mr_heavy *heavy, enum mr_category category)
{
    const struct mr_usage *usage = &heavy->categories[category];

    return is_of_files(category) || usage->rss == MR_ABSENT
               ? 0
               : usage->rss - MR_MIN(usage->pss, usage->rss);
}

/*
 * A parent that is walked while its forked children live gets a fraction of each shared page. If
 * they exit before their own walk, or were never seen, the other fractions are in no process's
 * figures. This gives them back.
 */
static void restore_lost_shares(struct sum *sum)
{
    struct mr_heavy *heavy = &sum->heavy;
    uint64_t *metrics = heavy->metrics;
    const uint64_t own = MR_MAX(sum->own_of_unforked, sum->most_own_of_forked);
    uint64_t room = 0, restored = 0;

    if (metrics[MR_ANON_SWAP] >= own - own / 100 || metrics[MR_PSS] == MR_ABSENT)
        return;

    const uint64_t lost = own - metrics[MR_ANON_SWAP];

    for (enum mr_category i = 0; i < MR_CATEGORY_COUNT; i++)
        room += charged_to_others(heavy, i);
    for (enum mr_category i = 0; i < MR_CATEGORY_COUNT && room > 0; i++) {
        const double share = (double)charged_to_others(heavy, i) / (double)MR_MAX(room, lost);
        const uint64_t part = (uint64_t)(share * (double)lost) / MR_KIB * MR_KIB;

        heavy->categories[i].pss += part;
        restored += part;
    }
    metrics[MR_PSS] =
        MR_MIN(metrics[MR_PSS] + (heavy->classified ? restored : lost), metrics[MR_RSS]);
    metrics[MR_ANON_SWAP] = own;
}

static void finish_sum(struct sum *sum)
{
    struct mr_heavy *heavy = &sum->heavy;

    mr_shmem_sum_finish(&sum->files, heavy->metrics);
    mr_unseen_add_untracked(&heavy->counters, sum->untracked_malloc);
    heavy->traits = sum->traits.traits;
    drop_unrecognised(sum);
    restore_lost_shares(sum);
    mr_usage_round(heavy->categories, MR_CATEGORY_COUNT);
}

static void warn_of_failure(const struct mr_heavy_part *part, struct mr_stream *stream)
{
    pid_t pid = part->member->process.pid;

    if (part->result == -EACCES || part->result == -EPERM)
        mr_stream_warn(stream, "not_permitted",
                       "the pages of process %d (%s) may not be examined, so only its RSS and swap "
                       "are known. %s",
                       pid, part->status.name, mr_privilege_smaps_remedy(&part->member->process));
    else
        mr_stream_warn(stream, "walk_failed",
                       "the pages of process %d (%s) could not be examined: %s", pid,
                       part->status.name, strerror(-part->result));
}

static uint64_t subtract(uint64_t bytes, uint64_t fewer)
{
    return bytes - MR_MIN(fewer, bytes);
}

/* Returns the level that the walk found, as the process kept running after its light sample. */
static struct mr_level level_at_walk(const struct mr_heavy_part *part)
{
    const struct mr_walked *walked = &part->member->walked;
    const struct mr_rss_correction *correction = &walked->correction;
    struct mr_level level = part->level;

    level.rss = walked->result.metrics[MR_RSS];
    if (part->stale && walked->anonymous != MR_ABSENT) {
        /* Light samples have `anonymous` and `mapped` uncorrected, so add the kernel's error. */
        const uint64_t rss = subtract(level.rss + correction->counted, correction->walked);
        const uint64_t anonymous = subtract(walked->anonymous + correction->counted_anonymous,
                                            correction->walked_anonymous);

        level.anonymous = subtract(anonymous + level.swap, part->inherited);
        level.mapped = subtract(rss, anonymous);
    }
    return level;
}

/* Adds a part that has not exited to the sum, and returns its level. */
static struct mr_level add_part(struct mr_heavy_sampler *sampler, struct sum *sum,
                                const struct mr_heavy_part *part, struct mr_stream *stream)
{
    struct mr_member *member = part->member;
    struct mr_heavy *heavy = &sum->heavy;
    struct mr_process_pss *own =
        part->stale && !member->removed ? MR_PUSH(&heavy->processes) : NULL;

    heavy->reused &= !part->stale;
    if (own)
        *own = (struct mr_process_pss){
            member->slot, part->result < 0 ? MR_ABSENT : member->walked.result.metrics[MR_PSS]};
    if (part->result < 0) {
        warn_of_failure(part, stream);
        add_unreadable(sum, part);
        return part->level;
    }
    add_walked(sum, &member->walked);
    memcpy(member->categories, member->walked.result.categories, sizeof(member->categories));
    member->correction = member->walked.correction;
    sampler->corrected |= mr_member_level(member).rss != member->rss;

    const struct mr_level level = level_at_walk(part);

    /* Only a tree that has had a second member can have lost shares to one. */
    if (sampler->generation <= 1)
        return level;

    /* What a forked process inherited is only estimated, so its pages are added to no other's. */
    if (part->inherited > 0)
        sum->most_own_of_forked = MR_MAX(sum->most_own_of_forked, level.anonymous);
    else
        sum->own_of_unforked += level.anonymous;
    return level;
}

/* A parent joins before its children, which mostly follow each other. */
static void count_unshared(const struct mr_heavy_sampler *sampler, struct mr_heavy *heavy)
{
    const struct mr_heavy_part *first = sampler->parts.items, *parent = first;

    MR_FOR_EACH(child, &sampler->parts) {
        if (child->inherited == 0 || child->result < 0 || !heavy->classified)
            continue;
        if (parent->member->process.pid != child->status.ppid)
            parent = child;
        while (parent > first && parent->member->process.pid != child->status.ppid)
            parent--;
        if (parent->member->process.pid == child->status.ppid && parent->result == 0)
            mr_count_unshared(&heavy->counters, parent->member->walked.sharing,
                              child->member->walked.sharing, child->inherited);
    }
}

/* Sends nothing if all the parts have exited, or if an extra sample finds nothing new. */
static void send_sum(struct mr_heavy_sampler *sampler, struct mr_unwalked *unwalked,
                     struct mr_stream *stream)
{
    struct sum sum = {
        .heavy = {.reused = true, .classified = sampler->walks.detail != MR_DETAIL_ROLLUP}};
    struct mr_heavy absent = mr_heavy_absent();
    struct mr_level level = {0};

    MR_FOR_EACH(part, &sampler->parts) {
        memset(part->member->categories, 0, sizeof(part->member->categories));
        part->member->was_forked = part->result != -ESRCH && part->level.forked;
        if (part->result == -ESRCH)
            continue;
        mr_level_add(&level, add_part(sampler, &sum, part, stream));
        sampler->sent = true;
    }
    count_unshared(sampler, &sum.heavy);
    finish_sum(&sum);

    struct mr_heavy *heavy = sum.any_walked ? &sum.heavy : &absent;

    heavy->extra = sampler->request.extra;
    if (heavy->extra && heavy->reused &&
        memcmp(heavy->metrics, unwalked->walk.metrics, sizeof(heavy->metrics)) == 0)
        sampler->sent = false;
    if (sampler->sent)
        mr_unwalked_send_walk(unwalked, heavy, level, stream);

    /* The notice of a member that left during the sample applied to the sample before. */
    MR_FOR_EACH(part, &sampler->parts)
        if (sampler->sent && (part->member->removed || part->member->excluded))
            mr_unwalked_add_exit(unwalked, part->member);
    mr_counter_list_free(&sum.heavy.counters);
    free(sum.heavy.processes.items);
}

void mr_heavy_send(struct mr_heavy_sampler *sampler, struct mr_unwalked *unwalked,
                   struct mr_stream *stream)
{
    mr_stream_move_warnings(stream, &sampler->warnings);
    if (sampler->shifts.count > 0)
        mr_stream_send(stream,
                       (struct mr_event){.kind = MR_EVENT_SHIFTS, .shifts = &sampler->shifts});
    sampler->shifts.count = 0;

    if (!sampler->refused)
        send_sum(sampler, unwalked, stream);
    release_parts(sampler);
}
