/*
 * jemalloc 5. Its extents have no header. Only its radix tree, the rtree, knows them, and that also
 * lists the free and the retained ones. Its metadata is in base blocks, which do have a header.
 */
#include "classify/allocators/jemalloc.h"

#define BLOCK_ALIGNMENT (2 * MR_MIB)

/* Its page size is fixed at build time. On arm64 it is often the largest that a kernel has. */
#ifdef __aarch64__
#define BUILT_PAGE_SHIFT_MAX 16U
#else
#define BUILT_PAGE_SHIFT_MAX 12U
#endif

static const struct mr_claim_kind extents = {MR_MALLOC_ARENAS, MR_EVIDENCE_RUNTIME,
                                             "jemalloc extents"};
static const struct mr_claim_kind metadata = {MR_MALLOC_ARENAS, MR_EVIDENCE_HEADER,
                                              "jemalloc metadata"};

struct base_block {
    uint64_t size, next;
    struct mr_jemalloc_extent unused; /* what is left of the block */
};

static bool describe(struct mr_alloc_scan *scan, const struct mr_radix *radix, uint64_t entry,
                     struct mr_span *span)
{
    const uint64_t mask = (UINT64_C(1) << radix->page_shift) - 1;
    struct mr_jemalloc_extent extent;

    if (!mr_alloc_is_anonymous(scan, entry & MR_JEMALLOC_POINTER_MASK, sizeof(extent)) ||
        !mr_alloc_read(scan, entry & MR_JEMALLOC_POINTER_MASK, &extent, sizeof(extent)))
        return false;
    span->start = extent.address & ~mask;
    span->end = span->start + (extent.size & ~mask);
    return true;
}

static bool recognise(struct mr_alloc_scan *scan, const struct mr_alloc_word *word,
                      struct mr_alloc_anchor *anchor)
{
    struct mr_radix radix = {(unsigned)__builtin_ctzll(scan->ctx->space->page_size), describe};
    const unsigned largest = MR_MAX(radix.page_shift, BUILT_PAGE_SHIFT_MAX);

    for (; word->value % 64 == 0 && radix.page_shift <= largest; radix.page_shift += 2) {
        if (mr_radix_recognise(scan, &radix, word, anchor)) {
            anchor->detail = radix.page_shift;
            return true;
        }
    }
    return false;
}

/* Pages that are known to be jemalloc's, and the descriptor of the last one. */
struct run {
    struct mr_span span;
    uint64_t descriptor, mapping_end;
    uint64_t page_size; /* jemalloc's */
};

static void end_run(struct mr_alloc_scan *scan, const struct run *run)
{
    mr_alloc_add(scan, run->span.start, run->span.end - run->span.start, &extents);
}

/* Both ends of an extent point to one descriptor, so none needs to be read. */
static void visit_page(struct mr_alloc_scan *scan, uint64_t page, uint64_t entry, void *context)
{
    struct run *run = context;

    /* The tree may have grown since the mappings were listed. */
    if (page >= run->mapping_end) {
        const struct mr_mapping *mapping = mr_space_find(scan->ctx->space, page);

        if (!mapping)
            return;
        run->mapping_end = mapping->end;
    }
    if (page != run->span.end && (entry & MR_JEMALLOC_POINTER_MASK) != run->descriptor) {
        end_run(scan, run);
        run->span.start = page;
    }
    run->span.end = page + run->page_size;
    run->descriptor = entry & MR_JEMALLOC_POINTER_MASK;
}

static uint64_t try_block(struct mr_alloc_scan *scan, uint64_t address, const void *context)
{
    struct base_block block;

    (void)context;
    if (!mr_alloc_read(scan, address, &block, sizeof(block)) || block.size % BLOCK_ALIGNMENT != 0 ||
        block.next % BLOCK_ALIGNMENT != 0 || block.unused.address <= address ||
        block.unused.size >= block.size ||
        block.unused.address + block.unused.size != address + block.size)
        return 0;
    return mr_alloc_add(scan, address, block.size, &metadata) ? block.size : 0;
}

static bool walk(struct mr_alloc_scan *scan, const struct mr_alloc_anchor *anchor)
{
    const struct mr_radix radix = {(unsigned)anchor->detail, describe};
    struct run run = {.descriptor = UINT64_MAX, .page_size = UINT64_C(1) << radix.page_shift};

    mr_radix_walk(scan, &radix, anchor->address, (struct mr_span){0, UINT64_MAX}, visit_page, &run);
    end_run(scan, &run);
    mr_alloc_claim(scan->ctx, &scan->ranges);
    mr_alloc_try_aligned(scan, BLOCK_ALIGNMENT, try_block, NULL);
    return run.span.end != 0;
}

const struct mr_allocator mr_jemalloc_allocator = {
    .name = "jemalloc",
    .library = "libjemalloc",
    .keeps_addresses = true,
    .recognise = recognise,
    .walk = walk,
    .measure = mr_jemalloc_measure,
};
