/*
 * The tcmalloc of gperftools. It grows the break, and maps memory only when it cannot or was told
 * not to. Its page map keeps stale entries inside a span, so each descriptor has to be read.
 */
#include "classify/allocators/allocators.h"

#define PAGE_SHIFT 13
#define BREAK_SEARCH_BYTES (64 * MR_MIB) /* a block of metadata has 8 MiB */

static const struct mr_claim_kind on_break = {MR_MALLOC_ARENAS, MR_EVIDENCE_NAME, "tcmalloc heap"};
static const struct mr_claim_kind spans = {MR_MALLOC_ARENAS, MR_EVIDENCE_RUNTIME, "tcmalloc spans"};
static const struct mr_claim_kind metadata = {MR_MALLOC_ARENAS, MR_EVIDENCE_RUNTIME,
                                              "tcmalloc metadata"};

/* The head of a Span, in pages. */
struct descriptor {
    uint64_t start, length;
};

static bool describe(struct mr_alloc_scan *scan, const struct mr_radix *table, uint64_t entry,
                     struct mr_span *span)
{
    struct descriptor found;

    if (!mr_alloc_is_anonymous(scan, entry, sizeof(found)) ||
        !mr_alloc_read(scan, entry, &found, sizeof(found)) ||
        (found.start | found.length) > UINT64_MAX >> (table->page_shift + 1))
        return false;
    *span = (struct mr_span){found.start << table->page_shift, (found.start + found.length)
                                                                   << table->page_shift};
    return true;
}

static const struct mr_radix radix = {PAGE_SHIFT, describe};

static bool recognise(struct mr_alloc_scan *scan, const struct mr_alloc_word *word,
                      struct mr_alloc_anchor *anchor)
{
    return mr_radix_recognise(scan, &radix, word, anchor);
}

static void visit_page(struct mr_alloc_scan *scan, uint64_t page, uint64_t entry, void *context)
{
    const uint64_t page_size = scan->ctx->space->page_size;
    uint64_t *covered = context;
    struct mr_span span;

    if (page < *covered || !describe(scan, &radix, entry, &span) || page < span.start ||
        page >= span.end || !mr_alloc_add(scan, span.start, span.end - span.start, &spans))
        return;
    *covered = span.end;
    mr_alloc_add(scan, entry - entry % page_size, page_size, &metadata);
}

static bool add_leaf(struct mr_alloc_scan *scan, const struct mr_alloc_word *word, void *context)
{
    (void)context;
    mr_alloc_add(scan, word->value, mr_radix_leaf_bytes(&radix), &metadata);
    return false;
}

static void set_found(struct mr_alloc_scan *scan, uint64_t page, uint64_t entry, void *found)
{
    (void)scan, (void)page, (void)entry;
    *(bool *)found = true;
}

/* Returns all of [heap] if a span lies near its start, which saves reading the rest of it. */
static struct mr_span find_break(struct mr_alloc_scan *scan, uint64_t root)
{
    struct mr_span heap = {0};
    bool found = false;

    MR_FOR_EACH(mapping, scan->ctx->space) {
        if (mr_mapping_is_brk(mapping))
            heap = (struct mr_span){heap.end != 0 ? heap.start : mapping->start, mapping->end};
    }
    const struct mr_span bottom = {heap.start, MR_MIN(heap.end, heap.start + BREAK_SEARCH_BYTES)};
    mr_radix_walk(scan, &radix, root, bottom, set_found, &found);
    return found ? heap : (struct mr_span){0};
}

static bool walk(struct mr_alloc_scan *scan, const struct mr_alloc_anchor *anchor)
{
    const uint64_t root = anchor->address;
    const struct mr_span heap = find_break(scan, root);
    uint64_t covered = 0;

    mr_alloc_add(scan, heap.start, heap.end - heap.start, &on_break);
    mr_alloc_claim(scan->ctx, &scan->ranges);
    mr_radix_walk(scan, &radix, root, (struct mr_span){0, heap.start}, visit_page, &covered);
    mr_radix_walk(scan, &radix, root, (struct mr_span){heap.end, UINT64_MAX}, visit_page, &covered);
    mr_alloc_scan_words(scan, (struct mr_span){root, root + mr_radix_root_bytes(&radix)}, add_leaf,
                        NULL);
    return heap.end != 0 || covered != 0;
}

const struct mr_allocator mr_tcmalloc_allocator = {
    .name = "tcmalloc",
    .library = "libtcmalloc",
    .keeps_addresses = true,
    .recognise = recognise,
    .walk = walk,
};
