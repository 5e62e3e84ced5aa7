#include "output/text/parts.h"

#include <string.h>

#include "analyze/snapshot_sum.h"
#include "base/array.h"

#define PARTS_PER_CATEGORY 4
#define SHARE_OF_WHOLE_MIN 1000  /* a thousandth */
#define SHARE_OF_CATEGORY_MIN 10 /* or a tenth, so that a small category opens too */

/* "GC Thread#3" and "pool-1-thread-12" belong to "GC Thread" and "pool-1-thread". */
static size_t pool_name_length(const char *name)
{
    size_t length = strlen(name);

    while (length > 0 && strchr("0123456789", name[length - 1]))
        length--;
    while (length > 0 && strchr(" #-_.:/", name[length - 1]))
        length--;
    return length > 0 ? length : strlen(name);
}

static struct mr_part part_of(const struct mr_range *range, enum mr_metric metric)
{
    const bool by_rule = range->evidence == MR_EVIDENCE_RULE;
    const bool is_thread = range->category == MR_THREAD_STACKS && !by_rule;

    return (struct mr_part){
        .category = range->category,
        .label = range->label,
        .stem = is_thread ? pool_name_length(range->label) : strlen(range->label),
        .stacks = is_thread && (range->mapping->flags & MR_MAP_WRITE), /* not its guard */
        .by_rule = by_rule,
        .size = mr_usage_bytes(&range->usage, metric),
        .usage = range->usage,
        .reserved = range->end - range->start,
    };
}

static int by_stem(const void *left, const void *right)
{
    const struct mr_part *a = left;
    const struct mr_part *b = right;

    if (a->category != b->category)
        return a->category < b->category ? -1 : 1;
    if (a->stem != b->stem)
        return a->stem < b->stem ? -1 : 1;
    return memcmp(a->label, b->label, a->stem);
}

static int by_size(const void *left, const void *right)
{
    const struct mr_part *a = left;
    const struct mr_part *b = right;

    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    return by_stem(a, b);
}

static void merge_alike(struct mr_parts *parts)
{
    struct mr_part *last = parts->items;

    qsort(parts->items, parts->count, sizeof(*last), by_stem);
    for (const struct mr_part *part = last + 1; part < parts->items + parts->count; part++) {
        if (by_stem(last, part) != 0) {
            *++last = *part;
            continue;
        }
        last->size += part->size;
        mr_usage_add(&last->usage, &part->usage);
        last->reserved += part->reserved;
        last->stacks += part->stacks;
    }
    parts->count = (size_t)(last - parts->items) + 1;
}

/* "Java heap" under heap says nothing. Which file, which rule and how many threads do. */
static bool repeats_category(const struct mr_part *part, uint64_t category_size)
{
    const char *name = mr_categories[part->category].name;
    size_t same = 0;

    if (part->by_rule || part->label[0] == '/' || part->stacks > 1)
        return false;
    while (name[same] && part->label[same] == (name[same] == '_' ? ' ' : name[same]))
        same++;
    return (!name[same] && !part->label[same]) || part->size == category_size;
}

static void keep_largest(struct mr_parts *parts, const struct mr_layout *layout,
                         enum mr_metric metric)
{
    int taken[MR_CATEGORY_COUNT] = {0};
    uint64_t whole = 0;
    size_t kept = 0;

    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        whole += mr_usage_bytes(&layout->categories[i], metric);
    qsort(parts->items, parts->count, sizeof(*parts->items), by_size);
    MR_FOR_EACH(part, parts) {
        const uint64_t size = mr_usage_bytes(&layout->categories[part->category], metric);

        if (part->size > MR_MIN(whole / SHARE_OF_WHOLE_MIN, size / SHARE_OF_CATEGORY_MIN) &&
            !repeats_category(part, size) && taken[part->category]++ < PARTS_PER_CATEGORY)
            parts->items[kept++] = *part;
    }
    parts->count = kept;
}

bool mr_parts_gather(struct mr_parts *parts, const struct mr_layout *layout, enum mr_metric metric)
{
    parts->count = 0;
    if (!MR_RESERVE(parts, layout->ranges.count))
        return false;
    MR_FOR_EACH(range, &layout->ranges) {
        if (range->label[0])
            parts->items[parts->count++] = part_of(range, metric);
    }
    if (parts->count > 0) {
        merge_alike(parts);
        keep_largest(parts, layout, metric);
    }
    return true;
}
