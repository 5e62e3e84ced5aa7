/*
 * Turns claims into figures. smaps gives figures by mapping, and the kernel merges neighbouring
 * mappings, so one mapping may hold several ranges. Counting their pages takes a second walk of the
 * page tables, which costs about half as much as smaps did. The bulk of a mapping is therefore
 * never walked. It gets what the other ranges leave, so the parts always add up to the whole.
 */
#include <string.h>

#include "classify/target/read.h"

/* The ranges of one mapping. */
struct split {
    struct mr_classify_ctx *ctx;
    struct mr_spans *runs; /* scratch */
    struct mr_range *items;
    size_t count;
    const struct mr_range *largest_range;
    enum mr_category largest_category;
    uint64_t walk_size_max; /* a larger range costs too much to walk, and counts as bulk */
    bool no_pagemap;
};

static uint64_t size_of(const struct mr_range *range)
{
    return range->end - range->start;
}

static uint64_t *figure_of(struct mr_range *range, enum mr_residency state)
{
    return state == MR_PAGES_RESIDENT ? &range->usage.rss : &range->usage.swap;
}

/* Hands out a total by weight, in whole KiB, and loses nothing to rounding. */
struct shares {
    uint64_t total, weights;
    uint64_t given, weighed;
};

static uint64_t next_share(struct shares *shares, uint64_t weight)
{
    const uint64_t before = shares->given;

    shares->weighed += weight;
    if (shares->weighed >= shares->weights) {
        shares->given = shares->total;
    } else {
        double due = (double)shares->total * (double)shares->weighed / (double)shares->weights;

        shares->given = MR_MIN((uint64_t)(due / (double)MR_KIB + 0.5) * MR_KIB, shares->total);
    }
    return shares->given - before;
}

static void find_largest(struct split *split)
{
    uint64_t sizes[MR_CATEGORY_COUNT] = {0};

    split->largest_range = split->items;
    split->largest_category = split->items->category;
    MR_FOR_EACH(range, split) {
        sizes[range->category] += size_of(range);
        if (sizes[range->category] > sizes[split->largest_category])
            split->largest_category = range->category;
        if (size_of(range) > size_of(split->largest_range))
            split->largest_range = range;
    }
}

/* A recording needs only the categories' sums, so a whole category can go without a walk. */
static bool is_bulk(const struct split *split, const struct mr_range *range)
{
    if (size_of(range) > split->walk_size_max)
        return true;
    return split->ctx->thorough ? range == split->largest_range
                                : range->category == split->largest_category;
}

static uint64_t bytes_to_walk(const struct split *split)
{
    uint64_t bytes = 0;

    MR_FOR_EACH(range, split)
        bytes += is_bulk(split, range) ? 0 : size_of(range);
    return bytes;
}

static void mark_estimated(struct mr_range *range)
{
    range->estimated = true;
    if (range->evidence != MR_EVIDENCE_RUNTIME)
        range->evidence = MR_MIN(range->evidence, MR_EVIDENCE_SHAPE);
}

/* The largest ranges are estimated first, so that small ones beside a reservation stay exact. */
static void limit_walk(struct split *split, uint64_t limit)
{
    if (bytes_to_walk(split) <= limit)
        return;
    for (split->walk_size_max = limit; bytes_to_walk(split) > limit;)
        split->walk_size_max /= 2;
    MR_FOR_EACH(range, split) {
        if (is_bulk(split, range))
            mark_estimated(range);
    }
    mr_warn_of_pagemap_limit(split->ctx);
}

/* Counts the ranges from `first` to `last` in one walk. A shared page is split by bytes. */
static bool count_pages(struct split *split, struct mr_range *first, const struct mr_range *last,
                        enum mr_residency state)
{
    if (!mr_find_pages(split->ctx, (struct mr_span){first->start, last->end}, state, split->runs))
        return false;
    MR_FOR_EACH(run, split->runs) {
        while (first < last && first->end <= run->start)
            first++;
        for (struct mr_range *range = first; range <= last && range->start < run->end; range++) {
            if (range->end > run->start)
                *figure_of(range, state) +=
                    MR_MIN(range->end, run->end) - MR_MAX(range->start, run->start);
        }
    }
    return true;
}

