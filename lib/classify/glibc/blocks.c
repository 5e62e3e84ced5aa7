/*
 * A block starts on a page, with a header. The kernel merges blocks with each other and with any
 * other anonymous memory, and to try every page of 2 GiB takes 15 times as long as to read smaps.
 * So headers are followed, each to the next, from the start of every unclaimed stretch and from the
 * blocks of the last sample. Other pages are tried only while malloc's totals say that a block, or
 * a segment of the main arena, is missing.
 */
#include "classify/glibc/blocks.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/units.h"
#include "classify/glibc/block_header.h"

/* Reads in one sample of a recording. Scattered ones cost most, as each needs its page table. */
#define RECHECK_BUDGET 32 /* of known headers, while the totals agree */
#define DOUBT_BUDGET 256  /* of the same, while they do not */
#define PROBE_BUDGET 512
#define FIRST_PROBE_BUDGET 65536

#define END_BYTES MR_GIB
#define LEAP_MIN (64 * MR_KIB)
#define PROBE_WINDOW (16 * MR_MIB) /* of addresses, for one look at the page tables */

struct search;

/* Unclaimed memory. A block that starts in it may run on to `limit`, under the claims of others. */
typedef void visit_gap(struct search *search, struct mr_span gap, uint64_t limit);

struct search {
    struct mr_scene *scene;
    struct mr_glibc_blocks *blocks;
    const struct mr_glibc_totals *totals;
    uint64_t count;   /* of the blocks found */
    uint64_t bytes;   /* likewise */
    uint64_t hugetlb; /* bytes in hugetlb pages, which are in no category and are not searched */
    uint64_t stride;  /* one known block in this many has its header read again */
    bool trusting;    /* so has what follows a known block, if it was none itself */
    uint64_t budget;  /* pages left to try */
    uint64_t reach;   /* addresses whose page tables may still be looked at */
    bool passed_over; /* a stretch was beyond that */
    uint64_t from;    /* the lowest address to try */
    visit_gap *probe;
    size_t next; /* the first known block that is not behind us */
};

static bool may_hold_blocks(const struct mr_mapping *mapping)
{
    return mr_mapping_is_anonymous(mapping) && (mapping->flags & MR_MAP_READ);
}

/* mlock() or madvise() on part of a block splits its mapping, so neighbours count as one. */
static void each_gap(struct search *search, visit_gap *visit)
{
    const struct mr_space *space = search->scene->space;
    const uint64_t mask = space->page_size - 1;

    search->next = 0;
    for (size_t i = 0; i < space->count; i++) {
        struct mr_span rest = {space->items[i].start, space->items[i].end};

        if (!may_hold_blocks(&space->items[i]))
            continue;
        while (i + 1 < space->count && space->items[i + 1].start == rest.end &&
               may_hold_blocks(&space->items[i + 1]))
            rest.end = space->items[++i].end;
        for (struct mr_span gap; mr_scene_next_gap(search->scene, rest, &gap); rest.start = gap.end)
            visit(search, (struct mr_span){(gap.start + mask) & ~mask, gap.end}, rest.end);
    }
}

/* The size of the block at `address`; 0 if there is none; `if_absent` if its page is in swap. */
static uint64_t read_size(const struct search *search, uint64_t address, uint64_t if_absent)
{
    struct mr_glibc_block_header header;
    int result = mr_glibc_read_block_header(search->scene, address, &header);

    if (result < 0)
        return result == -ENODATA ? if_absent : 0;
    search->blocks->size_omits_header |= header.omits_self;
    return header.size;
}

/* Notes the block if it fits. */
static bool take_block(struct search *search, uint64_t address, uint64_t size, uint64_t limit)
{
    if (size == 0 || size > limit - address)
        return false;
    struct mr_span *block = MR_PUSH(&search->blocks->found);
    if (!block)
        return false;
    *block = (struct mr_span){address, address + size};
    search->count++;
    search->bytes += size;
    return true;
}

