#include "record/heavy_sum.h"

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

void mr_heavy_sum_add_unreadable(struct mr_heavy_sum *sum, const struct mr_level *level)
{
    struct mr_heavy *heavy = &sum->heavy;

    heavy->metrics[MR_RSS] += level->rss;
    heavy->metrics[MR_SWAP] = mr_bytes_add(heavy->metrics[MR_SWAP], level->swap);
    heavy->metrics[MR_HUGETLB] = mr_bytes_add(heavy->metrics[MR_HUGETLB], level->hugetlb);
    heavy->unreadable += level->rss;
    heavy->unwalked += level->rss;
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

void mr_heavy_sum_finish(struct mr_heavy_sum *sum)
{
    struct mr_heavy *heavy = &sum->heavy;

    mr_shmem_sum_finish(&sum->files, heavy->metrics);
    mr_unseen_add_untracked(&heavy->gauges, sum->untracked_malloc);
    hide_unrecognised(sum);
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
