#include "sample/heavy.h"

#include <errno.h>
#include <string.h>

#include "base/containers.h"
#include "base/units.h"
#include "model/counter.h"
#include "sample/restore.h"

/* To list a descriptor takes about 3 microseconds. A process with more is listed less often. */
#define DESCRIPTORS_A_SAMPLE 1000

#define FRAGMENTED_BYTES_MIN (16 * MR_MIB)

void mr_heavy_release_parts(struct mr_heavy_sampler *sampler)
{
    MR_FOR_EACH(part, &sampler->parts)
        mr_member_releasep(&part->member);
    sampler->parts.count = 0;
}

void mr_heavy_free(struct mr_heavy_sampler *sampler)
{
    mr_heavy_release_parts(sampler);
    free(sampler->parts.items);
    mr_walk_releasep(&sampler->walk);
    mr_warnings_free(&sampler->warnings);
}

int mr_heavy_prepare(struct mr_heavy_sampler *sampler, const struct mr_tree *tree,
                     struct mr_heavy_request request)
{
    mr_heavy_release_parts(sampler);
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
static bool needs_smaps(const struct mr_heavy_sampler *sampler, const struct mr_walked *walked)
{
    const struct mr_heavy_request *request = &sampler->request;

    return !walked->valid || walked->generation != sampler->generation ||
           walked->smaps_time <= (walked->ageing.is_slow ? request->oldest_slow : request->oldest);
}

static bool has_run(const struct mr_walked *walked, const struct mr_process *process)
{
    return walked->cpu_time <= 0 || mr_process_cpu_time(process) != walked->cpu_time;
}

/* A process that runs can change its runtime's counters with no sign in the status. */
static bool is_outdated(const struct mr_heavy_sampler *sampler, const struct mr_walked *walked,
                        const struct mr_process *process)
{
    return needs_smaps(sampler, walked) ||
           (walked->time <= sampler->request.oldest && has_run(walked, process));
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
    if (mr_member_handle(part->member, &spare, &process) < 0)
        part->faults = MR_ABSENT;
    else
        part->faults = has_run(walked, process) ? mr_count_faults(process) : walked->faults;

    const bool moved = part->faults == MR_ABSENT || part->faults != walked->faults ||
                       !mr_status_is_unchanged(&part->status, &walked->status);

    part->exhaustive = !moved && needs_malloc_counters(sampler, walked);
    part->stale = moved || part->exhaustive || is_outdated(sampler, walked, process);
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
    walked->private_swap =
        walk->space.count > 0 ? mr_space_private_swap(&walk->space) : walk->status.swap;
    walked->sharing = mr_anonymous_of_space(&walk->space);
    walked->correction = walk->correction;
    walked->time = sampler->request.time;
    walked->cpu_time = walk->cpu_time;
    walked->ageing = walk->ageing;
    if (!walk->partial)
        walked->smaps_time = walked->time;

    mr_restore_warn_of_image(&sampler->warnings, &walk->space, part->is_restored);

    const int result = mr_shmem_read_mapped(&walked->shmem, process, &walk->space);
    if (result < 0 || !walk->classified)
        return result;

    heavy->runtime = layout->runtime;
    heavy->traits = layout->traits;
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        heavy->categories[i] = layout->unrecognised[i] ? MR_USAGE_ABSENT : layout->categories[i];
    if (sampler->request.counts_copies)
        memcpy(heavy->copied, layout->copied, sizeof(heavy->copied));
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
    request.complete = needs_smaps(sampler, walked);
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

bool mr_heavy_take_at_rest(struct mr_heavy_sampler *sampler)
{
    MR_FOR_EACH(part, &sampler->parts) {
        const struct mr_walked *walked = &part->member->walked;

        if (sampler->walks.detail != MR_DETAIL_AUTO || needs_smaps(sampler, walked) ||
            !walked->ageing.needs_no_check_at_rest || has_run(walked, &part->member->process) ||
            !mr_status_is_unchanged(&part->status, &walked->status) ||
            needs_malloc_counters(sampler, walked) || !walked->shmem.listed ||
            walked->shmem.open.count > 0 || walked->listed_at_cpu != walked->cpu_time)
            return false;
    }
    MR_FOR_EACH(part, &sampler->parts)
        part->stale = false;
    return true;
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