/* OpenJ9 has hundreds of segments a header apart, and a system call costs more than a few pages. */
static bool is_worth_skipping(const struct split *split, const struct mr_range *range)
{
    return is_bulk(split, range) && size_of(range) >= MR_MIB / 4;
}

static bool count_all_but_bulk(struct split *split, enum mr_residency state)
{
    for (size_t i = 0; i < split->count; i++) {
        struct mr_range *first = &split->items[i];

        if (is_bulk(split, first))
            continue;
        while (i + 1 < split->count && !is_worth_skipping(split, &split->items[i + 1]))
            i++;
        if (!count_pages(split, first, &split->items[i], state))
            return false;
    }
    return true;
}

/*
 * A JVM fills a class segment as it makes it, in a reservation that is mostly untouched. A share by
 * size gave 37% of what pagemap counted.
 */
static bool is_likely_resident(const struct mr_range *range, enum mr_residency state)
{
    return state == MR_PAGES_RESIDENT && range->category == MR_CLASS_SEGMENTS &&
           range->evidence == MR_EVIDENCE_RUNTIME;
}

/* Without pagemap, the ranges that are likely resident come first, and others share the rest. */
static void estimate(struct split *split, enum mr_residency state, uint64_t total)
{
    struct shares likely = {0}, others = {0};

    MR_FOR_EACH(range, split)
        (is_likely_resident(range, state) ? &likely : &others)->weights += size_of(range);
    likely.total = others.weights > 0 ? MR_MIN(likely.weights, total) : total;
    others.total = total - likely.total;
    MR_FOR_EACH(range, split) {
        struct shares *shares = is_likely_resident(range, state) ? &likely : &others;

        /* A share is whole KiB, and many segments are smaller. */
        *figure_of(range, state) =
            shares->total == shares->weights ? size_of(range) : next_share(shares, size_of(range));
        mark_estimated(range);
    }
}

/* Divides the mapping's resident or swapped bytes, `total`, among its ranges. */
static void divide(struct split *split, enum mr_residency state, uint64_t total)
{
    const bool is_full = total == mr_mapping_bytes(split->items->mapping);
    struct shares bulk = {.total = total};

    if (is_full || total == 0 || total == MR_ABSENT) {
        MR_FOR_EACH(range, split)
            *figure_of(range, state) = is_full ? size_of(range) : total;
        return;
    }
    if (split->no_pagemap || !count_all_but_bulk(split, state)) {
        split->no_pagemap = true;
        estimate(split, state, total);
        return;
    }

    MR_FOR_EACH(range, split) {
        uint64_t *figure = figure_of(range, state);

        if (is_bulk(split, range)) {
            bulk.weights += size_of(range);
        } else {
            /* The target may have touched more pages since smaps was read. */
            *figure = MR_MIN(*figure, bulk.total);
            bulk.total -= *figure;
        }
    }
    MR_FOR_EACH(range, split) {
        if (is_bulk(split, range))
            *figure_of(range, state) = next_share(&bulk, size_of(range));
    }
}

static void count_mapping(struct split *split, const struct mr_mapping *mapping)
{
    struct shares pss = {.total = mapping->pss, .weights = mapping->rss};

    if (split->count == 1) {
        split->items->usage = (struct mr_usage){mapping->rss, mapping->pss, mapping->swap};
        return;
    }
    find_largest(split);
    if (!split->no_pagemap && mapping->rss + mapping->swap > 0)
        limit_walk(split, mr_pagemap_limit(split->ctx, mapping->rss + mapping->swap));
    divide(split, MR_PAGES_RESIDENT, mapping->rss);
    divide(split, MR_PAGES_SWAPPED, mapping->swap);
    MR_FOR_EACH(range, split) {
        if (mapping->pss == MR_ABSENT)
            range->usage.pss = MR_ABSENT;
        else if (mapping->pss == mapping->rss)
            range->usage.pss = range->usage.rss;
        else
            range->usage.pss = next_share(&pss, range->usage.rss);
    }
}

