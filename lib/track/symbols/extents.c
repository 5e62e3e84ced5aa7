#include "track/symbols/extents.h"

#include <stdlib.h>

#include "base/array.h"

#define NESTED_MAX 8 /* code written in assembly may have entry points inside a function */

bool mr_extents_add(struct mr_extents *extents, struct mr_extent extent)
{
    if (extent.start == 0 || extent.end <= extent.start)
        return true;
    struct mr_extent *added = extents->count < MR_EXTENTS_MAX ? MR_PUSH(extents) : NULL;
    if (added)
        *added = extent;
    return added != NULL;
}

static int compare(const void *left, const void *right)
{
    const struct mr_extent *a = left, *b = right;

    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->value > b->value) - (a->value < b->value);
}

void mr_extents_sort(struct mr_extents *extents)
{
    if (extents->count > 0)
        qsort(extents->items, extents->count, sizeof *extents->items, compare);
}

const struct mr_extent *mr_extents_find(const struct mr_extents *extents, uint64_t address)
{
    size_t low = 0, high = extents->count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (extents->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t back = 1; back <= low && back <= NESTED_MAX; back++)
        if (address < extents->items[low - back].end)
            return &extents->items[low - back];
    return NULL;
}
