#include "analyze/growth/growth.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"

#define RANGE_SHARE_MIN 0.05 /* of the rate, for a range to be named */
#define REGIONS_MAX 48       /* beyond this, the region that changed least recently is forgotten */
#define WARNED_MAX 3
#define GAIN_MAX (INT64_C(1) << 60) /* whatever a recording says, no sum overflows */

/*
 * The arenas' growth is blamed on free space if free space has at least the first share of it, and
 * the blocks in use have at most the second.
 */
#define FREE_SHARE_MIN 0.5
#define IN_USE_SHARE_MAX 0.1

struct mr_watched_region {
    struct mr_shift_region region;
    int64_t first_time, last_time; /* of its shifts */
    int64_t gain;                  /* their sum */
    struct mr_floor floor;         /* of the gain */
};

/* Returns NULL when memory is out. */
static struct mr_watched_region *find_or_add_region(struct mr_growth *growth, int64_t time,
                                                    const struct mr_shift_region *region)
{
    struct mr_watched_region *watched =
        mr_region_merge(region, growth->regions.items, growth->regions.count, sizeof(*watched));

    if (watched)
        return watched;
    MR_FOR_EACH(known, &growth->regions)
        if (!watched || known->last_time < watched->last_time)
            watched = known;
    if (growth->regions.count < REGIONS_MAX)
        watched = MR_PUSH(&growth->regions);
    if (watched)
        *watched = (struct mr_watched_region){.region = *region, .first_time = time};
    return watched;
}

int mr_growth_add_shifts(struct mr_growth *growth, int64_t time, const struct mr_shifts *shifts)
{
    for (size_t i = 0; i < shifts->count; i++) {
        const struct mr_shift *shift = &shifts->items[i];
        struct mr_watched_region *watched = find_or_add_region(growth, time, &shift->region);
        if (!watched)
            return -ENOMEM;

        watched->last_time = time;
        if (llabs(watched->gain + shift->bytes) < GAIN_MAX)
            watched->gain += shift->bytes;
    }
    return 0;
}

void mr_growth_add_heavy(struct mr_growth *growth, int64_t time, const struct mr_heavy *heavy)
{
    if (!heavy->classified)
        return;

    /* Leaked memory is cold and is swapped out first, so RSS alone could stay level. */
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_usage *usage = &heavy->categories[i];
        const uint64_t swap = mr_bytes_or_zero(usage->swap);

        if (usage->rss != MR_ABSENT)
            mr_floor_add(&growth->categories[i], time, (int64_t)(usage->rss + swap));
        if (usage->pss != MR_ABSENT)
            mr_floor_add(&growth->categories_pss[i], time, (int64_t)(usage->pss + swap));
    }
    MR_FOR_EACH(watched, &growth->regions)
        mr_floor_add(&watched->floor, time, watched->gain);
}

/* Before its first shift, a region had gained nothing. */
static double lowest_gain(const struct mr_watched_region *watched, int64_t start, int64_t end)
{
    int64_t lowest = mr_floor_lowest(&watched->floor, start, end);

    if (lowest == INT64_MAX || (watched->first_time > start && lowest > 0))
        return 0;
    return (double)lowest;
}

static void rank_range(struct mr_growing *growing, const struct mr_shift_region *region,
                       double rate)
{
    size_t at = growing->range_count;

    if (at < MR_GROWING_RANGES_MAX)
        growing->range_count++;
    for (; at > 0 && growing->ranges[at - 1].rate < rate; at--)
        if (at < MR_GROWING_RANGES_MAX)
            growing->ranges[at] = growing->ranges[at - 1];
    if (at < MR_GROWING_RANGES_MAX)
        growing->ranges[at] = (struct mr_growing_range){*region, rate};
}

/* Regions of one label may have widened into each other, as V8's scattered chunks do. */
static void add_range(struct mr_growing *growing, struct mr_shift_region region, double rate)
{
    size_t kept = 0;

    for (size_t i = 0; i < growing->range_count; i++) {
        const struct mr_growing_range *range = &growing->ranges[i];

        if (mr_region_merge(&range->region, &region, 1, sizeof(region)))
            rate += range->rate;
        else
            growing->ranges[kept++] = *range;
    }
    growing->range_count = kept;
    rank_range(growing, &region, rate);
}

