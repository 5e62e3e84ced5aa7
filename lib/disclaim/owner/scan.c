/*
 * Finds an owner's pages in one pass, in address order. Large blocks and mappings are known by
 * address. Between them, every word of each resident page is tried as a trailer, which needs no
 * knowledge of the allocator.
 */
#include <errno.h>

#include "base/containers.h"
#include "base/units.h"
#include "disclaim/owner/owned_pages.h"
#include "model/metric.h"
#include "proc/pages/remote.h"

#define READ_BYTES (128 * MR_KIB)

/* Pages are listed this much at a time, which bounds the list on any target. */
#define WINDOW_BYTES (256 * MR_MIB)

struct scan {
    struct mr_owned_pages *owned;
    const struct mr_owner *owner;
    const struct mr_pagemap *pagemap;
    const struct mr_mapping *mapping;
    struct mr_remote remote;
    struct mr_spans runs;
    uint64_t *words; /* READ_BYTES of them */
    size_t next_listed;

    uint64_t block_end;      /* of the last block of any owner */
    struct mr_span resident; /* what has been read without a gap */

    /* The page that is being added up. `filled` has the headers, padding and trailers too. */
    uint64_t page, filled, bytes;
    int failure;
};

static void free_scan(struct scan *scan)
{
    mr_remote_close(&scan->remote);
    mr_spans_free(&scan->runs);
    free(scan->words);
}

static uint64_t page_of(const struct scan *scan, uint64_t address)
{
    return address & ~(scan->pagemap->page_size - 1);
}

static uint64_t next_page_from(const struct scan *scan, uint64_t address)
{
    return page_of(scan, address + scan->pagemap->page_size - 1);
}

static void keep_first_error(struct scan *scan, int result)
{
    if (result < 0 && scan->failure == 0)
        scan->failure = result;
}

static void finish_page(struct scan *scan)
{
    const uint64_t size = scan->pagemap->page_size;
    const struct mr_owned_span page = {{scan->page, scan->page + size}, scan->bytes, false};

    if (scan->filled > size / 2)
        keep_first_error(scan, mr_owned_pages_add(scan->owned, page));
    else
        scan->owned->scattered += scan->bytes;
    scan->filled = scan->bytes = 0;
}

/* Divides `bytes` among the pages of `block`, and credits those from `from` on. */
static void credit(struct scan *scan, struct mr_span block, uint64_t bytes, uint64_t from)
{
    const uint64_t length = block.end - block.start;

    for (from = MR_MAX(from, block.start); from < block.end;) {
        const uint64_t page = page_of(scan, from);
        const uint64_t to = MR_MIN(block.end, page + scan->pagemap->page_size);

        if (page != scan->page)
            finish_page(scan);
        scan->page = page;
        scan->filled += to - from;
        scan->bytes += to - from == length ? bytes
                                           : bytes * (to - block.start) / length -
                                                 bytes * (from - block.start) / length;
        from = to;
    }
}

/*
 * A trailer does not say where its block begins. Size classes are at most a quarter apart, so what
 * lies that close behind the block before is this block's header and padding.
 */
static void credit_trailer(struct scan *scan, uint64_t address, uint64_t trailer)
{
    const uint64_t size = mr_track_trailer_size(trailer);
    const uint64_t gap = mr_bytes_less(address, scan->block_end);
    const struct mr_span block = {address - (gap <= size + size / 4 + 32 ? gap : size),
                                  address + MR_TRACK_TRAILER_BYTES};

    if (mr_owner_has_account(scan->owner, mr_track_trailer_account(trailer)))
        credit(scan, block, size, scan->resident.start);
    scan->block_end = block.end;
}

static void search_piece(struct scan *scan, struct mr_span piece)
{
    const uint64_t key = scan->owner->copy.header.key;
    const uint64_t *word = scan->words;
    int result = mr_remote_read(&scan->remote, piece.start, scan->words, piece.end - piece.start);

    if (result < 0) { /* any other error is of pages that have just left */
        keep_first_error(scan, result == -ESRCH ? result : 0);
        return;
    }
    if (scan->resident.end != piece.start)
        scan->resident.start = piece.start;
    scan->resident.end = piece.end;
    for (uint64_t address = piece.start; address < piece.end; address += sizeof(*word), word++)
        if (mr_track_trailer_checks(key, address, *word))
            credit_trailer(scan, address, *word);
}

static bool find_runs(struct scan *scan, struct mr_span pages, uint64_t state)
{
    keep_first_error(
        scan, mr_pagemap_find(scan->pagemap, pages, state,
                              state == MR_PAGE_PRESENT && mr_mapping_is_unshared(scan->mapping),
                              &scan->runs));
    return scan->failure == 0;
}

