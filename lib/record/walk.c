#include "record/walk.h"

#include <errno.h>
#include <string.h>

#include "base/units.h"
#include "proc/rollup.h"
#include "proc/smaps.h"

#define ATTEMPTS 4

static int walk_totals(const struct mr_member *member, struct mr_space *space,
                       struct mr_totals *totals)
{
    int result = mr_rollup_read(&member->process, totals);

    if (result != -ENOENT)
        return result;
    result = mr_smaps_read(&member->process, space);
    if (result >= 0)
        mr_totals_of_space(totals, space);
    return result;
}

static int walk_categories(struct mr_member *member, enum mr_detail detail,
                           struct mr_walk_scratch *scratch, struct mr_totals *totals)
{
    const struct mr_classify_options options = {.join_heap = true, .rules = scratch->rules};
    struct mr_totals rollup;

    int result = mr_live_classify(&member->walked.classifier, &member->process, &options,
                                  &scratch->space, &scratch->layout);
    if (result < 0)
        return result;
    mr_totals_of_space(totals, &scratch->space);
    if (detail != MR_DETAIL_FULL && totals->metrics[MR_ANON_SWAP] != MR_ABSENT)
        return 0;

    /* The rollup is of a later moment, so the other totals stay the sums of the categories. */
    result = mr_rollup_read(&member->process, &rollup);
    if (result >= 0 && rollup.metrics[MR_ANON_SWAP] != MR_ABSENT)
        totals->metrics[MR_ANON_SWAP] = rollup.metrics[MR_ANON_SWAP];
    return result == -ENOENT ? 0 : result;
}

static bool is_exiting(const struct mr_member *member)
{
    MR_CLEANUP(mr_closep) int fd = -1;
    struct mr_counters counters;

    return mr_counters_read(&member->process, &fd, &counters) == -ESRCH;
}

int mr_walk(struct mr_member *member, enum mr_detail detail, struct mr_walk_scratch *scratch,
            struct mr_warnings *warnings)
{
    struct mr_heavy *heavy = &member->walked.result;
    struct mr_totals totals;
    int result = -EAGAIN;

    /* During an exec /proc can also say "not permitted" or "no such process" for a moment. */
    for (int i = 0; i < ATTEMPTS && (result == -EAGAIN || result == -EACCES || result == -ESRCH);
         i++) {
        result = detail == MR_DETAIL_ROLLUP ? walk_totals(member, &scratch->space, &totals)
                                            : walk_categories(member, detail, scratch, &totals);
        if (result < 0 && is_exiting(member))
            return -ESRCH;
    }
    if (result < 0)
        return result == -EAGAIN ? -ESRCH : result;

    *heavy = (struct mr_heavy){.classified = detail != MR_DETAIL_ROLLUP, .gauges = heavy->gauges};
    heavy->gauges.count = 0;
    memcpy(heavy->metrics, totals.metrics, sizeof(heavy->metrics));
    if (heavy->classified) {
        heavy->runtime = scratch->layout.runtime;
        memcpy(heavy->categories, scratch->layout.categories, sizeof(heavy->categories));
        mr_gauges_merge(&heavy->gauges, &scratch->layout.gauges);
        mr_warnings_merge(warnings, &scratch->layout.warnings);
        return mr_regions_update(&member->walked.regions, &scratch->regions, member->process.pid,
                                 &scratch->layout, &scratch->shifts);
    }
    return 0;
}

void mr_walk_scratch_free(struct mr_walk_scratch *scratch)
{
    mr_regions_free(&scratch->regions);
    mr_layout_free(&scratch->layout);
    mr_space_free(&scratch->space);
}
