/* The last step of a heavy sample: it sums the members' walks, and sends the result. */
#include "sample/heavy.h"

#include <errno.h>
#include <string.h>

#include "base/containers.h"
#include "proc/privilege.h"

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

static void add_walked(struct sum *sum, const struct mr_walked *walked)
{
    const struct mr_heavy *one = &walked->result;
    struct mr_heavy *heavy = &sum->heavy;

    sum->any_walked = true;
    mr_metrics_add(heavy->metrics, one->metrics, true);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        heavy->copied[i] += one->copied[i];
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

/* Returns the part of a category's anonymous pages that is charged to other processes. */
static uint64_t charged_to_others(const struct mr_heavy *heavy, enum mr_category category)
{
    const struct mr_usage *usage = &heavy->categories[category];

    return mr_category_is_of_files(category) || usage->rss == MR_ABSENT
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

/* Returns the level that the walk found, as the process kept running after its light sample. */
static struct mr_level level_at_walk(const struct mr_heavy_part *part)
{
    const struct mr_walked *walked = &part->member->walked;
    const struct mr_rss_correction *correction = &walked->correction;
    struct mr_level level = part->level;

    level.rss = walked->result.metrics[MR_RSS];
    if (part->stale && walked->anonymous != MR_ABSENT) {
        /* Light samples have `anonymous` and `mapped` uncorrected, so add the kernel's error. */
        const uint64_t rss = mr_bytes_less(level.rss + correction->counted, correction->walked);
        const uint64_t anonymous = mr_bytes_less(walked->anonymous + correction->counted_anonymous,
                                                 correction->walked_anonymous);

        level.swap = mr_bytes_or_zero(walked->private_swap);
        level.anonymous = mr_bytes_less(anonymous + level.swap, part->inherited);
        level.mapped = mr_bytes_less(rss, anonymous);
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
    mr_heavy_release_parts(sampler);
}
