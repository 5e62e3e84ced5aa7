/*
 * smaps gives figures by mapping, and the kernel merges neighbouring mappings. Splitting one takes
 * a second walk of its page tables, which costs about half as much as smaps did. So its bulk is
 * never walked: it gets what the other ranges leave, and the parts always add up to the whole.
 */
#include "classify/count.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/units.h"
#include "classify/scene.h"

/* The ranges of one mapping. */
struct split {
    struct mr_scene *scene;
    struct mr_range *items;
    size_t count;
    const struct mr_range *largest;
    enum mr_category widest;
    uint64_t walked_max; /* a larger range is too dear to walk, and joins the bulk */
    bool blind;          /* pages cannot be told apart */
};

static uint64_t size_of(const struct mr_range *range)
{
    return range->end - range->start;
}

static uint64_t *figure_of(struct mr_range *range, enum mr_residence residence)
{
    return residence == MR_PAGES_RESIDENT ? &range->usage.rss : &range->usage.swap;
}

/* Hands out a total by weight, in whole KiB, losing nothing to rounding. */
struct shares {
    uint64_t total, weights;
    uint64_t given, weighed;
};

static uint64_t take_share(struct shares *shares, uint64_t weight)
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

static void choose_bulk(struct split *split)
{
    uint64_t sizes[MR_CATEGORY_COUNT] = {0};

    split->largest = split->items;
    split->widest = split->items->category;
    MR_FOR_EACH(range, split) {
        sizes[range->category] += size_of(range);
        if (sizes[range->category] > sizes[split->widest])
            split->widest = range->category;
        if (size_of(range) > size_of(split->largest))
            split->largest = range;
    }
}

