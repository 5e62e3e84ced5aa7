/*
 * Finds the chunks that malloc has mapped one by one. No list has them, but each starts on a page,
 * with a header. The kernel merges them with each other and with any other anonymous memory, and
 * trying every page of 2 GiB takes 15 times as long as reading smaps. So headers are followed, each
 * to the next, from the start of every unclaimed range and from the chunks of the last sample.
 * Other pages are tried only while malloc's totals say that a chunk, or a segment of the main
 * arena, is missing.
 */
#include "classify/glibc/glibc.h"

/* Reads in one sample of a recording. Scattered ones cost most, as each needs its page table. */
#define RECHECKS_MAX 32           /* of known headers, while the totals agree */
#define RECHECKS_MAX_IN_DOUBT 256 /* the same, while they do not */
#define TRIES_MAX 512             /* of other pages */
#define TRIES_MAX_AT_FIRST 65536

#define ALIGNMENT_MAX 4096 /* looking for a second header further in would cost more reads */
#define POWER_OF_TWO_MIN (64 * MR_KIB)
#define WINDOW_BYTES (16 * MR_MIB) /* of addresses, for one look at the page tables */
#define RESERVATION_END_BYTES MR_GIB

struct search {
    struct mr_classify_ctx *ctx;
    struct mr_glibc *glibc;
    struct mr_spans *known;
    size_t next_known;     /* the first known chunk that ends after the current address */
    struct mr_spans found; /* by this step of the search; by address */
    uint64_t count, bytes; /* of all chunks found in this sample */
    uint64_t hugetlb;      /* bytes in hugetlb pages, which have no category and are not searched */

    /* For following headers. */
    uint64_t stride; /* one known chunk in this many has its header read again */
    bool trust_ends; /* the same goes for what follows a known chunk and was no chunk itself */

    /* For trying other pages. A chunk that starts in `span` may run on to `limit`. */
    void (*strategy)(struct search *search, struct mr_span span, uint64_t limit);
    uint64_t tries_left;
    uint64_t pagemap_left; /* bytes of addresses whose page tables may still be looked at */
    bool skipped_some;     /* a range was larger than that */
    uint64_t from;         /* the lowest address to try */
};

struct header {
    uint64_t size;   /* of the chunk's whole mapping */
    bool omits_self; /* it has the format of glibc 2.43 */
};

/*
 * A header is two words: its offset in the mapping, and the size of the rest with IS_MMAPPED set.
 * From glibc 2.43 that size leaves out the two words.
 */
static bool parse_header(const uint64_t words[2], uint64_t offset, uint64_t page_size,
                         struct header *header)
{
    const uint64_t size = offset + words[1] - MR_GLIBC_IS_MMAPPED;
    const bool omits_self = (size + MR_GLIBC_CHUNK_HEADER) % page_size == 0;

    if (words[0] != offset || (!omits_self && size % page_size != 0))
        return false;
    *header = (struct header){omits_self ? size + MR_GLIBC_CHUNK_HEADER : size, omits_self};
    return true;
}

/* Returns the size of the chunk at `address`, 0 for none, or `if_swapped` if it is in swap. */
static uint64_t read_size(const struct search *search, uint64_t address, uint64_t if_swapped)
{
    const uint64_t page_size = search->ctx->space->page_size;
    uint64_t words[ALIGNMENT_MAX / sizeof(uint64_t)];
    struct header header;
    int result = mr_read_resident(search->ctx, address, words, sizeof(words));

    if (result < 0 || !parse_header(words, 0, page_size, &header))
        return result == -ENODATA ? if_swapped : 0;

    /* memalign puts a second header below the aligned address, and realloc updates only that. */
    for (size_t alignment = 32; alignment <= ALIGNMENT_MAX; alignment *= 2) {
        const size_t offset = alignment - MR_GLIBC_CHUNK_HEADER;

        if (parse_header(words + offset / sizeof(*words), offset, page_size, &header))
            break;
    }
    search->glibc->mmapped.size_omits_header |= header.omits_self;
    return header.size;
}

/* Returns false unless there is a chunk of that size, and it ends by `limit`. */
static bool add_chunk(struct search *search, uint64_t address, uint64_t size, uint64_t limit)
{
    struct mr_span *chunk = size > 0 && size <= limit - address ? MR_PUSH(&search->found) : NULL;

    if (!chunk)
        return false;
    *chunk = (struct mr_span){address, address + size};
    search->count++;
    search->bytes += size;
    return true;
}

