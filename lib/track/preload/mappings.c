#include "track/preload/mappings.h"

#include <string.h>

#include "track/preload/tracker.h"

/* Highest first, as the kernel hands addresses out downwards: most changes are near the end. */

void mr_mappings_lock(void)
{
    pthread_mutex_lock(&mr_process.mappings_lock);
}

void mr_mappings_unlock(void)
{
    pthread_mutex_unlock(&mr_process.mappings_lock);
}

/* The first entry that starts below `address`. */
static uint32_t first_below(uint64_t address)
{
    const struct mr_track_region *region = mr_process.region;
    uint32_t low = 0, high = region->header.mapping_count;

    while (low < high) {
        uint32_t middle = low + (high - low) / 2;

        if (region->mappings[middle].start < address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool mr_mappings_find(uint64_t address, uint32_t *owner)
{
    const struct mr_track_region *region = mr_process.region;
    uint32_t at = first_below(address + 1);

    if (at == region->header.mapping_count || region->mappings[at].end <= address)
        return false;
    *owner = region->mappings[at].owner;
    return true;
}

/* What takes the place of the entries that a range overlaps or touches. */
struct pieces {
    struct mr_track_mapping items[3];
    uint32_t count;
};

static void add_piece(struct pieces *pieces, uint64_t start, uint64_t end, uint32_t owner)
{
    struct mr_track_mapping *above = pieces->count ? &pieces->items[pieces->count - 1] : NULL;

    if (start >= end)
        return;
    if (above && above->start == end && above->owner == owner)
        above->start = start;
    else
        pieces->items[pieces->count++] = (struct mr_track_mapping){start, end, owner, 0};
}

static void splice(uint32_t first, uint32_t past, struct pieces *pieces)
{
    struct mr_track_header *header = &mr_process.region->header;
    struct mr_track_mapping *table = mr_process.region->mappings;
    uint32_t kept = header->mapping_count - (past - first);

    if (kept + pieces->count > MR_TRACK_MAX_MAPPINGS) {
        pieces->count = MR_TRACK_MAX_MAPPINGS - kept;
        header->overflows.mappings++;
    }
    MR_ADD(header->mapping_sequence, 1);
    atomic_thread_fence(
        memory_order_release); /* or arm64 may show a change before the odd number */
    if (first + pieces->count != past)
        memmove(table + first + pieces->count, table + past, (kept - first) * sizeof(*table));
    memcpy(table + first, pieces->items, pieces->count * sizeof(*table));
    header->mapping_count = kept + pieces->count;
    __atomic_fetch_add(&header->mapping_sequence, 1, __ATOMIC_RELEASE);
}

static void replace(uint64_t start, uint64_t end, const uint32_t *owner)
{
    const struct mr_track_mapping *table = mr_process.region->mappings;
    uint32_t first = first_below(end + 1), past = first;
    struct pieces pieces = {0};

    while (past < mr_process.region->header.mapping_count && table[past].end >= start)
        past++;
    if (first < past)
        add_piece(&pieces, end, table[first].end, table[first].owner);
    if (owner)
        add_piece(&pieces, start, end, *owner);
    if (first < past)
        add_piece(&pieces, table[past - 1].start, start, table[past - 1].owner);
    if (first < past || owner)
        splice(first, past, &pieces);
}

void mr_mappings_set(uint64_t start, uint64_t end, uint32_t owner)
{
    replace(start, end, &owner);
}

void mr_mappings_clear(uint64_t start, uint64_t end)
{
    replace(start, end, NULL);
}
