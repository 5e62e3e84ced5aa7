#include "sample/heavy_sum.h"

#include "base/units.h"
#include "model/unseen.h"

void mr_heavy_sum_begin(struct mr_heavy_sum *sum, bool classified)
{
    *sum = (struct mr_heavy_sum){
        .heavy = {.reused = true,
                  .classified = classified,
                  .gauges = sum->heavy.gauges,
                  .processes = sum->heavy.processes},
    };
    sum->heavy.gauges.count = sum->heavy.processes.count = 0;
}

void mr_heavy_sum_add(struct mr_heavy_sum *sum, const struct mr_walked *walked)
{
    const struct mr_heavy *one = &walked->result;
    struct mr_heavy *heavy = &sum->heavy;

    sum->any_walked = true;
    for (int i = 0; i < MR_METRIC_COUNT; i++)
        heavy->metrics[i] = mr_bytes_add(heavy->metrics[i], one->metrics[i]);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        if (one->categories[i].rss == MR_ABSENT)
            sum->unrecognised[i] += one->categories[MR_UNKNOWN].rss;
        else
            mr_usage_add(&heavy->categories[i], &one->categories[i]);
    }
    mr_gauges_merge(&heavy->gauges, &one->gauges);
    sum->untracked_malloc += mr_unseen_if_untracked(&one->gauges);
    mr_shmem_sum_add(&sum->files, &walked->shmem);

    /* A tree is named after its largest managed runtime, not the shell that started it. */
    const uint64_t weight = one->runtime == MR_RUNTIME_NATIVE ? 0 : one->metrics[MR_RSS];
    if (weight >= sum->runtime_rss) {
        sum->runtime_rss = weight;
        heavy->runtime = one->runtime;
    }
}

/* What a forked process inherited is only estimated, so its pages are not added to any other's. */
void mr_heavy_sum_note_own(struct mr_heavy_sum *sum, uint64_t bytes, bool forked)
{
    if (forked)
        sum->most_own_of_forked = MR_MAX(sum->most_own_of_forked, bytes);
    else
        sum->own_of_unforked += bytes;
}

void mr_heavy_sum_add_unreadable(struct mr_heavy_sum *sum, const struct mr_level *level)
{
    struct mr_heavy *heavy = &sum->heavy;

    heavy->metrics[MR_RSS] += level->rss;
    heavy->metrics[MR_SWAP] = mr_bytes_add(heavy->metrics[MR_SWAP], level->swap);
    heavy->metrics[MR_HUGETLB] = mr_bytes_add(heavy->metrics[MR_HUGETLB], level->hugetlb);
    heavy->unreadable += level->rss;
    if (heavy->classified)
        mr_usage_add(&heavy->categories[MR_UNKNOWN],
                     &(struct mr_usage){.rss = level->rss, .swap = level->swap});
}

/* A small script with an unrecognised heap does not hide the heap of the JVM that ran it. */
static void hide_unrecognised(struct mr_heavy_sum *sum)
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

/* The part of a category's anonymous pages that is charged to other processes. */
static uint64_t shared_away(const struct mr_heavy *heavy, enum mr_category category)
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
static void restore_lost_shares(struct mr_heavy_sum *sum)
{
    struct mr_heavy *heavy = &sum->heavy;
    uint64_t *metrics = heavy->metrics;
    const uint64_t own = MR_MAX(sum->own_of_unforked, sum->most_own_of_forked);
    uint64_t room = 0, restored = 0;

    if (metrics[MR_ANON_SWAP] >= own - own / 100 || metrics[MR_PSS] == MR_ABSENT)
        return;

    const uint64_t lost = own - metrics[MR_ANON_SWAP];

    for (enum mr_category i = 0; i < MR_CATEGORY_COUNT; i++)
        room += shared_away(heavy, i);
    for (enum mr_category i = 0; i < MR_CATEGORY_COUNT && room > 0; i++) {
        const double share = (double)shared_away(heavy, i) / (double)MR_MAX(room, lost);
        const uint64_t part = (uint64_t)(share * (double)lost) / MR_KIB * MR_KIB;

        heavy->categories[i].pss += part;
        restored += part;
    }
    metrics[MR_PSS] =
        MR_MIN(metrics[MR_PSS] + (heavy->classified ? restored : lost), metrics[MR_RSS]);
    metrics[MR_ANON_SWAP] = own;
}

void mr_heavy_sum_finish(struct mr_heavy_sum *sum)
{
    struct mr_heavy *heavy = &sum->heavy;

    mr_shmem_sum_finish(&sum->files, heavy->metrics);
    mr_unseen_add_untracked(&heavy->gauges, sum->untracked_malloc);
    hide_unrecognised(sum);
    restore_lost_shares(sum);
    mr_usage_round(heavy->categories, MR_CATEGORY_COUNT);
    if (!sum->any_walked) {
        mr_heavy_sum_free(sum);
        *heavy = mr_heavy_absent();
    }
}

void mr_heavy_sum_free(struct mr_heavy_sum *sum)
{
    mr_gauges_free(&sum->heavy.gauges);
    free(sum->heavy.processes.items);
    *sum = (struct mr_heavy_sum){0};
}