/* The first known block that ends after `address`, or NULL. Addresses must not go down. */
static const struct mr_span *next_known(struct search *search, uint64_t address)
{
    const struct mr_spans *known = &search->blocks->known;

    while (search->next < known->count && known->items[search->next].end <= address)
        search->next++;
    return search->next < known->count ? &known->items[search->next] : NULL;
}

static uint64_t end_of_found(const struct search *search)
{
    const struct mr_spans *found = &search->blocks->found;

    return found->count > 0 ? found->items[found->count - 1].end : 0;
}

static void follow_gap(struct search *search, struct mr_span gap, uint64_t limit)
{
    uint64_t at = MR_MAX(gap.start, end_of_found(search));

    while (at < gap.end) {
        const struct mr_span *known = next_known(search, at);
        uint64_t size = known && known->start == at ? known->end - at : 0;
        const bool trusted = size > 0 || (search->trusting && at > gap.start);

        if (!trusted || (search->next + search->blocks->samples) % search->stride == 0)
            size = read_size(search, at, size);
        if (take_block(search, at, size, limit))
            at += size;
        else if (!known)
            return;
        else
            at = known->start > at ? known->start : known->end;
    }
}

static void follow(struct search *search, uint64_t budget)
{
    search->blocks->found.count = 0;
    search->count = search->bytes = 0;
    search->stride = search->scene->thorough ? 1 : 1 + search->blocks->known.count / budget;
    each_gap(search, follow_gap);
}

/* From glibc 2.43, each realloc that resizes a block adds 16 bytes to malloc's total for good. */
static uint64_t total_block_bytes(const struct search *search)
{
    const struct mr_glibc_totals *totals = search->totals;

    if (search->blocks->size_omits_header && search->count == totals->blocks)
        return MR_MIN(search->bytes, totals->block_bytes);
    return totals->block_bytes & -search->scene->space->page_size;
}

static uint64_t missing_segment_bytes(const struct search *search)
{
    const struct mr_glibc_segments *segments = &search->blocks->segments;

    return segments->total_bytes - MR_MIN(segments->total_bytes, segments->known_bytes);
}

/* Of blocks and segments, in whole pages. */
static uint64_t missing_bytes(const struct search *search)
{
    const uint64_t total = total_block_bytes(search);
    const uint64_t missing = total - MR_MIN(total, search->bytes) + missing_segment_bytes(search);

    return (missing - MR_MIN(missing, search->hugetlb)) & -search->scene->space->page_size;
}

static bool is_short(const struct search *search)
{
    return !search->totals || missing_bytes(search) > 0;
}

/* Follows headers from `at`, and returns where they end. */
static uint64_t try_page(struct search *search, uint64_t at, uint64_t end, uint64_t limit)
{
    const struct mr_view *view = search->scene->view;
    struct mr_glibc_segments *segments = &search->blocks->segments;
    uint64_t header[2];

    while (at < end && view->read(view->context, at, header, sizeof(header)) >= 0) {
        uint64_t size = mr_glibc_may_start_block(header, search->scene->space->page_size)
                            ? read_size(search, at, 0)
                            : 0;

        if (!take_block(search, at, size, limit))
            size = mr_glibc_segments_try(search->scene, segments, at, header, limit);
        if (size == 0)
            break;
        at += size;
    }
    return at;
}

/*
 * A stranger's size is often a power of two, so what lies above one is tried first. Returns the end
 * of the blocks found that way. What it passes over waits for the next round.
 */
static uint64_t leap(struct search *search, struct mr_span span, uint64_t limit)
{
    uint64_t distance = LEAP_MIN;

    while (span.start + distance < span.end && search->budget > 0 && is_short(search)) {
        const uint64_t at = span.start + distance;
        const uint64_t end = try_page(search, at, span.end, limit);

        search->budget--;
        span.start = end > at ? end : span.start;
        distance = end > at ? LEAP_MIN : 2 * distance;
    }
    return span.start;
}

static void probe_leaps(struct search *search, struct mr_span span, uint64_t limit)
{
    leap(search, span, limit);
}

