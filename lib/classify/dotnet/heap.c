/*
 * The heap of .NET 8 and later, which is one reservation that is divided into regions. The
 * collector's tables are in another. That starts with card_table_info, which has the bounds of
 * both, and the anchor is the variable `bookkeeping_start`, which points to it.
 */
#include "classify/allocators/allocators.h"

#define REGION_MIN MR_MIB

static const struct mr_claim_kind heap = {MR_HEAP, MR_EVIDENCE_RUNTIME, ".NET heap"};
static const struct mr_claim_kind tables = {MR_GC_DATA, MR_EVIDENCE_RUNTIME, ".NET heap tables"};

struct card_table_info {
    uint32_t references, padding;
    uint64_t size, next;
    uint64_t lowest, highest; /* the heap's bounds */
    uint64_t bricks;          /* the table that follows the cards */
};

static bool read_info(struct mr_alloc_scan *scan, uint64_t address, struct card_table_info *info)
{
    return address % scan->ctx->space->page_size == 0 &&
           mr_alloc_read(scan, address, info, sizeof(*info)) && info->references > 0 &&
           info->next == 0 && info->lowest % REGION_MIN == 0 && info->lowest < info->highest &&
           info->size < info->highest - info->lowest && info->bricks - address - 1 < info->size &&
           mr_alloc_is_anonymous(scan, address, info->size) &&
           mr_alloc_is_anonymous(scan, info->lowest, info->highest - info->lowest);
}

static bool recognise(struct mr_alloc_scan *scan, const struct mr_alloc_word *word,
                      struct mr_alloc_anchor *anchor)
{
    struct card_table_info info;

    anchor->address = word->address;
    return read_info(scan, word->value, &info);
}

static bool walk(struct mr_alloc_scan *scan, const struct mr_alloc_anchor *anchor)
{
    const uint64_t address = mr_alloc_read_word(scan, anchor->address);
    struct card_table_info info;

    return read_info(scan, address, &info) && mr_alloc_add(scan, address, info.size, &tables) &&
           mr_alloc_add(scan, info.lowest, info.highest - info.lowest, &heap);
}

/* The collector commits memory by making it writable. Some of that it has not touched yet. */
static uint64_t committed_bytes(const struct mr_space *space, struct mr_span span)
{
    uint64_t bytes = 0;

    for (size_t i = mr_space_seek(space, span.start);
         i < space->count && space->items[i].start < span.end; i++)
        if (space->items[i].flags & MR_MAP_WRITE)
            bytes +=
                MR_MIN(space->items[i].end, span.end) - MR_MAX(space->items[i].start, span.start);
    return bytes;
}

static void measure(struct mr_alloc_scan *scan, const struct mr_alloc_anchor *anchor,
                    struct mr_alloc_detail *detail)
{
    const struct mr_space *space = scan->ctx->space;
    const uint64_t address = mr_alloc_read_word(scan, anchor->address);
    struct card_table_info info;

    (void)detail;
    mr_report_counter(
        scan->ctx, "dotnet.committed", MR_HEAP,
        read_info(scan, address, &info)
            ? committed_bytes(space, (struct mr_span){info.lowest, info.highest}) +
                  committed_bytes(space, (struct mr_span){address, address + info.size})
            : MR_ABSENT);
}

const struct mr_allocator mr_dotnet_allocator = {
    .name = ".NET",
    .runtime = MR_RUNTIME_DOTNET,
    .keeps_addresses = true,
    .recognise = recognise,
    .walk = walk,
    .measure = measure,
};
