#include "sample/walk.h"

#include <errno.h>
#include <string.h>

#include "base/units.h"
#include "proc/maps/rollup.h"
#include "proc/maps/smaps.h"

#define ATTEMPTS 4

/* Only smaps tells how much of an open tmpfs file is mapped. */
static int walk_totals(struct mr_walked *walked, const struct mr_process *process,
                       struct mr_space *space, struct mr_totals *totals)
{
    const int rolled_up = mr_rollup_read(process, totals);
    const bool may_map_open_file = walked->shmem.open.count > 0 && walked->counters.rss_shmem > 0;

    if (rolled_up < 0 && rolled_up != -ENOENT)
        return rolled_up;
    mr_space_clear(space);
    if (rolled_up == 0 && !may_map_open_file)
        return 0;

    const int result = mr_smaps_read(process, space);
    if (result >= 0 && rolled_up < 0)
        mr_totals_of_space(totals, space);
    return result;
}

static int walk_categories(struct mr_walked *walked, const struct mr_process *process,
                           enum mr_detail detail, struct mr_walk_scratch *scratch,
                           struct mr_totals *totals)
{
    const struct mr_classify_options options = {.join_heap = true, .rules = scratch->rules};
    struct mr_totals rollup;

    int result =
        mr_live_classify(&walked->classifier, process, &options, &scratch->space, &scratch->layout);
    if (result < 0)
        return result;
    mr_totals_of_space(totals, &scratch->space);
    if (detail != MR_DETAIL_FULL && totals->metrics[MR_ANON_SWAP] != MR_ABSENT)
        return 0;

    /* The rollup is of a later moment, so the other totals stay the sums of the categories. */
    result = mr_rollup_read(process, &rollup);
    if (result >= 0 && rollup.metrics[MR_ANON_SWAP] != MR_ABSENT)
        totals->metrics[MR_ANON_SWAP] = rollup.metrics[MR_ANON_SWAP];
    return result == -ENOENT ? 0 : result;
}

static int read_counters(const struct mr_process *process, struct mr_counters *counters)
{
    MR_CLEANUP(mr_closep) int fd = -1;

    return mr_counters_read(process, &fd, counters);
}

static int read_faults(const struct mr_process *process, uint64_t *faults)
{
    struct mr_stat stat;
    const int result = mr_stat_read(process, &stat);

    if (result == 0)
        *faults = stat.minor_faults + stat.major_faults;
    return result;
}

static void keep_layout(struct mr_heavy *heavy, const struct mr_layout *layout)
{
    heavy->runtime = layout->runtime;
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        heavy->categories[i] = layout->unrecognised[i] ? MR_USAGE_ABSENT : layout->categories[i];
    mr_gauges_merge(&heavy->gauges, &layout->gauges);
}

int mr_walk(struct mr_walked *walked, const struct mr_process *process, enum mr_detail detail,
            struct mr_walk_scratch *scratch, struct mr_warnings *warnings)
{
    struct mr_heavy *heavy = &walked->result;
    struct mr_counters counters;
    struct mr_totals totals;
    struct mr_walk_window window;
    const bool corrects = !mr_counters_are_exact() &&
                          read_faults(process, &window.faults_before) == 0 &&
                          read_counters(process, &window.before) == 0;
    int result = -EAGAIN;

    /* During an exec /proc can also say "not permitted" or "no such process" for a moment. */
    for (int i = 0; i < ATTEMPTS && (result == -EAGAIN || result == -EACCES || result == -ESRCH);
         i++) {
        if (!walked->shmem.listed)
            (void)mr_shmem_read_open(&walked->shmem, process); /* else its metric is absent */
        result = detail == MR_DETAIL_ROLLUP
                     ? walk_totals(walked, process, &scratch->space, &totals)
                     : walk_categories(walked, process, detail, scratch, &totals);
        if (result < 0 && read_counters(process, &counters) == -ESRCH)
            return -ESRCH;
    }
    if (result < 0)
        return result == -EAGAIN ? -ESRCH : result;

    *heavy = (struct mr_heavy){.classified = detail != MR_DETAIL_ROLLUP, .gauges = heavy->gauges};
    heavy->gauges.count = 0;
    memcpy(heavy->metrics, totals.metrics, sizeof(heavy->metrics));
    walked->anonymous = totals.anonymous;
    if (corrects && read_counters(process, &window.after) == 0 &&
        read_faults(process, &window.faults_after) == 0)
        mr_rss_correction_update(&walked->correction, &window, totals.metrics[MR_RSS],
                                 totals.anonymous);
    result = mr_shmem_note_mapped(&walked->shmem, &scratch->space);
    if (result < 0 || !heavy->classified)
        return result;

    keep_layout(heavy, &scratch->layout);
    mr_warnings_merge(warnings, &scratch->layout.warnings);
    return mr_regions_update(&walked->regions, &scratch->regions, process->pid, &scratch->layout,
                             &scratch->shifts);
}

void mr_walk_scratch_free(struct mr_walk_scratch *scratch)
{
    mr_regions_free(&scratch->regions);
    mr_layout_free(&scratch->layout);
    mr_space_free(&scratch->space);
}