/* Returns the first known chunk that ends after `address`, or NULL. Addresses must not go down. */
static const struct mr_span *next_known(struct search *search, uint64_t address)
{
    const struct mr_spans *known = search->known;

    while (search->next_known < known->count && known->items[search->next_known].end <= address)
        search->next_known++;
    return search->next_known < known->count ? &known->items[search->next_known] : NULL;
}

static uint64_t end_of_found(const struct search *search)
{
    return search->found.count > 0 ? search->found.items[search->found.count - 1].end : 0;
}

/* Merges the found chunks into the known ones, from the back. Both are sorted, and disjoint. */
static void keep_found(struct search *search)
{
    struct mr_spans *known = search->known, *found = &search->found;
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

static bool may_hold_chunks(const struct mr_mapping *mapping)
{
    return mr_mapping_is_anonymous(mapping) && (mapping->flags & MR_MAP_READ);
}

/*
 * Visits the unclaimed ranges. A chunk that starts in one may run on under the claims of others. It
 * may also run into the next mapping, since mlock() or madvise() on a part of it splits its
 * mapping.
 */
static void visit_gaps(struct search *search,
                       void (*visit)(struct search *search, struct mr_span gap, uint64_t limit))
{
    const struct mr_space *space = search->ctx->space;

    search->next_known = 0;
    for (struct mr_span run = {0}; mr_space_next_run(space, &run, 0, may_hold_chunks);) {
        for (struct mr_span rest = run, gap; mr_next_unclaimed(search->ctx, &rest, &gap);) {
            gap.start = mr_round_up(gap.start, space->page_size);
            visit(search, gap, run.end);
        }
    }
}

static void follow_headers_in(struct search *search, struct mr_span gap, uint64_t limit)
{
    uint64_t at = MR_MAX(gap.start, end_of_found(search));

    while (at < gap.end) {
        const struct mr_span *known = next_known(search, at);
        uint64_t size = known && known->start == at ? known->end - at : 0;
        const bool trusted = size > 0 || (search->trust_ends && at > gap.start);

        if (!trusted || (search->next_known + search->glibc->mmapped.samples) % search->stride == 0)
            size = read_size(search, at, size);
        if (add_chunk(search, at, size, limit))
            at += size;
        else if (!known)
            return;
        else
            at = known->start > at ? known->start : known->end;
    }
}

static void follow_headers(struct search *search, uint64_t rechecks_max, bool trust_ends)
{
    search->found.count = 0;
    search->count = search->bytes = 0;
    search->stride = search->ctx->thorough ? 1 : 1 + search->known->count / rechecks_max;
    search->trust_ends = trust_ends;
    visit_gaps(search, follow_headers_in);
}

/* From glibc 2.43, each realloc that resizes a chunk adds 16 bytes to mmapped_mem for good. */
static uint64_t expected_bytes(const struct search *search)
{
    const struct mr_glibc_params *params = &search->glibc->params;

    if (search->glibc->mmapped.size_omits_header && search->count == params->n_mmaps)
        return MR_MIN(search->bytes, params->mmapped_mem);
    return params->mmapped_mem & -search->ctx->space->page_size;
}

static uint64_t missing_segment_bytes(const struct mr_glibc *glibc)
{
    const uint64_t total = glibc->segments.total_bytes;

    return total - MR_MIN(total, glibc->segments.known_bytes);
}

/* Returns the bytes of chunks and segments that have not been found, in whole pages. */
static uint64_t missing_bytes(const struct search *search)
{
    const uint64_t expected = expected_bytes(search);
    const uint64_t missing =
        expected - MR_MIN(expected, search->bytes) + missing_segment_bytes(search->glibc);

    return (missing - MR_MIN(missing, search->hugetlb)) & -search->ctx->space->page_size;
}

static bool some_may_be_missing(const struct search *search)
{
    return !search->glibc->has_params || missing_bytes(search) > 0;
}

static bool may_try_more(const struct search *search)
{
    return search->tries_left > 0 && some_may_be_missing(search);
}

/* Follows chunks and segments from the page `at`, and returns where they end. */
static uint64_t try_page(struct search *search, uint64_t at, uint64_t end, uint64_t limit)
{
    struct mr_classify_ctx *ctx = search->ctx;
    struct header header;
    uint64_t words[2];

    while (at < end && mr_read_resident(ctx, at, words, sizeof(words)) >= 0) {
        uint64_t size =
            parse_header(words, 0, ctx->space->page_size, &header) ? read_size(search, at, 0) : 0;

        if (!add_chunk(search, at, size, limit))
            size = mr_glibc_try_segment(ctx, search->glibc, (struct mr_span){at, limit}, words);
        if (size == 0)
            break;
        at += size;
    }
    return at;
}

static void try_bottom(struct search *search, struct mr_span span, uint64_t limit)
{
    try_page(search, span.start, span.end, limit);
}

/* The kernel maps downwards, so what is missing often lies right above a newer, foreign mapping. */
static void try_top(struct search *search, struct mr_span span, uint64_t limit)
{
    const uint64_t missing = missing_bytes(search);

    if (missing < mr_span_bytes(span))
        try_page(search, span.end - missing, span.end, limit);
}

/* The size of a foreign mapping is often a power of two, so what lies above one is worth a try. */
static void try_powers_of_two(struct search *search, struct mr_span span, uint64_t limit)
{
    for (uint64_t distance = POWER_OF_TWO_MIN;
         span.start + distance < span.end && may_try_more(search); search->tries_left--) {
        const uint64_t at = span.start + distance;
        const uint64_t end = try_page(search, at, span.end, limit);

        span.start = end > at ? end : span.start;
        distance = end > at ? POWER_OF_TWO_MIN : 2 * distance;
    }
    /* A recording goes on above what was found. The pages between wait for its next round. */
    if (!search->ctx->exhaustive)
        search->from = span.start;
}

static void try_resident_pages(struct search *search, struct mr_span span, uint64_t limit)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};
    uint64_t at = MR_MAX(span.start, search->from);

    search->pagemap_left -= mr_span_bytes(span);

    /* An empty window is quick to look at, so the next may be wider. */
    for (uint64_t width = WINDOW_BYTES; at < span.end && may_try_more(search);
         width = runs.count > 0 ? WINDOW_BYTES : 2 * width) {
        const struct mr_span window = {at, at + MR_MIN(width, span.end - at)};

        search->tries_left--;
        if (!mr_find_readable_pages(search->ctx, window, &runs))
            return;
        MR_FOR_EACH(run, &runs) {
            for (at = MR_MAX(at, run->start); at < run->end; search->tries_left--) {
                if (!may_try_more(search)) {
                    search->from = at;
                    return;
                }
                const uint64_t end = try_page(search, at, span.end, limit);
                at = MR_MAX(end, at + search->ctx->space->page_size);
            }
        }
        search->from = at = MR_MAX(at, window.end);
    }
}