static void search_trailers(struct scan *scan, struct mr_span span)
{
    const uint64_t end = span.end - span.end % MR_TRACK_TRAILER_BYTES;
    uint64_t at = span.start + -span.start % MR_TRACK_TRAILER_BYTES;

    if (scan->mapping->rss == 0 || !(scan->mapping->flags & MR_MAP_WRITE))
        return;
    while (at < end) {
        const uint64_t first = page_of(scan, at);
        const struct mr_span window = {first,
                                       MR_MIN(first + WINDOW_BYTES, next_page_from(scan, end))};

        if (!find_runs(scan, window, MR_PAGE_PRESENT))
            return;
        MR_FOR_EACH(run, &scan->runs) {
            const uint64_t stop = MR_MIN(run->end, end);

            for (at = MR_MAX(at, run->start); at < stop && !scan->failure; at += READ_BYTES)
                search_piece(scan, (struct mr_span){at, MR_MIN(at + READ_BYTES, stop)});
            at = stop;
        }
        at = window.end;
    }
}

/* Credits the part of a page in which a large block begins or ends. */
static void credit_edge(struct scan *scan, struct mr_span edge)
{
    uint64_t entry = 0;

    if (edge.start >= edge.end)
        return;
    keep_first_error(scan, mr_pagemap_read(scan->pagemap, edge.start, &entry, 1));
    if (entry & MR_PAGE_PRESENT)
        credit(scan, edge, edge.end - edge.start, edge.start);
}

static void count_mapped(struct scan *scan, struct mr_span pages, uint64_t state)
{
    for (uint64_t at = pages.start; at < pages.end; at += WINDOW_BYTES) {
        if (!find_runs(scan, (struct mr_span){at, MR_MIN(at + WINDOW_BYTES, pages.end)}, state))
            return;
        MR_FOR_EACH(run, &scan->runs)
            scan->owned->mapped += run->end - run->start;
    }
}

static void credit_listed(struct scan *scan, struct mr_span span, bool is_mapping)
{
    const uint64_t first = MR_MIN(next_page_from(scan, span.start), span.end);
    const struct mr_span pages = {first, MR_MAX(page_of(scan, span.end), first)};

    credit_edge(scan, (struct mr_span){span.start, pages.start});
    if (pages.start < pages.end) {
        finish_page(scan);
        keep_first_error(
            scan, mr_owned_pages_add(scan->owned,
                                     (struct mr_owned_span){pages, pages.end - pages.start, true}));
    }
    credit_edge(scan, (struct mr_span){pages.end, span.end});
    if (is_mapping && scan->mapping->rss)
        count_mapped(scan, pages, MR_PAGE_PRESENT);
    if (is_mapping && scan->mapping->swap)
        count_mapped(scan, pages, MR_PAGE_SWAPPED);
}

static void scan_range(struct scan *scan, struct mr_span rest)
{
    for (; scan->next_listed < scan->owner->listed.count && !scan->failure; scan->next_listed++) {
        const struct mr_owner_extent *listed = &scan->owner->listed.items[scan->next_listed];
        const struct mr_span part = mr_span_overlap(listed->span, rest);

        if (part.start < part.end) {
            search_trailers(scan, (struct mr_span){rest.start, part.start});
            if (listed->is_owned)
                credit_listed(scan, part, listed->is_mapping);
            rest.start = scan->block_end = part.end;
        }
        if (listed->span.end > rest.end)
            break;
    }
    search_trailers(scan, rest);
}

/* A collector would fault its heap straight back in, within a pause. */
static bool may_hold_blocks(const struct mr_range *range)
{
    const struct mr_mapping *mapping = range->mapping;

    return range->category != MR_HEAP && mr_mapping_is_anonymous(mapping) &&
           (mapping->rss || mapping->swap);
}

int mr_owned_pages_find(struct mr_owned_pages *owned, const struct mr_owner *owner,
                        const struct mr_layout *layout, const struct mr_space *space,
                        const struct mr_process *process, const struct mr_pagemap *pagemap)
{
    const struct mr_range *ranges = layout->ranges.items;
    MR_CLEANUP(free_scan)
    struct scan scan = {
        .owned = owned,
        .owner = owner,
        .pagemap = pagemap,
        .words = malloc(READ_BYTES),
    };

    owned->count = owned->mapped = owned->scattered = 0;
    keep_first_error(&scan, mr_remote_open(&scan.remote, process, pagemap, space));
    keep_first_error(&scan, scan.words ? 0 : -ENOMEM);
    for (size_t i = 0; i < layout->ranges.count && !scan.failure; i++) {
        const uint64_t start = ranges[i].start;

        if (!may_hold_blocks(&ranges[i]))
            continue;
        scan.mapping = ranges[i].mapping;
        while (i + 1 < layout->ranges.count && ranges[i + 1].mapping == scan.mapping &&
               may_hold_blocks(&ranges[i + 1]))
            i++;
        scan_range(&scan, (struct mr_span){start, ranges[i].end});
    }
    finish_page(&scan);
    return scan.failure;
}
