/* Sums the rounds of disclaim of a run or a phase, and averages what is paged out. */
#include "analyze/curve/curves.h"

#include "base/units.h"

static bool has_had_round(const struct mr_reclaim *reclaim)
{
    return reclaim->locations[MR_OUT].measured || reclaim->locations[MR_OUT].in_gap;
}

void mr_reclaim_add_round(struct mr_reclaim *reclaim, int64_t time, const struct mr_round *round)
{
    const bool is_first = !has_had_round(reclaim);
    const uint64_t sizes[MR_PAGE_LOCATION_COUNT] = {
        [MR_OUT] = round->out,
        [MR_REALLY_FREE] = mr_round_really_free(round),
        [MR_IN_PAGE_CACHE] = round->in_page_cache,
        [MR_IN_SWAP_CACHE] = round->in_swap_cache,
        [MR_IN_ZRAM] = round->in_zram,
        [MR_IN_SWAP] = round->in_swap,
    };

    mr_disclaim_report_add(&reclaim->disclaim, round);

    /* A target that has gone cannot be measured, so the round before has its last sizes. */
    if (round->last && round->out == MR_ABSENT)
        return;
    if (is_first)
        reclaim->before_first_round = time - reclaim->locations[MR_OUT].time;
    for (int i = 0; i < MR_PAGE_LOCATION_COUNT; i++) {
        if (is_first)
            mr_area_add(&reclaim->locations[i], time, 0, MR_PROGRESS_STEP);
        mr_area_add(&reclaim->locations[i], time, sizes[i], MR_PROGRESS_STEP);
    }
}

void mr_reclaim_begin_phase(struct mr_reclaim *reclaim, int64_t time)
{
    struct mr_reclaim next = {0};

    for (int i = 0; i < MR_PAGE_LOCATION_COUNT; i++) {
        next.locations[i].time = time;
        if (has_had_round(reclaim))
            mr_area_add(&next.locations[i], time, mr_area_level(&reclaim->locations[i]),
                        MR_PROGRESS_STEP);
    }
    *reclaim = next;
}

/* The zeros before the first round do not make up for a size that no round could measure. */
static uint64_t mean_of(const struct mr_reclaim *reclaim, const struct mr_area *area, int64_t end)
{
    const int64_t covered = mr_area_covered_until(area, end);

    if (covered == reclaim->before_first_round && (area->gaps > 0 || area->in_gap))
        return MR_ABSENT;
    return mr_area_mean(area, end);
}

void mr_reclaim_report(const struct mr_reclaim *reclaim, int64_t end,
                       struct mr_disclaim_report *disclaim, struct mr_trim_report *trim)
{
    *disclaim = reclaim->disclaim;
    *trim = reclaim->trim;
    if (!disclaim->seen)
        disclaim->major_faults = disclaim->stall = MR_ABSENT;
    for (int i = 0; i < MR_PAGE_LOCATION_COUNT && has_had_round(reclaim); i++) {
        disclaim->mean[i] = mean_of(reclaim, &reclaim->locations[i], end);
        disclaim->last[i] = mr_area_level(&reclaim->locations[i]);
    }
}
