/*
 * mimalloc. Version 2 has aligned segments, each with a header that holds its own address under a
 * random key. Version 3 has no segments, but a table of large arenas.
 */
#include "classify/allocators/allocators.h"

#define SLICE (64 * MR_KIB)
#define SEGMENT_ALIGNMENT (32 * MR_MIB)
#define HEADER_WORDS 64 /* what precedes the cookie changes between releases */
#define INFO_SLICES_MAX 8
#define MAIN_HEAP_BYTES (4 * MR_KIB)
#define ARENAS_MAX 256

static const struct mr_claim_kind segments = {MR_MALLOC_ARENAS, MR_EVIDENCE_HEADER,
                                              "mimalloc segments"};
static const struct mr_claim_kind huge = {MR_MALLOC_LARGE, MR_EVIDENCE_HEADER,
                                          "mimalloc huge blocks"};
static const struct mr_claim_kind arenas = {MR_MALLOC_ARENAS, MR_EVIDENCE_RUNTIME,
                                            "mimalloc arenas"};

/* The words of mi_segment_t that have kept their order. */
enum {
    COOKIE,
    SLICES,
    INFO_SLICES,
    KIND,
    ENTRIES,
    TAIL_WORDS
};

struct segment {
    uint64_t key, size;
    bool is_huge;
};

static bool is_tail(const uint64_t *tail)
{
    return tail[COOKIE] != 0 && tail[INFO_SLICES] - 1 < INFO_SLICES_MAX &&
           tail[SLICES] > tail[INFO_SLICES] && tail[SLICES] <= UINT32_MAX &&
           (uint32_t)tail[KIND] <= 1 &&
           (tail[ENTRIES] == MR_MIN(tail[SLICES], 512) ||
            tail[ENTRIES] == MR_MIN(tail[SLICES], 1024));
}

static bool read_segment(struct mr_alloc_scan *scan, uint64_t address, struct segment *segment)
{
    uint64_t words[HEADER_WORDS];

    if (!mr_alloc_read(scan, address, words, sizeof(words)))
        return false;
    for (const uint64_t *tail = words; tail + TAIL_WORDS <= words + HEADER_WORDS; tail++) {
        if (is_tail(tail)) {
            *segment = (struct segment){tail[COOKIE] ^ address, tail[SLICES] * SLICE,
                                        (uint32_t)tail[KIND] == 1};
            return true;
        }
    }
    return false;
}

/* It reads in the cache's pieces, since a program may have many pointers that lead here. */
static bool holds_key(struct mr_alloc_scan *scan, struct mr_span span, uint64_t key)
{
    uint64_t words[MR_ALLOC_PIECE_BYTES / sizeof(uint64_t)];

    for (uint64_t at = span.start, end; at < span.end; at = end) {
        end = MR_MIN(mr_round_up(at + 1, sizeof(words)), span.end);
        if (!mr_alloc_read(scan, at, words, (size_t)(end - at)))
            continue;
        for (size_t i = 0; i < (end - at) / sizeof(*words); i++) {
            if (words[i] == key)
                return true;
        }
    }
    return false;
}

/*
 * The main heap holds the key, and points at its pages, which are in the segments' headers. A
 * free-threaded Python leaves that heap unused, but its neighbours point at the first blocks.
 */
static bool recognise_segment(struct mr_alloc_scan *scan, const struct mr_alloc_word *word,
                              struct mr_alloc_anchor *anchor)
{
    const uint64_t offset = word->value % SEGMENT_ALIGNMENT;
    const struct mr_span heap = {word->address - MAIN_HEAP_BYTES, word->address + MAIN_HEAP_BYTES};
    struct segment segment;

    if (offset == 0 || offset >= 2 * SLICE || !read_segment(scan, word->value - offset, &segment))
        return false;
    anchor->detail = segment.key;
    return segment.key != 0 && holds_key(scan, heap, segment.key);
}

static uint64_t try_segment(struct mr_alloc_scan *scan, uint64_t address, const void *context)
{
    const struct mr_alloc_anchor *anchor = context;
    struct segment segment;

    if (!read_segment(scan, address, &segment) || segment.key != anchor->detail ||
        !mr_alloc_add(scan, address, segment.size, segment.is_huge ? &huge : &segments))
        return 0;
    return segment.size;
}

static bool walk_segments(struct mr_alloc_scan *scan, const struct mr_alloc_anchor *anchor)
{
    mr_alloc_try_aligned(scan, SEGMENT_ALIGNMENT, try_segment, anchor);
    return scan->ranges.count > 0;
}

const struct mr_allocator mr_mimalloc2_allocator = {
    .name = "mimalloc",
    .library = "libmimalloc",
    .recognise = recognise_segment,
    .walk = walk_segments,
};

/* The head of mi_arena_t, which lies at the start of its own memory. */
struct arena {
    uint64_t base, size; /* of what was mapped */
    uint32_t kind, flags;
    uint64_t owner; /* the structure that has the table */
};

#define KIND_OS 4
#define KIND_OS_HUGE 5
#define TABLE_OFFSET_MAX 64

/* Returns the size of the arena at `address`, or 0. */
static uint64_t read_arena(struct mr_alloc_scan *scan, uint64_t address, uint64_t table)
{
    struct arena arena;

    if (address % SLICE != 0 || !mr_alloc_read(scan, address, &arena, sizeof(arena)) ||
        (arena.kind != KIND_OS && arena.kind != KIND_OS_HUGE) ||
        table - arena.owner > TABLE_OFFSET_MAX || address - arena.base >= arena.size)
        return 0;
    return arena.size - (address - arena.base);
}

static bool recognise_arena(struct mr_alloc_scan *scan, const struct mr_alloc_word *word,
                            struct mr_alloc_anchor *anchor)
{
    anchor->address = word->address;
    return read_arena(scan, word->value, word->address) > 0;
}

/* A block too large for an arena has a page header, and in it a record of its own mapping. */
static uint64_t try_block(struct mr_alloc_scan *scan, uint64_t address, const void *context)
{
    uint64_t words[HEADER_WORDS / 2];

    (void)context;
    if (!mr_alloc_read(scan, address, words, sizeof(words)))
        return 0;
    for (const uint64_t *record = words; record + 3 <= words + MR_COUNT_OF(words); record++) {
        if (record[0] == address && record[1] % SLICE == 0 && (uint32_t)record[2] == KIND_OS &&
            mr_alloc_add(scan, address, record[1], &huge))
            return record[1];
    }
    return 0;
}

static bool walk_arenas(struct mr_alloc_scan *scan, const struct mr_alloc_anchor *anchor)
{
    const uint64_t count = mr_alloc_read_word(scan, anchor->address - sizeof(uint64_t));

    for (uint64_t i = 0; i < MR_MIN(count, ARENAS_MAX); i++) {
        const uint64_t address = mr_alloc_read_word(scan, anchor->address + i * sizeof(uint64_t));

        mr_alloc_add(scan, address, read_arena(scan, address, anchor->address), &arenas);
    }
    mr_alloc_claim(scan->ctx, &scan->ranges);
    mr_alloc_try_aligned(scan, SLICE, try_block, NULL);
    return scan->ranges.count > 0;
}

const struct mr_allocator mr_mimalloc3_allocator = {
    .name = "mimalloc",
    .library = "libmimalloc",
    .recognise = recognise_arena,
    .walk = walk_arenas,
};