static void probe_windows(struct search *search, struct mr_span span, uint64_t limit)
{
    const struct mr_view *view = search->scene->view;
    const uint64_t page_size = search->scene->space->page_size;
    struct mr_spans *runs = &search->blocks->runs;
    uint64_t at = MR_MAX(span.start, search->from);

    search->reach -= span.end - span.start;

    /* An empty window is quick to look at, so the next may be wider. */
    for (uint64_t width = PROBE_WINDOW; at < span.end && search->budget > 0 && is_short(search);
         width = runs->count > 0 ? PROBE_WINDOW : 2 * width) {
        const struct mr_span window = {at, at + MR_MIN(width, span.end - at)};

        search->budget--;
        if (view->find_pages(view->context, window, MR_PAGES_RESIDENT, runs) < 0)
            return;
        MR_FOR_EACH(run, runs) {
            for (at = MR_MAX(at, run->start); at < run->end; search->budget--) {
                if (search->budget == 0 || !is_short(search)) {
                    search->from = at;
                    return;
                }
                uint64_t end = try_page(search, at, span.end, limit);
                at = MR_MAX(end, at + page_size);
            }
        }
        search->from = at = MR_MAX(at, window.end);
    }
}

static void probe_pages(struct search *search, struct mr_span span, uint64_t limit)
{
    if (!search->scene->thorough && search->from <= span.start && search->budget > 0)
        search->from = leap(search, span, limit);
    span.start = MR_MAX(span.start, search->from);
    if (span.start >= span.end)
        return;
    if (span.end - span.start <= search->reach) {
        probe_windows(search, span, limit);
        return;
    }

    /* It is a reservation for the most part, and what has merged with one lies at its ends. */
    search->passed_over = true;
    if (search->reach >= 2 * END_BYTES) {
        probe_windows(search, (struct mr_span){span.start, span.start + END_BYTES}, limit);
        probe_windows(search, (struct mr_span){span.end - END_BYTES, span.end}, limit);
    }
}

static void probe_bottom(struct search *search, struct mr_span span, uint64_t limit)
{
    try_page(search, span.start, span.end, limit);
}

/* The kernel maps downwards, so what is missing often lies right above a newer stranger. */
static void probe_top(struct search *search, struct mr_span span, uint64_t limit)
{
    const uint64_t missing = missing_bytes(search);

    if (missing < span.end - span.start)
        try_page(search, span.end - missing, span.end, limit);
}

/* Visits the stretches of the gap that lie between known blocks. */
static void probe_gap(struct search *search, struct mr_span gap, uint64_t limit)
{
    const uint64_t mask = search->scene->space->page_size - 1;

    gap.end = (gap.end + mask) & ~mask;
    while (gap.start < gap.end && is_short(search)) {
        const struct mr_span *known = next_known(search, gap.start);
        const uint64_t room = known ? MR_MIN(limit, known->start) : limit;
        const struct mr_span span = {MR_MAX(gap.start, end_of_found(search)),
                                     MR_MIN(gap.end, room)};

        if (span.start < span.end)
            search->probe(search, span, room);
        gap.start = known ? known->end : gap.end;
    }
}

/* Merges what was found into what is known, from the back. Both are sorted, and disjoint. */
static void keep_found(struct mr_glibc_blocks *blocks)
{
    struct mr_spans *known = &blocks->known;
    struct mr_spans *found = &blocks->found;
    size_t old = known->count;

    if (!MR_RESERVE(known, old + found->count))
        found->count = 0;
    known->count += found->count;
    for (size_t to = known->count; found->count > 0;) {
        if (old > 0 && known->items[old - 1].start > found->items[found->count - 1].start)
            known->items[--to] = known->items[--old];
        else
            known->items[--to] = found->items[--found->count];
    }
}

static void probe(struct search *search, visit_gap *how)
{
    search->probe = how;
    each_gap(search, probe_gap);
    keep_found(search->blocks);
    mr_glibc_segments_claim(search->scene, &search->blocks->segments);
}