/* Appends the ranges of a mapping. `*next` is the first claim that may reach into it. */
static int cut_mapping(struct mr_ranges *ranges, const struct mr_mapping *mapping,
                       const struct mr_claims *claims, size_t *next)
{
    for (uint64_t at = mapping->start; at < mapping->end;) {
        while (*next < claims->count && claims->items[*next].span.end <= at)
            ++*next;
        const struct mr_claim *claim = *next < claims->count ? &claims->items[*next] : NULL;
        struct mr_range *range = MR_PUSH(ranges);

        if (!range)
            return -ENOMEM;
        *range = (struct mr_range){.start = at, .end = mapping->end, .mapping = mapping};
        if (claim && claim->span.start <= at) {
            range->end = MR_MIN(range->end, claim->span.end);
            range->category = claim->category;
            range->evidence = claim->evidence;
            range->label = claim->label;
            if (claim->evidence == MR_EVIDENCE_NONE && claim->label[0]) {
                range->owner = claim->label;
                range->label = mapping->name[0] ? mapping->name : claim->label;
            }
        } else {
            range->end = claim ? MR_MIN(range->end, claim->span.start) : range->end;
            range->category = MR_UNKNOWN;
            range->label = mapping->name;
        }
        at = range->end;
    }
    return 0;
}

/* Returns the range's share of its mapping's anonymous PSS, in whole KiB. */
static uint64_t copied_in(const struct mr_range *range)
{
    const struct mr_mapping *mapping = range->mapping;
    const double all = (double)MR_MIN(mr_bytes_or_zero(mapping->anonymous), mapping->pss);

    return (uint64_t)(all * (double)range->usage.rss / (double)MR_MAX(mapping->rss, 1)) / MR_KIB *
           MR_KIB;
}

static void add_to_categories(const struct split *split, struct mr_layout *layout)
{
    bool has_several_categories = false; /* estimates within one category leave its sum exact */

    MR_FOR_EACH(range, split)
        has_several_categories |= range->category != split->items->category;
    MR_FOR_EACH(range, split) {
        mr_usage_add(&layout->categories[range->category], &range->usage);
        layout->reserved[range->category] += size_of(range);
        if (mr_category_maps_files(range->category))
            layout->copied[range->category] += copied_in(range);
        if (range->evidence == MR_EVIDENCE_SHAPE || (range->estimated && has_several_categories))
            layout->estimated[range->category] += range->usage.rss;
    }
}

/* Joins each heap range from `first` on to the range before it, if that has the same label. */
static void join_heap_ranges(struct mr_ranges *ranges, size_t first)
{
    const size_t end = ranges->count;

    ranges->count = MR_MAX(first, 1);
    for (size_t i = ranges->count; i < end; i++) {
        const struct mr_range *range = &ranges->items[i];
        struct mr_range *last = &ranges->items[ranges->count - 1];

        if (last->category == MR_HEAP && range->category == MR_HEAP && last->label[0] != '\0' &&
            strcmp(last->label, range->label) == 0) {
            last->end = range->end;
            last->estimated |= range->estimated;
            last->evidence = MR_MIN(last->evidence, range->evidence);
            mr_usage_add(&last->usage, &range->usage);
        } else {
            ranges->items[ranges->count++] = *range;
        }
    }
}

int mr_count_usage(struct mr_classify_ctx *ctx, bool join_heap)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};
    struct mr_ranges *ranges = &ctx->layout->ranges;
    size_t next = 0;

    MR_FOR_EACH(mapping, ctx->space) {
        const size_t first = ranges->count;
        int result = cut_mapping(ranges, mapping, &ctx->resolved, &next);

        if (result < 0)
            return result;
        if (ranges->count == first)
            continue;
        struct split split = {.ctx = ctx,
                              .runs = &runs,
                              .items = ranges->items + first,
                              .count = ranges->count - first,
                              .walk_size_max = UINT64_MAX,
                              .no_pagemap = !ctx->target};
        count_mapping(&split, mapping);
        add_to_categories(&split, ctx->layout);
        if (join_heap)
            join_heap_ranges(ranges, first);
    }
    if (!ctx->thorough)
        mr_usage_round(ctx->layout->categories, MR_CATEGORY_COUNT);
    return 0;
}