static void find_ranges(const struct mr_growth *growth, const struct mr_rise *rise,
                        struct mr_growing *growing)
{
    MR_FOR_EACH(watched, &growth->regions) {
        if (watched->region.category != growing->category)
            continue;

        double gain = lowest_gain(watched, rise->last_start, rise->end) -
                      lowest_gain(watched, rise->start, rise->first_end);
        double rate = gain / mr_clock_seconds(rise->last_start - rise->start);
        if (rate >= RANGE_SHARE_MIN * rise->rate)
            add_range(growing, watched->region, rate);
    }
}

static bool goes_before(const struct mr_growing *a, const struct mr_growing *b)
{
    return !a->counter[0] == !b->counter[0] ? a->rate > b->rate : !a->counter[0];
}

/* Returns false when memory is out. */
static bool add_if_growing(const struct mr_growth *growth, const struct mr_floor *floor,
                           enum mr_category category, const char *counter,
                           const struct mr_report *report, struct mr_growing_list *list)
{
    struct mr_rise rise;

    if (!mr_floor_find_growth(floor, &report->target, &rise))
        return true;

    struct mr_growing found = {.category = category, .rate = rise.rate, .since = rise.start};
    (void)snprintf(found.counter, sizeof(found.counter), "%s", counter);
    find_ranges(growth, &rise, &found);

    struct mr_growing *at = MR_PUSH(list);
    if (!at)
        return false;
    for (; at > list->items && goes_before(&found, at - 1); at--)
        at[0] = at[-1];
    *at = found;
    return true;
}

static void put_rate(struct mr_buffer *text, double rate)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"s", 1}, {"min", 60}, {"h", 3600}};
    size_t i = 0;

    while (i + 1 < MR_COUNT_OF(units) && rate * units[i].seconds < 100 * (double)MR_KIB)
        i++;
    mr_buffer_printf(text, "+%s/%s",
                     mr_units_size((uint64_t)fmin(rate * units[i].seconds, 0x1p63)).text,
                     units[i].name);
}

/* Returns an empty floor if there is no such counter. */
static const struct mr_floor *floor_of_counter(const struct mr_counter_curves *counters,
                                               const char *name)
{
    static const struct mr_floor empty;
    const struct mr_counter *counter = mr_counter_find(&counters->latest, name);

    return counter ? &counters->items[counter - counters->latest.items].floor : &empty;
}

enum arena_growth {
    CAUSE_BLOCKS,
    CAUSE_FREE_SPACE, /* while the blocks in use stay about level */
    CAUSE_NOT_MEASURED,
};

/* Malloc's counters are sums over whole processes, so they are compared with RSS and not PSS. */
static enum arena_growth why_arenas_grow(const struct mr_growth *growth,
                                         const struct mr_counter_curves *counters,
                                         const struct mr_report *report)
{
    const struct mr_floor *arenas = &growth->categories[MR_MALLOC_ARENAS];
    const struct mr_floor *in_use = floor_of_counter(counters, "malloc_in_use");
    const struct mr_floor *unused = floor_of_counter(counters, "malloc_free");
    struct mr_rise rise;

    if (!mr_floor_find_growth(arenas, &report->target, &rise))
        return CAUSE_BLOCKS;

    /* Walks of malloc's lists get rarer as the lists grow. A third of the rise must have them. */
    const int64_t end = MR_MIN(rise.end, in_use->time);
    const double rate = mr_floor_slope(arenas, rise.start, end);
    const double in_use_rate = mr_floor_slope(in_use, rise.start, end);

    if (end - rise.start < (rise.end - rise.start) / 3 || isnan(in_use_rate))
        return CAUSE_NOT_MEASURED;
    if (mr_floor_slope(unused, rise.start, end) >= FREE_SHARE_MIN * rate &&
        in_use_rate <= IN_USE_SHARE_MAX * rate)
        return CAUSE_FREE_SPACE;
    return CAUSE_BLOCKS;
}

static void put_growing(struct mr_buffer *text, const struct mr_growing *growing)
{
    mr_buffer_printf(text, "%s ",
                     growing->counter[0] ? growing->counter
                                         : mr_categories[growing->category].name);
    put_rate(text, growing->rate);
}

