/* Reads and validates a chunk's metadata and its Space, in each version of V8 that we know. */
#include <pthread.h>

#include "classify/v8/v8.h"

/* All offsets are in bytes. These are in a chunk's metadata, and seldom change. */
struct page_offsets {
    bool detached;  /* the metadata comes from malloc, and the chunk's second word points at it */
    unsigned flags; /* in the chunk */
    unsigned size, heap, area_start, area_end, allocated, high_water, owner;
};

struct mr_v8_offsets {
    const struct page_offsets *page;
    uint32_t major_version;
    unsigned next_page; /* in the metadata; the previous page follows */
    struct {
        unsigned first; /* of its pages; the last page follows */
        unsigned paged_used, large_used;
        unsigned is_to_space; /* the current page follows */
    } space;
    const enum mr_v8_kind *kinds; /* by AllocationSpace */
    struct mr_v8_heap_offsets heap;
};

/* BaseSpace is alike in every version. */
enum {
    SPACE_HEAP = 8,
    SPACE_ID = 16,
    SPACE_COMMITTED = 24,
    SPACE_BYTES = 304,
    PAGE_BYTES = 280,
};

/* Up to V8 12, a Heap holds mutexes of the C library's, whose size depends on the architecture. */
#define MUTEX sizeof(pthread_mutex_t)

#define FROM_PAGE 0x8 /* a chunk's flag: in the idle semispace */
#define CHUNK_BYTES_MAX (16 * MR_GIB)

#define SPACE_IDS 13
#define FIRST_KINDS MR_V8_NO_CHUNK, MR_V8_NEW, MR_V8_OLD, MR_V8_CODE, MR_V8_SHARED
#define LARGE_KINDS MR_V8_NEW_LARGE, MR_V8_LARGE, MR_V8_CODE_LARGE, MR_V8_SHARED_LARGE

/* The number in a name is the first version of V8 that we know to have that layout. */
static const enum mr_v8_kind kinds_9[SPACE_IDS] = {MR_V8_NO_CHUNK,  MR_V8_OLD,   MR_V8_CODE,
                                                   MR_V8_MAP,       MR_V8_LARGE, MR_V8_CODE_LARGE,
                                                   MR_V8_NEW_LARGE, MR_V8_NEW};
static const enum mr_v8_kind kinds_11[SPACE_IDS] = {FIRST_KINDS, LARGE_KINDS};
static const enum mr_v8_kind kinds_12[SPACE_IDS] = {FIRST_KINDS, MR_V8_TRUSTED, LARGE_KINDS,
                                                    MR_V8_TRUSTED_LARGE};
static const enum mr_v8_kind kinds_13[SPACE_IDS] = {FIRST_KINDS,         MR_V8_TRUSTED,
                                                    MR_V8_TRUSTED,       LARGE_KINDS,
                                                    MR_V8_TRUSTED_LARGE, MR_V8_TRUSTED_LARGE};

/* detached, flags, size, heap, area_start, area_end, allocated, high_water, owner */
static const struct page_offsets page_9 = {false, 8, 0, 16, 24, 32, 40, 56, 64};
static const struct page_offsets page_12 = {false, 0, 16, 24, 32, 40, 48, 64, 72};
static const struct page_offsets page_13 = {true, 0, 48, 64, 72, 56, 24, 40, 80};

/*
 * major_version, page, next_page, {first, paged_used, large_used, is_to_space}, kinds,
 * {external, tracer, after_any, limits, after_full}
 */
static const struct mr_v8_offsets versions[] = {
    /* V8 9.4, in Node 16 */
    {&page_9, 9, 216, {184, 296, 232, 256}, kinds_9, {56, 2232, 56, 0, 208 + MUTEX}},
    /* V8 10.2, in Node 18 */
    {&page_9, 10, 232, {168, 272, 216, 248}, kinds_9, {56, 2328, 64, 0, 216 + MUTEX}},
    /* V8 11.3, in Node 20 */
    {&page_9, 11, 264, {40, 152, 96, 128}, kinds_11, {56, 2296, 64, 0, 208 + MUTEX}},
    /* V8 12.4, in Node 22 */
    {&page_12, 12, 264, {40, 112, 96, 128}, kinds_12, {0, 1736, 64, 0, 248 + 2 * MUTEX}},
    /* V8 13.6, in Node 24 */
    {&page_13, 13, 264, {40, 120, 104, 104}, kinds_13, {0, 1872, 72, 0, 256}},
    /* V8 14.6, in Node 26 */
    {&page_13, 14, 256, {40, 104, 88, 88}, kinds_13, {0, 1936, 72, 56, 72}},
};