static void search_for_missing(struct search *search)
{
    struct mr_glibc_blocks *blocks = search->blocks;

    if (missing_segment_bytes(search) > 0)
        probe(search, probe_bottom);
    if (search->totals)
        probe(search, probe_top);
    if (search->scene->thorough) {
        search->budget = UINT64_MAX;
        probe(search, probe_leaps);
    } else {
        search->budget = blocks->samples == 0 ? FIRST_PROBE_BUDGET : PROBE_BUDGET;
        search->from = blocks->cursor;
    }
    search->reach = mr_scene_walk_limit(search->scene, mr_space_rss(search->scene->space));
    probe(search, probe_pages);
    if (search->passed_over && search->totals) {
        probe(search, probe_top); /* below the blocks that the ends have shown */
        if (is_short(search))
            mr_scene_warn_of_walk_limit(search->scene);
    }
    blocks->cursor = search->budget == 0 ? search->from : 0;
}

/* A recording needs no range for each block. */
static void claim_known(struct mr_scene *scene, const struct mr_spans *known)
{
    for (size_t i = 0; i < known->count; i++) {
        struct mr_span span = known->items[i];

        while (!scene->thorough && i + 1 < known->count && known->items[i + 1].start == span.end)
            span.end = known->items[++i].end;
        mr_scene_claim(scene, span, MR_MALLOC_LARGE, MR_EVIDENCE_HEADER, NULL);
    }
}

static uint64_t unclaimed_bytes(const struct mr_scene *scene, const struct mr_mapping *mapping)
{
    struct mr_span rest = mr_mapping_span(mapping);
    uint64_t bytes = 0;

    for (struct mr_span gap; mr_scene_next_gap(scene, rest, &gap); rest.start = gap.end)
        bytes += gap.end - gap.start;
    return bytes;
}

static uint64_t unclaimed_hugetlb_bytes(const struct mr_scene *scene)
{
    uint64_t bytes = 0;

    MR_FOR_EACH(mapping, scene->space) {
        if (!(mapping->flags & MR_MAP_SHARED) && strcmp(mapping->name, "/anon_hugepage") == 0)
            bytes += unclaimed_bytes(scene, mapping);
    }
    return bytes;
}

/* The blocks are not explained by swap, by hugetlb pages, or by the claims of a runtime or rule. */
static bool should_have_found_blocks(const struct search *search)
{
    uint64_t room = 0;

    if (!search->totals || total_block_bytes(search) <= search->hugetlb)
        return false;
    MR_FOR_EACH(mapping, search->scene->space) {
        if (!may_hold_blocks(mapping) || mapping->rss + mapping->swap == 0)
            continue;
        const uint64_t bytes = unclaimed_bytes(search->scene, mapping);

        if (bytes > 0 && mapping->swap > 0)
            return false;
        room += bytes;
    }
    return room >= total_block_bytes(search) - search->hugetlb;
}

bool mr_glibc_claim_blocks(struct mr_scene *scene, struct mr_glibc_blocks *blocks,
                           struct mr_glibc_totals *totals)
{
    struct search search = {.scene = scene, .blocks = blocks, .totals = totals};

    if (totals && totals->hugetlb_page != 0)
        search.hugetlb = unclaimed_hugetlb_bytes(scene);
    if (totals && totals->blocks == 0 && !is_short(&search)) {
        blocks->known.count = 0;
        return true;
    }
    /* A new block shows in the totals, and the second pass then looks for it. */
    search.trusting = totals != NULL;
    follow(&search, RECHECK_BUDGET);
    search.trusting = false;
    if (search.stride > 1 &&
        (!totals || search.bytes != (totals->block_bytes & -scene->space->page_size)))
        follow(&search, DOUBT_BUDGET);
    blocks->known.count = 0;
    keep_found(blocks);

    if (is_short(&search))
        search_for_missing(&search);
    blocks->samples++;
    claim_known(scene, &blocks->known);
    if (totals)
        totals->block_bytes = total_block_bytes(&search);
    blocks->found_any |= blocks->known.count > 0;
    return blocks->found_any || !should_have_found_blocks(&search);
}

void mr_glibc_blocks_free(struct mr_glibc_blocks *blocks)
{
    mr_spans_free(&blocks->known);
    mr_spans_free(&blocks->found);
    mr_spans_free(&blocks->runs);
    mr_spans_free(&blocks->segments.known);
}
