/*
 * Counts jemalloc's bytes in use, free and dirty, from the descriptor of every extent. An active
 * extent is one large block, or a slab of small ones with a count of the free. Where those fields
 * lie depends on the version, and the size classes on the build. So each format is tried, and the
 * one by which the extents have the sizes of their classes is right.
 */
#include "classify/allocators/jemalloc.h"

#define SLAB_BIT (UINT64_C(1) << 12)
#define CLASS_BITS 8
#define CLASSES_A_DOUBLING 4
#define CLASS_MAX 180    /* no larger one fits in the address space */
#define SMALLEST_SHIFT 3 /* blocks of 8 bytes */

/* Extents change while they are read, so one in this many may disagree with its class. */
#define DISAGREEMENT 50

enum state {
    ACTIVE,
    DIRTY, /* free and resident, until it decays */
    MUZZY, /* free, and given up by MADV_FREE */
};

static const struct format {
    unsigned state_shift, state_bits; /* the size class and the count of free blocks follow */
    uint64_t quantum;                 /* the step between the smallest classes */
} formats[] = {
    {17, 3, 16}, /* 5.3 */
    {17, 3, 8},  /* as Redis builds it */
    {16, 2, 16}, /* 5.1 and 5.2 */
    {16, 2, 8},
};

struct count {
    uint64_t in_use, free, dirty;
    uint64_t free_extents, agreeing; /* the second counts the active extents that fit their class */
};

static uint64_t class_bytes(uint64_t index, uint64_t quantum)
{
    const uint64_t smallest = UINT64_C(1) << SMALLEST_SHIFT;

    if (quantum > smallest && index-- == 0)
        return smallest;
    if (index < CLASSES_A_DOUBLING)
        return (index + 1) * quantum;
    return (CLASSES_A_DOUBLING + 1 + index % CLASSES_A_DOUBLING) * quantum
           << (index / CLASSES_A_DOUBLING - 1);
}

static uint64_t take_bits(uint64_t *bits, unsigned count)
{
    const uint64_t value = *bits & ((UINT64_C(1) << count) - 1);

    *bits >>= count;
    return value;
}

static void count_extent(struct count *count, const struct format *format,
                         const struct mr_jemalloc_extent *extent, unsigned page_shift)
{
    const uint64_t page_size = UINT64_C(1) << page_shift, size = extent->size & -page_size;
    uint64_t bits = extent->bits >> format->state_shift;
    const uint64_t state = take_bits(&bits, format->state_bits);
    const uint64_t index = take_bits(&bits, CLASS_BITS);
    const uint64_t free_blocks = take_bits(&bits, page_shift - SMALLEST_SHIFT + 1);
    const uint64_t block = class_bytes(MR_MIN(index, CLASS_MAX), format->quantum);

    if (state != ACTIVE) {
        count->free_extents++;
        count->free += state == DIRTY || state == MUZZY ? size : 0;
        count->dirty += state == DIRTY ? size : 0;
    } else if (!(extent->bits & SLAB_BIT)) {
        /* A large block may have one more page, within which its start is random. */
        if (size == block || size == block + page_size) {
            count->agreeing++;
            count->in_use += block;
        }
    } else if (size % block == 0 && free_blocks * block <= size) {
        /* A slab has the fewest pages that its blocks fill, unless an option says otherwise. */
        count->agreeing++;
        count->in_use += size - free_blocks * block;
        count->free += free_blocks * block;
    }
}

struct descriptors {
    uint64_t *items;
    size_t count, capacity;
    bool failed;
};

/* All entries of an extent are next to each other. */
static void add_descriptor(struct mr_alloc_scan *scan, uint64_t page, uint64_t entry, void *context)
{
    struct descriptors *all = context;
    const uint64_t address = entry & MR_JEMALLOC_POINTER_MASK;

    (void)scan;
    (void)page;
    if (address == 0 || (all->count > 0 && all->items[all->count - 1] == address))
        return;
    if (MR_RESERVE(all, all->count + 1))
        all->items[all->count++] = address;
    else
        all->failed = true;
}

static int compare_addresses(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

/* Returns why there are no figures, or NULL. */
static const char *count_all(struct mr_alloc_scan *scan, const struct mr_alloc_anchor *anchor,
                             struct count *best)
{
    const struct mr_radix radix = {.page_shift = (unsigned)anchor->detail};
    struct count counts[MR_COUNT_OF(formats)] = {0};
    struct mr_alloc_window window = {0};
    struct descriptors all = {0};

    mr_radix_walk(scan, &radix, anchor->address, (struct mr_span){0, UINT64_MAX}, add_descriptor,
                  &all);
    if (all.count > 1)
        qsort(all.items, all.count, sizeof(*all.items), compare_addresses);
    MR_FOR_EACH(address, &all) {
        struct mr_jemalloc_extent extent;

        if ((address > all.items && address[-1] == *address) ||
            !mr_alloc_read_record(scan, &window, *address, &extent, sizeof(extent)))
            continue;
        for (size_t i = 0; i < MR_COUNT_OF(formats); i++)
            count_extent(&counts[i], &formats[i], &extent, radix.page_shift);
    }
    free(all.items);

    *best = counts[0];
    for (size_t i = 1; i < MR_COUNT_OF(formats); i++)
        if (counts[i].agreeing > best->agreeing)
            *best = counts[i];
    if (scan->met_swap)
        return "some of its tables are in swap, and were left there";
    if (all.failed || !mr_may_read(scan->ctx))
        return "it has too many extents to visit";
    if (best->in_use == 0 ||
        best->agreeing + best->free_extents < all.count - all.count / DISAGREEMENT)
        return "its extents kept changing, or are of a version that is not known";
    return NULL;
}

void mr_jemalloc_measure(struct mr_alloc_scan *scan, const struct mr_alloc_anchor *anchor,
                         struct mr_alloc_detail *detail)
{
    struct mr_classify_ctx *ctx = scan->ctx;
    struct mr_malloc_summary *summary = &ctx->layout->malloc;

    if (mr_long_walk_begin(ctx, &detail->walk)) {
        struct count count;
        const char *failure = count_all(scan, anchor, &count);

        mr_long_walk_end(ctx, &detail->walk);
        if (!failure)
            *summary = (struct mr_malloc_summary){.in_use = count.in_use,
                                                  .free = count.free,
                                                  .trimmable = count.dirty,
                                                  .complete = true};
        else if (ctx->thorough)
            mr_classify_warn(
                ctx, "malloc_incomplete",
                "jemalloc's bytes in use and free were not counted in process %d, as %s",
                ctx->target->pid, failure);
    }
    mr_report_counter(ctx, "malloc_in_use", MR_MALLOC_ARENAS, summary->in_use);
    mr_report_counter(ctx, "malloc_free", MR_MALLOC_ARENAS, summary->free);
    mr_report_counter(ctx, MR_DIRTY_COUNTER, MR_MALLOC_ARENAS, summary->trimmable);
}