const struct mr_v8_heap_offsets *mr_v8_heap_offsets(const struct mr_v8_offsets *offsets)
{
    return &offsets->heap;
}

uint32_t mr_v8_major_version(const struct mr_v8_offsets *offsets)
{
    return offsets->major_version;
}

static uint64_t field(const uint64_t *words, size_t offset)
{
    return words[offset / sizeof(*words)];
}

static int read_words(struct mr_classify_ctx *ctx, uint64_t address, uint64_t *words, size_t bytes)
{
    if (address == 0 || address % sizeof(*words) != 0)
        return -EFAULT;
    return mr_read_resident(ctx, address, words, bytes);
}

int mr_v8_read_page(struct mr_classify_ctx *ctx, const struct mr_v8_offsets *offsets,
                    uint64_t metadata, struct mr_v8_page *page)
{
    uint64_t words[PAGE_BYTES / sizeof(uint64_t)];
    int result = read_words(ctx, metadata, words, sizeof(words));

    if (result < 0)
        return result;
    const struct mr_span area = {field(words, offsets->page->area_start),
                                 field(words, offsets->page->area_end)};
    const uint64_t start = area.start - area.start % MR_V8_CHUNK_BYTES;
    const uint64_t size = field(words, offsets->page->size);

    *page = (struct mr_v8_page){
        .metadata = metadata,
        .heap = field(words, offsets->page->heap),
        .owner = field(words, offsets->page->owner),
        .next = field(words, offsets->next_page),
        .previous = field(words, offsets->next_page + sizeof(uint64_t)),
        .chunk = {start, start + size},
        .area = area,
        .allocated = field(words, offsets->page->allocated),
        .high_water = start + field(words, offsets->page->high_water),
    };
    const bool valid = (offsets->page->detached || metadata == start) && size <= CHUNK_BYTES_MAX &&
                       size % ctx->space->page_size == 0 && start < area.start &&
                       area.start < area.end && area.end <= page->chunk.end;
    return valid ? 0 : -EINVAL;
}

/*
 * A paged space has the area of one page, its capacity, its peak capacity, and then `used`. In a
 * chunk of code the header and two guards each take a page of the kernel's, and padding some more.
 */
static uint64_t paged_used(const uint64_t *words, size_t offset, uint64_t page_size)
{
    const uint64_t overhead_max = MR_MAX(MR_V8_CHUNK_BYTES / 2, 3 * page_size + MR_KIB);
    const uint64_t area = field(words, offset - 3 * sizeof(uint64_t));
    const uint64_t capacity = field(words, offset - 2 * sizeof(uint64_t));
    const uint64_t used = field(words, offset);
    const bool valid = area < MR_V8_CHUNK_BYTES && MR_V8_CHUNK_BYTES - area < overhead_max &&
                       used <= capacity && capacity <= field(words, SPACE_COMMITTED);

    return valid ? used : MR_ABSENT;
}

/* A large object space has the size of its chunks, their number, and then `used`. */
static uint64_t large_used(const uint64_t *words, size_t offset)
{
    const uint64_t size = field(words, offset - 2 * sizeof(uint64_t));
    const uint64_t used = field(words, offset);

    return used <= size && size == field(words, SPACE_COMMITTED) ? used : MR_ABSENT;
}

/* A semispace keeps no count. A young generation that has no semispaces gets MR_ABSENT. */
static void read_new_space(struct mr_classify_ctx *ctx, const struct mr_v8_offsets *offsets,
                           const uint64_t *words, struct mr_v8_space *space)
{
    struct mr_v8_page first;
    uint64_t flags;

    if ((uint32_t)field(words, offsets->space.is_to_space) == 1)
        space->current = field(words, offsets->space.is_to_space + sizeof(uint64_t));
    else if (space->first != 0 && mr_v8_read_page(ctx, offsets, space->first, &first) == 0 &&
             mr_read_word(ctx, first.chunk.start + offsets->page->flags, &flags) &&
             !(flags & FROM_PAGE))
        space->used = MR_ABSENT;
}

