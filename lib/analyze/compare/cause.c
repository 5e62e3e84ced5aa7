/* Says whether the program keeps more, or its runtime keeps more room around the same data. */
#include "analyze/compare/compare.h"

#include <math.h>

#include "base/containers.h"

const char *const mr_cause_names[MR_CAUSE_COUNT] = {
    [MR_CAUSE_KEEPS_MORE] = "keeps_more",
    [MR_CAUSE_KEEPS_LESS] = "keeps_less",
    [MR_CAUSE_RUNTIME_SIZING] = "runtime_sizing",
};

/* How far the categories' means moved in the direction of the verdict, in bytes. */
struct movement {
    double heap, malloc, all;
    bool is_clear; /* some figure of memory has the verdict */
};

static struct movement sum_categories(const struct mr_comparison *comparison, double sign)
{
    struct movement moved = {0};

    MR_FOR_EACH(change, &comparison->changes) {
        const struct mr_figure *figure = &change->figure;
        const double bytes = sign * change->difference;

        moved.is_clear |=
            figure->subject != MR_SUBJECT_SCORE && change->verdict == comparison->verdict;
        if (figure->subject != MR_SUBJECT_CATEGORY || figure->statistic != MR_MEAN ||
            figure->phase[0] || isnan(bytes))
            continue;
        moved.all += fmax(bytes, 0);
        if (figure->index == MR_HEAP || figure->index == MR_GC_DATA)
            moved.heap += bytes;
        if (figure->index == MR_MALLOC_ARENAS || figure->index == MR_MALLOC_LARGE)
            moved.malloc += bytes;
    }
    return moved;
}

/* Returns the part of `moved` that the counter cannot account for, even at its interval's end. */
static double unexplained(double moved, const struct mr_change *counter, double sign)
{
    if (!counter || counter->inexact || isnan(counter->difference))
        return 0;

    const double most =
        fmax(sign * counter->difference, fmax(sign * counter->low, sign * counter->high));

    return fmax(moved - fmax(most, 0), 0);
}

enum mr_cause mr_comparison_find_cause(const struct mr_comparison *comparison)
{
    const enum mr_verdict verdict = comparison->verdict;

    if (verdict != MR_REGRESSED && verdict != MR_IMPROVED)
        return MR_CAUSE_UNKNOWN;

    const double sign = verdict == MR_REGRESSED ? 1 : -1;
    const struct mr_change *live = mr_comparison_find(comparison, &MR_LIVE_HEAP_FIGURE);
    const struct mr_change *in_use = mr_comparison_find(comparison, &MR_MALLOC_IN_USE_FIGURE);
    const struct movement moved = sum_categories(comparison, sign);
    const double heap_room = unexplained(moved.heap, live, sign);
    const double room = heap_room + unexplained(moved.malloc, in_use, sign);

    /* A collector takes some memory from malloc too, and more for a larger heap. */
    if ((live && !live->inexact && live->verdict == verdict) ||
        (in_use && in_use->verdict == verdict && sign * in_use->difference > heap_room))
        return verdict == MR_REGRESSED ? MR_CAUSE_KEEPS_MORE : MR_CAUSE_KEEPS_LESS;
    return moved.is_clear && room > moved.all / 2 ? MR_CAUSE_RUNTIME_SIZING : MR_CAUSE_UNKNOWN;
}