static void try_every_page(struct search *search, struct mr_span span, uint64_t limit)
{
    if (!search->ctx->exhaustive && search->from <= span.start && search->tries_left > 0)
        try_powers_of_two(search, span, limit);
    span.start = MR_MAX(span.start, search->from);
    if (span.start >= span.end)
        return;
    if (mr_span_bytes(span) <= search->pagemap_left) {
        try_resident_pages(search, span, limit);
        return;
    }

    /* Such a large range is mostly a reservation, and what has merged with one lies at its ends. */
    const struct mr_span low = {span.start, span.start + RESERVATION_END_BYTES};
    const struct mr_span high = {span.end - RESERVATION_END_BYTES, span.end};

    search->skipped_some = true;
    if (search->pagemap_left >= 2 * RESERVATION_END_BYTES) {
        try_resident_pages(search, low, limit);
        try_resident_pages(search, high, limit);
    }
}

static void try_between_known(struct search *search, struct mr_span gap, uint64_t limit)
{
    gap.end = mr_round_up(gap.end, search->ctx->space->page_size);
    while (gap.start < gap.end && some_may_be_missing(search)) {
        const struct mr_span *known = next_known(search, gap.start);
        const uint64_t room = known ? MR_MIN(limit, known->start) : limit;
        const struct mr_span span = {MR_MAX(gap.start, end_of_found(search)),
                                     MR_MIN(gap.end, room)};

        if (span.start < span.end)
            search->strategy(search, span, room);
        gap.start = known ? known->end : gap.end;
    }
}

static void run_strategy(struct search *search,
                         void (*strategy)(struct search *, struct mr_span, uint64_t))
{
    search->strategy = strategy;
    visit_gaps(search, try_between_known);
    keep_found(search);
    mr_glibc_claim_segments(search->ctx, search->glibc);
}