static int read_space_head(struct mr_classify_ctx *ctx, const struct mr_v8_offsets *offsets,
                           uint64_t address, uint64_t words[static SPACE_BYTES / sizeof(uint64_t)],
                           struct mr_v8_space *space)
{
    /* A space may end where its mapping does, so no more is read than this version needs. */
    const size_t last =
        MR_MAX(offsets->space.paged_used, offsets->space.is_to_space + sizeof(*words));
    int result = read_words(ctx, address, words, last + sizeof(*words));

    if (result < 0)
        return result;
    const uint32_t id = (uint32_t)field(words, SPACE_ID);
    if (id >= SPACE_IDS || offsets->kinds[id] < MR_V8_NEW)
        return -EINVAL;
    *space = (struct mr_v8_space){
        .kind = offsets->kinds[id],
        .heap = field(words, SPACE_HEAP),
        .committed = field(words, SPACE_COMMITTED),
        .first = field(words, offsets->space.first),
        .last = field(words, offsets->space.first + sizeof(uint64_t)),
    };
    return 0;
}

int mr_v8_read_space(struct mr_classify_ctx *ctx, const struct mr_v8_offsets *offsets,
                     uint64_t address, struct mr_v8_space *space)
{
    uint64_t words[SPACE_BYTES / sizeof(uint64_t)];
    const int result = read_space_head(ctx, offsets, address, words, space);

    if (result < 0)
        return result;
    if (space->kind == MR_V8_NEW)
        read_new_space(ctx, offsets, words, space);
    else if (space->kind >= MR_V8_NEW_LARGE)
        space->used = large_used(words, offsets->space.large_used);
    else
        space->used = paged_used(words, offsets->space.paged_used, ctx->space->page_size);
    return 0;
}

enum mr_v8_kind mr_v8_read_chunk(struct mr_classify_ctx *ctx, const struct mr_v8_offsets *offsets,
                                 uint64_t address, struct mr_v8_page *page)
{
    uint64_t words[SPACE_BYTES / sizeof(uint64_t)];
    uint64_t metadata = address;
    struct mr_v8_space space;
    int result = 0;

    if (offsets->page->detached)
        result = read_words(ctx, address + sizeof(uint64_t), &metadata, sizeof(metadata));
    if (result >= 0)
        result = mr_v8_read_page(ctx, offsets, metadata, page);
    if (result < 0 || page->chunk.start != address)
        return result == -ENODATA ? MR_V8_UNREAD : MR_V8_NO_CHUNK;
    if (page->owner == 0)
        return MR_V8_POOLED;

    /* Some versions leave the last owner in a chunk that they took off its list. */
    const bool alone = page->next == 0 && page->previous == 0;
    result = read_space_head(ctx, offsets, page->owner, words, &space);
    if (result == -ENODATA)
        return MR_V8_UNREAD;
    if (result < 0 || space.heap != page->heap)
        return alone ? MR_V8_POOLED : MR_V8_NO_CHUNK;
    return alone && space.first != metadata ? MR_V8_POOLED : space.kind;
}

/* Versions differ little, so every field that we rely on has to make sense. */
static bool offsets_fit(struct mr_classify_ctx *ctx, const struct mr_v8_offsets *offsets,
                        uint64_t address)
{
    struct mr_v8_page page;
    struct mr_v8_page next;
    struct mr_v8_space space;

    return mr_v8_read_chunk(ctx, offsets, address, &page) == MR_V8_OLD &&
           page.allocated <= page.area.end - page.area.start &&
           page.high_water >= page.area.start && page.high_water <= page.chunk.end &&
           mr_v8_read_page(ctx, offsets, page.next, &next) == 0 && next.previous == page.metadata &&
           mr_v8_read_space(ctx, offsets, page.owner, &space) == 0 && space.used != MR_ABSENT &&
           space.used >= page.allocated;
}

const struct mr_v8_offsets *mr_v8_find_offsets(struct mr_classify_ctx *ctx, uint64_t address)
{
    for (size_t i = 0; i < MR_COUNT_OF(versions); i++) {
        if (offsets_fit(ctx, &versions[i], address))
            return &versions[i];
    }
    return NULL;
}
