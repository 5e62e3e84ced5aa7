#include "sample/huge_zeros.h"

#include <string.h>

#include "base/units.h"
#include "proc/pages/remote.h"

/* Where there are more base pages than these, one is read from each of that many equal stretches.
 */
#define SNAPSHOT_PAGES_MAX 131072
#define RECORDING_PAGES_MAX 1024

/* A recording counts at the 1st, 2nd, 4th, 8th... walk after the huge pages change by an eighth. */
#define CHANGE_SHARE 8

/* Without PAGEMAP_SCAN, the time to list a mapping's pages grows with its size. */
#define SPARSE_BYTES_MAX (16 * MR_GIB)

#define PIECE_BYTES 4096

struct count {
    struct mr_pagemap pagemap;
    struct mr_remote remote;
    uint64_t stride;
    uint64_t pages_passed, stretches; /* so far */
    uint64_t zeros;                   /* bytes, scaled by the stride */
};

static uint64_t huge_bytes_of(const struct mr_mapping *mapping)
{
    return mr_mapping_is_anonymous(mapping) ? mr_bytes_or_zero(mapping->huge_pages) : 0;
}

static uint64_t huge_bytes(const struct mr_space *space)
{
    uint64_t bytes = 0;

    MR_FOR_EACH(mapping, space)
        bytes += huge_bytes_of(mapping);
    return bytes;
}

static bool holds_only_zeros(struct count *count, uint64_t page)
{
    static const char zeros[PIECE_BYTES];
    char bytes[PIECE_BYTES];

    for (uint64_t at = page; at < page + count->pagemap.page_size; at += sizeof(bytes))
        if (mr_remote_read(&count->remote, at, bytes, sizeof(bytes)) < 0 ||
            memcmp(bytes, zeros, sizeof(bytes)) != 0)
            return false;
    return true;
}

/* The place within a stretch varies, as programs write to the same place in each huge page. */
static uint64_t next_page_to_read(const struct count *count)
{
    return count->stretches * count->stride +
           mr_index_hash(&count->stretches, sizeof(count->stretches)) % count->stride;
}

static void count_huge_page(struct count *count, struct mr_span huge)
{
    const uint64_t page_size = count->pagemap.page_size, first = count->pages_passed;

    count->pages_passed += (huge.end - huge.start) / page_size;
    for (uint64_t page; (page = next_page_to_read(count)) < count->pages_passed; count->stretches++)
        if (holds_only_zeros(count, huge.start + (page - first) * page_size))
            count->zeros += count->stride * page_size;
}

static bool count_mapping(struct count *count, const struct mr_mapping *mapping)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};
    const uint64_t size = mr_pagemap_huge_size(&count->pagemap);

    if ((!count->pagemap.can_scan &&
         mapping->end - mapping->start - mapping->rss > SPARSE_BYTES_MAX) ||
        mr_pagemap_find(&count->pagemap, mr_mapping_span(mapping), MR_PAGE_PRESENT,
                        mr_mapping_is_unshared(mapping), &runs) < 0)
        return false;
    MR_FOR_EACH(run, &runs) {
        const struct mr_span whole = mr_span_round_in(*run, size);

        for (uint64_t at = whole.start; at < whole.end; at += size)
            if (mr_pagemap_is_huge(&count->pagemap, mapping, at))
                count_huge_page(count, (struct mr_span){at, at + size});
    }
    return true;
}

/* Returns MR_ABSENT on a failure. Yama logs each refused attempt, so none is made in vain. */
static uint64_t count_zeros(const struct mr_process *process, const struct mr_space *space,
                            const struct mr_layout *layout, uint64_t pages_max)
{
    const uint64_t huge = huge_bytes(space);
    struct count count = {.pagemap = MR_PAGEMAP_NONE,
                          .remote = MR_REMOTE_NONE,
                          .stride = (huge / space->page_size - 1) / pages_max + 1};
    bool counted = !mr_warnings_find(&layout->warnings, "memory_unreadable") &&
                   mr_pagemap_open(&count.pagemap, process) >= 0 &&
                   mr_remote_open(&count.remote, process, &count.pagemap, space) >= 0;

    MR_FOR_EACH(mapping, space)
        if (counted && huge_bytes_of(mapping) > 0)
            counted = count_mapping(&count, mapping);
    mr_remote_close(&count.remote);
    mr_pagemap_close(&count.pagemap);
    return counted ? MR_MIN(count.zeros, huge) : MR_ABSENT;
}

/* The counter explains the category that has the largest range among the huge pages. */
static enum mr_category category_of_huge_pages(const struct mr_layout *layout)
{
    enum mr_category category = MR_UNKNOWN;
    uint64_t most = 0;

    MR_FOR_EACH(range, &layout->ranges) {
        const uint64_t bytes = MR_MIN(range->usage.rss, huge_bytes_of(range->mapping));

        if (bytes > most) {
            most = bytes;
            category = range->category;
        }
    }
    return category;
}

void mr_huge_zeros_add(struct mr_snapshot *snapshot, const struct mr_process *process)
{
    struct mr_layout *layout = &snapshot->layout;

    if (huge_bytes(&snapshot->space) > 0)
        mr_counter_add(&layout->counters, MR_ZEROS_COUNTER, category_of_huge_pages(layout),
                       count_zeros(process, &snapshot->space, layout, SNAPSHOT_PAGES_MAX));
}

void mr_huge_zeros_update(struct mr_huge_zeros *last, const struct mr_process *process,
                          const struct mr_space *space, const struct mr_layout *layout,
                          struct mr_counter_list *counters)
{
    const uint64_t huge = huge_bytes(space);

    if (huge == 0)
        return;
    if (MR_MAX(huge, last->huge_pages) - MR_MIN(huge, last->huge_pages) > huge / CHANGE_SHARE)
        last->walks = 0;
    last->walks++;
    if ((last->walks & (last->walks - 1)) == 0) {
        last->bytes = count_zeros(process, space, layout, RECORDING_PAGES_MAX);
        last->huge_pages = huge;
    }
    mr_counter_add(counters, MR_ZEROS_COUNTER, category_of_huge_pages(layout),
                   last->bytes == MR_ABSENT ? MR_ABSENT : MR_MIN(last->bytes, huge));
}