static bool is_bulk(const struct split *split, const struct mr_range *range)
{
    if (size_of(range) > split->walked_max)
        return true;
    return split->scene->thorough ? range == split->largest : range->category == split->widest;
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

/* Gives up the largest ranges first, so that the small ones beside a reservation stay exact. */
static void limit_walk(struct split *split, uint64_t limit)
{
    if (bytes_to_walk(split) <= limit)
        return;
    for (split->walked_max = limit; bytes_to_walk(split) > limit;)
        split->walked_max /= 2;
    MR_FOR_EACH(range, split) {
        if (is_bulk(split, range))
            mark_estimated(range);
    }
    mr_scene_warn_of_walk_limit(split->scene);
}

/* One walk for the neighbours from `first` to `last`. A shared page is divided by bytes. */
static bool walk(struct mr_scene *scene, struct mr_range *first, const struct mr_range *last,
                 enum mr_residence residence)
{
    const struct mr_span pages =
        mr_span_round_out((struct mr_span){first->start, last->end}, scene->space->page_size);
    struct mr_spans *runs = &scene->driver->runs;

    if (scene->view->find_pages(scene->view->context, pages, residence, runs) < 0)
        return false;
    MR_FOR_EACH(run, runs) {
        while (first < last && first->end <= run->start)
            first++;
        for (struct mr_range *range = first; range <= last && range->start < run->end; range++) {
            if (range->end > run->start)
                *figure_of(range, residence) +=
                    MR_MIN(range->end, run->end) - MR_MAX(range->start, run->start);
        }
    }
    return true;
}

/* OpenJ9's segments lie a header apart by the hundred, and a call costs more than a few pages. */
static bool is_worth_skipping(const struct split *split, const struct mr_range *range)
{
    return is_bulk(split, range) && size_of(range) >= MR_MIB / 4;
}

static bool walk_all_but_bulk(struct split *split, enum mr_residence residence)
{
    for (size_t i = 0; i < split->count; i++) {
        struct mr_range *first = &split->items[i];

        if (is_bulk(split, first))
            continue;
        while (i + 1 < split->count && !is_worth_skipping(split, &split->items[i + 1]))
            i++;
        if (!walk(split->scene, first, &split->items[i], residence))
            return false;
    }
    return true;
}

/*
 * A VM fills a class segment as it makes it, in a reservation that is mostly untouched. A share by
 * size gave 37% of what pagemap counted.
 */
static bool is_filled(const struct mr_range *range)
{
    return range->category == MR_CLASS_SEGMENTS && range->evidence == MR_EVIDENCE_RUNTIME;
}

/* Without pagemap: the filled ranges are resident first, and the others share the rest by size. */
static void estimate(struct split *split, enum mr_residence residence, uint64_t total)
{
    struct shares filled = {0}, others = {0};

    MR_FOR_EACH(range, split) {
        const bool first = residence == MR_PAGES_RESIDENT && is_filled(range);

        (first ? &filled : &others)->weights += size_of(range);
    }
    filled.total = others.weights > 0 ? MR_MIN(filled.weights, total) : total;
    others.total = total - filled.total;
    MR_FOR_EACH(range, split) {
        const bool first = residence == MR_PAGES_RESIDENT && is_filled(range);
        struct shares *shares = first ? &filled : &others;

        /* A share is whole KiB, and many segments are smaller. */
        *figure_of(range, residence) =
            shares->total == shares->weights ? size_of(range) : take_share(shares, size_of(range));
        mark_estimated(range);
    }
}

static void divide(struct split *split, enum mr_residence residence, uint64_t total)
{
    struct shares bulk = {.total = total};

    if (total == 0 || total == MR_ABSENT) {
        MR_FOR_EACH(range, split)
            *figure_of(range, residence) = total;
        return;
    }
    if (total == split->items->mapping->end - split->items->mapping->start) {
        MR_FOR_EACH(range, split)
            *figure_of(range, residence) = size_of(range);
        return;
    }
    if (split->blind || !walk_all_but_bulk(split, residence)) {
        split->blind = true;
        estimate(split, residence, total);
        return;
    }

    MR_FOR_EACH(range, split) {
        uint64_t *figure = figure_of(range, residence);

        if (is_bulk(split, range)) {
            bulk.weights += size_of(range);
        } else {
            /* The target has run on since smaps was read. */
            *figure = MR_MIN(*figure, bulk.total);
            bulk.total -= *figure;
        }
    }
    MR_FOR_EACH(range, split) {
        if (is_bulk(split, range))
            *figure_of(range, residence) = take_share(&bulk, size_of(range));
    }
}

static void count_mapping(struct split *split, const struct mr_mapping *mapping)
{
    struct shares pss = {.total = mapping->pss, .weights = mapping->rss};

    if (split->count == 1) {
        split->items->usage = (struct mr_usage){mapping->rss, mapping->pss, mapping->swap};
        return;
    }
    choose_bulk(split);
    if (!split->blind && mapping->rss + mapping->swap > 0)
        limit_walk(split, mr_scene_walk_limit(split->scene, mapping->rss + mapping->swap));
    divide(split, MR_PAGES_RESIDENT, mapping->rss);
    divide(split, MR_PAGES_SWAPPED, mapping->swap);
    MR_FOR_EACH(range, split) {
        if (mapping->pss == MR_ABSENT)
            range->usage.pss = MR_ABSENT;
        else if (mapping->pss == mapping->rss)
            range->usage.pss = range->usage.rss;
        else
            range->usage.pss = take_share(&pss, range->usage.rss);
    }
}

/* Shares within one category leave its sum exact. */
static void sum_estimates(const struct split *split, struct mr_layout *layout)
{
    bool mixed = false;

    MR_FOR_EACH(range, split)
        mixed |= range->category != split->items->category;
    MR_FOR_EACH(range, split) {
        if (range->evidence == MR_EVIDENCE_SHAPE || (range->estimated && mixed))
            layout->estimated[range->category] += range->usage.rss;
    }
}

/* Appends the mapping's ranges. `*next` is the first claim that may still matter. */
static int cut_mapping(struct mr_ranges *ranges, const struct mr_mapping *mapping,
                       const struct mr_claim_list *claims, size_t *next)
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

static bool is_same_heap(const struct mr_range *a, const struct mr_range *b)
{
    return a->category == MR_HEAP && b->category == MR_HEAP && a->label[0] != '\0' &&
           strcmp(a->label, b->label) == 0;
}

/* Adds the ranges from `first` on to their categories, and joins them to those before if asked. */
static void book_ranges(struct mr_layout *layout, size_t first, bool join_heap)
{
    struct mr_ranges *ranges = &layout->ranges;
    const size_t end = ranges->count;

    ranges->count = first;
    for (size_t i = first; i < end; i++) {
        const struct mr_range *range = &ranges->items[i];
        struct mr_range *last = ranges->count > 0 ? &ranges->items[ranges->count - 1] : NULL;

        mr_usage_add(&layout->categories[range->category], &range->usage);
        layout->reserved[range->category] += size_of(range);
        if (join_heap && last && is_same_heap(last, range)) {
            last->end = range->end;
            last->estimated |= range->estimated;
            last->evidence = MR_MIN(last->evidence, range->evidence);
            mr_usage_add(&last->usage, &range->usage);
        } else {
            ranges->items[ranges->count++] = *range;
        }
    }
}

int mr_count_scene(struct mr_scene *scene)
{
    struct mr_layout *layout = scene->layout;
    struct mr_ranges *ranges = &layout->ranges;
    size_t next = 0;

    MR_FOR_EACH(mapping, scene->space) {
        const size_t first = ranges->count;
        int result = cut_mapping(ranges, mapping, &scene->driver->claims.settled, &next);

        if (result < 0)
            return result;
        struct split split = {.scene = scene,
                              .items = ranges->items + first,
                              .count = ranges->count - first,
                              .walked_max = UINT64_MAX,
                              .blind = !scene->view};
        if (split.count > 0)
            count_mapping(&split, mapping);
        sum_estimates(&split, layout);
        book_ranges(layout, first, scene->driver->join_heap);
    }
    if (!scene->thorough)
        mr_usage_round(layout->categories, MR_CATEGORY_COUNT);
    return 0;
}