/* The cheapest strategies go first. Each stops once the totals agree. */
static void search_for_missing(struct search *search)
{
    struct mr_classify_ctx *ctx = search->ctx;
    struct mr_glibc *glibc = search->glibc;

    if (missing_segment_bytes(glibc) > 0)
        run_strategy(search, try_bottom);
    if (glibc->has_params)
        run_strategy(search, try_top);
    if (ctx->exhaustive) {
        search->tries_left = MR_NO_LIMIT;
        run_strategy(search, try_powers_of_two);
    } else {
        search->tries_left = glibc->mmapped.samples == 0 ? TRIES_MAX_AT_FIRST : TRIES_MAX;
        search->from = glibc->mmapped.cursor;
    }
    search->pagemap_left = mr_pagemap_limit(ctx, mr_space_rss(ctx->space));
    run_strategy(search, try_every_page);
    if (search->skipped_some && glibc->has_params) {
        run_strategy(search, try_top); /* now below the chunks that a reservation's ends had */
        if (some_may_be_missing(search))
            mr_warn_of_pagemap_limit(ctx);
    }
    glibc->mmapped.cursor = search->tries_left == 0 ? search->from : 0;
}

/* A recording needs no range for each chunk, so neighbours share a claim there. */
static void claim_known(struct mr_classify_ctx *ctx, const struct mr_spans *known)
{
    for (size_t i = 0; i < known->count; i++) {
        struct mr_span span = known->items[i];

        while (!ctx->thorough && i + 1 < known->count && known->items[i + 1].start == span.end)
            span.end = known->items[++i].end;
        mr_claim(ctx, span, MR_MALLOC_LARGE, MR_EVIDENCE_HEADER, NULL);
    }
}

static uint64_t unclaimed_hugetlb_bytes(const struct mr_classify_ctx *ctx)
{
    uint64_t bytes = 0;

    MR_FOR_EACH(mapping, ctx->space) {
        if (!(mapping->flags & MR_MAP_SHARED) && strcmp(mapping->name, "/anon_hugepage") == 0)
            bytes += mr_unclaimed_bytes(ctx, mr_mapping_span(mapping));
    }
    return bytes;
}

/* Returns false if swap, hugetlb pages or earlier claims may be hiding the chunks. */
static bool should_have_found_chunks(const struct search *search)
{
    uint64_t room = 0;

    if (!search->glibc->has_params || expected_bytes(search) <= search->hugetlb)
        return false;
    MR_FOR_EACH(mapping, search->ctx->space) {
        if (!may_hold_chunks(mapping) || mapping->rss + mapping->swap == 0)
            continue;
        const uint64_t bytes = mr_unclaimed_bytes(search->ctx, mr_mapping_span(mapping));

        if (bytes > 0 && mapping->swap > 0)
            return false;
        room += bytes;
    }
    return room >= expected_bytes(search) - search->hugetlb;
}

static uint64_t room_for_chunks(const struct mr_space *space)
{
    uint64_t bytes = 0;

    MR_FOR_EACH(mapping, space)
        bytes += may_hold_chunks(mapping) ? mr_mapping_bytes(mapping) : 0;
    return bytes;
}

bool mr_glibc_claim_mmapped(struct mr_classify_ctx *ctx, struct mr_glibc *glibc)
{
    struct mr_glibc_params *params = &glibc->params;
    struct search search = {.ctx = ctx, .glibc = glibc, .known = &glibc->mmapped.known};
    const uint64_t room = room_for_chunks(ctx->space);

    if (params->hp_pagesize != 0)
        search.hugetlb = unclaimed_hugetlb_bytes(ctx);
    if (params->n_mmaps == 0 && !some_may_be_missing(&search)) {
        search.known->count = 0;
        glibc->mmapped.complete_at = room;
        return true;
    }
    /* A new chunk shows in the totals, and the second pass then looks for it. */
    follow_headers(&search, RECHECKS_MAX, glibc->has_params);
    if (search.stride > 1 &&
        (!glibc->has_params || search.bytes != (params->mmapped_mem & -ctx->space->page_size)))
        follow_headers(&search, RECHECKS_MAX_IN_DOUBT, false);
    search.known->count = 0;
    keep_found(&search);

    /* With the totals paged out, a search would mark cold pages as accessed in every sample. */
    const bool is_as_before = !glibc->has_params && room == glibc->mmapped.complete_at;

    if (some_may_be_missing(&search) && (!is_as_before || ctx->thorough))
        search_for_missing(&search);
    if (glibc->has_params)
        glibc->mmapped.complete_at = some_may_be_missing(&search) ? 0 : room;
    mr_spans_free(&search.found);
    claim_known(ctx, search.known);
    params->mmapped_mem = expected_bytes(&search);
    glibc->mmapped.samples++;
    glibc->mmapped.found_any |= search.known->count > 0;
    return glibc->mmapped.found_any || !should_have_found_chunks(&search);
}
