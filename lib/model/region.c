#include "model/region.h"

#include <string.h>

#include "base/containers.h"

#define SAME_LABEL_MAX 4

void *mr_region_merge(const struct mr_shift_region *region, void *items, size_t count, size_t size)
{
    struct mr_shift_region *nearest = NULL;
    uint64_t least_distance = 0;
    size_t same_label = 0;

    for (size_t i = 0; i < count; i++) {
        struct mr_shift_region *known = (void *)((char *)items + i * size);

        if (known->pid != region->pid || known->category != region->category ||
            strcmp(known->label, region->label) != 0)
            continue;

        const uint64_t low = MR_MIN(known->end, region->end);
        const uint64_t high = MR_MAX(known->start, region->start);
        const uint64_t distance = high > low ? high - low : 0;

        if (same_label++ == 0 || distance < least_distance) {
            nearest = known;
            least_distance = distance;
        }
    }
    if (!nearest || (least_distance > 0 && same_label < SAME_LABEL_MAX))
        return NULL;
    nearest->start = MR_MIN(nearest->start, region->start);
    nearest->end = MR_MAX(nearest->end, region->end);
    return nearest;
}

void mr_shifts_add(struct mr_shifts *shifts, const struct mr_shift *shift)
{
    struct mr_shift *merged =
        mr_region_merge(&shift->region, shifts->items, shifts->count, sizeof(*shift));
    struct mr_shift *least = shifts->items;

    MR_FOR_EACH(known, shifts)
        if (llabs(known->bytes) < llabs(least->bytes))
            least = known;
    if (merged)
        merged->bytes += shift->bytes;
    else if (shifts->count < MR_SHIFTS_MAX)
        shifts->items[shifts->count++] = *shift;
    else if (llabs(shift->bytes) > llabs(least->bytes))
        *least = *shift;
}