static void put_when_and_where(struct mr_buffer *text, const struct mr_report *report,
                               const struct mr_growing *growing)
{
    const struct mr_shift_region *region = &growing->ranges[0].region;

    mr_buffer_printf(text, " over the last %s",
                     mr_units_duration(report->duration - growing->since).text);
    if (growing->range_count == 0)
        return;
    mr_buffer_printf(text, ", most in %" PRIx64 "-%" PRIx64, region->start, region->end);
    if (region->label[0])
        mr_buffer_printf(text, " (%s)", region->label);
    if (report->most_processes > 1)
        mr_buffer_printf(text, " of process %d", region->pid);
}

static void warn_of_free_space(struct mr_report *report, const struct mr_growing *arenas)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

    put_rate(&text, arenas->rate);
    mr_warnings_add(&report->warnings, "malloc_free_growth",
                    "malloc_arenas grows by free space that malloc keeps (%s), not by blocks in "
                    "use. `memrecorder snapshot` shows how much of it a trim would give back.",
                    mr_buffer_text(&text));
}

/* Only the first entry has its region named, so that the summary fits on one screen. */
static void warn_of_growth(struct mr_report *report, const struct mr_growing_list *list,
                           enum arena_growth cause)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    bool cause_unknown = false;
    size_t count = 0;

    MR_FOR_EACH(growing, list) {
        const bool is_arenas = growing->category == MR_MALLOC_ARENAS && !growing->counter[0];

        cause_unknown |= is_arenas && cause == CAUSE_NOT_MEASURED && count < WARNED_MAX;
        if (is_arenas && cause == CAUSE_FREE_SPACE) {
            warn_of_free_space(report, growing);
        } else if (strcmp(growing->counter, "malloc_free") != 0 && count++ < WARNED_MAX) {
            mr_buffer_puts(&text, count > 1 ? "; " : "");
            put_growing(&text, growing);
            if (count == 1)
                put_when_and_where(&text, report, growing);
        }
    }
    if (count > WARNED_MAX)
        mr_buffer_printf(&text, "; %zu more in the JSON", count - WARNED_MAX);
    if (count > 0)
        mr_warnings_add(
            &report->warnings, "steady_growth", "Growing steadily: %s.%s", mr_buffer_text(&text),
            cause_unknown
                ? " Whether malloc's blocks in use or its free space grew was not measured."
                : "");
}

/* These serve the findings, and their rise is no growth of anything. */
static bool is_only_evidence(const struct mr_counter *counter)
{
    return strcmp(counter->name, MR_MOST_IN_USE_COUNTER) == 0 ||
           mr_text_starts_with(counter->name, "gc.");
}

/* Returns false when memory is out. */
static bool list_growing(const struct mr_growth *growth, const struct mr_floor *categories,
                         const struct mr_counter_curves *counters, const struct mr_report *report,
                         struct mr_growing_list *list)
{
    for (enum mr_category i = 0; i < MR_CATEGORY_COUNT; i++)
        if (!add_if_growing(growth, &categories[i], i, "", report, list))
            return false;
    for (size_t i = 0; i < counters->count; i++) {
        const struct mr_counter *counter = &counters->latest.items[i];

        /* Garbage that piles up between full collections is no growth of the live heap. */
        if (counter->basis == MR_BASIS_PARTIAL || is_only_evidence(counter))
            continue;
        if (!add_if_growing(growth, &counters->items[i].floor, counter->category, counter->name,
                            report, list))
            return false;
    }
    return true;
}

int mr_growth_report(const struct mr_growth *growth, const struct mr_counter_curves *counters,
                     struct mr_report *report)
{
    /* A tree's RSS rises whenever one more process touches a page that it shares. */
    const bool by_pss = mr_headline_metric(report) == MR_PSS;
    struct mr_growing_list pss_list = {0};
    bool listed = list_growing(growth, growth->categories, counters, report, &report->growing);

    if (listed && by_pss)
        listed = list_growing(growth, growth->categories_pss, counters, report, &pss_list);
    if (listed && report->duration >= MR_GROWTH_DURATION_MIN)
        warn_of_growth(report, by_pss ? &pss_list : &report->growing,
                       why_arenas_grow(growth, counters, report));
    free(pss_list.items);
    return listed ? 0 : -ENOMEM;
}
