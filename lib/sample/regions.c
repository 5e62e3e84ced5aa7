#include "sample/regions.h"

#include <errno.h>
#include <string.h>

#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"

/* A change is reported once it is more than this fraction of its region. */
#define PRECISION 128

struct mr_region {
    uint64_t start, end;
    int64_t bytes;  /* as far as shifts have been sent */
    uint32_t label; /* its offset in the labels */
    enum mr_category category;
};

struct comparison {
    pid_t pid;
    struct mr_regions *old, *new;
    size_t next_old;
    struct mr_shifts *shifts;
};

static bool continues_region(const struct mr_range *range, const struct mr_range *before)
{
    return range->start == before->end && range->category == before->category &&
           strcmp(range->label, before->label) == 0;
}

static int collect_regions(struct mr_regions *regions, const struct mr_ranges *ranges)
{
    for (size_t i = 0; i < ranges->count;) {
        const struct mr_range *first = &ranges->items[i];
        uint64_t bytes = 0;

        do {
            const struct mr_usage *usage = &ranges->items[i++].usage;

            bytes += usage->rss + mr_bytes_or_zero(usage->swap);
        } while (i < ranges->count && continues_region(&ranges->items[i], &ranges->items[i - 1]));
        if (bytes < MR_KIB)
            continue;

        struct mr_region *region = MR_PUSH(regions);
        if (!region)
            return -ENOMEM;
        *region = (struct mr_region){first->start, ranges->items[i - 1].end,
                                     (int64_t)(bytes - bytes % MR_KIB),
                                     (uint32_t)regions->labels.length, first->category};
        mr_text_repair(&regions->labels, first->label);
        mr_buffer_append(&regions->labels, "", 1);
    }
    return regions->labels.failed ? -ENOMEM : 0;
}

static void add_shift(const struct comparison *comparison, const struct mr_regions *regions,
                      const struct mr_region *region, int64_t bytes)
{
    struct mr_shift shift = {{comparison->pid, region->category, region->start, region->end, ""},
                             bytes};
    const char *label = regions->labels.data + region->label;
    size_t length = strnlen(label, sizeof(shift.region.label) - 1);

    while (((unsigned char)label[length] & 0xc0) == 0x80) /* within a character */
        length--;
    memcpy(shift.region.label, label, length);
    mr_shifts_add(comparison->shifts, &shift);
}

/* Reports what is left of the old regions below `address` as gone. */
static void report_gone_below(struct comparison *comparison, uint64_t address)
{
    for (; comparison->next_old < comparison->old->count; comparison->next_old++) {
        const struct mr_region *old = &comparison->old->items[comparison->next_old];

        if (old->end > address)
            break;
        if (old->bytes > 0)
            add_shift(comparison, comparison->old, old, -old->bytes);
    }
}

/* A region of the heap may span holes, and another space's chunk may come to lie in one. */
static bool may_inherit(const struct comparison *comparison, const struct mr_region *region,
                        const struct mr_region *old)
{
    if (old->category != region->category)
        return false;
    if (old->category != MR_HEAP || (old->start == region->start && old->end == region->end))
        return true;
    return strcmp(comparison->old->labels.data + old->label,
                  comparison->new->labels.data + region->label) == 0;
}

/*
 * Mappings grow at either end, merge and split, so a region takes over the bytes of all that it
 * overlaps. From one that reaches further it takes only what it needs: the next may want the rest.
 */
static int64_t inherit_bytes(const struct comparison *comparison, const struct mr_region *region)
{
    int64_t bytes = 0;

    for (size_t i = comparison->next_old; i < comparison->old->count; i++) {
        struct mr_region *old = &comparison->old->items[i];
        int64_t taken = old->bytes;

        if (old->start >= region->end)
            break;
        if (!may_inherit(comparison, region, old))
            continue;
        if (old->end > region->end)
            taken = MR_MIN(taken, MR_MAX(region->bytes - bytes, 0));
        old->bytes -= taken;
        bytes += taken;
    }
    return bytes;
}

static void compare_regions(struct comparison *comparison)
{
    MR_FOR_EACH(region, comparison->new) {
        report_gone_below(comparison, region->start);

        int64_t before = inherit_bytes(comparison, region);
        if (llabs(region->bytes - before) > region->bytes / PRECISION)
            add_shift(comparison, comparison->new, region, region->bytes - before);
        else
            region->bytes = before;
    }
    report_gone_below(comparison, UINT64_MAX);
}

int mr_regions_update(struct mr_regions *known, pid_t pid, const struct mr_layout *layout,
                      struct mr_shifts *shifts)
{
    struct mr_regions found = {0};
    const int result = collect_regions(&found, &layout->ranges);

    if (result == 0 && known->count > 0)
        compare_regions(
            &(struct comparison){.pid = pid, .old = known, .new = &found, .shifts = shifts});
    mr_regions_free(result == 0 ? known : &found);
    if (result == 0)
        *known = found;
    return result;
}

void mr_regions_free(struct mr_regions *regions)
{
    free(regions->items);
    mr_buffer_free(&regions->labels);
    *regions = (struct mr_regions){0};
}
