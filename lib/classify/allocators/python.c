/*
 * pymalloc, CPython's allocator for objects of up to 512 bytes. Larger ones come from malloc. It
 * has an array of arenas, and the first pool of each arena holds that arena's index.
 */
#include "classify/allocators/allocators.h"

#define POOLS 64 /* in an arena; one fewer if the arena is not aligned */
#define SMALL_POOL (4 * MR_KIB)
#define LARGE_POOL (16 * MR_KIB) /* since 3.10 */
#define BLOCK_MAX 512
#define FIRST_LENGTH 16 /* of the array, which doubles when it is full */
#define LENGTH_MAX (1 << 20)

static const struct mr_claim_kind arenas = {MR_MALLOC_ARENAS, MR_EVIDENCE_RUNTIME,
                                            "pymalloc arenas"};

/* struct arena_object, and struct pool_header. */
struct arena {
    uint64_t address; /* 0 if the entry is not in use */
    uint64_t next_pool;
    uint32_t free_pools, pools;
    uint64_t links[3];
};

struct pool {
    uint64_t links[4];
    uint32_t arena, size_class, next_offset, last_offset;
};

static bool was_used(const struct arena *arena)
{
    return (arena->pools == POOLS || arena->pools == POOLS - 1) && arena->free_pools <= POOLS;
}

static bool is_arena(struct mr_alloc_scan *scan, const struct arena *arena, uint64_t index,
                     uint64_t pool_size)
{
    const uint64_t first_pool = (arena->address + pool_size - 1) & ~(pool_size - 1);
    struct pool pool;

    return was_used(arena) && arena->address % SMALL_POOL == 0 &&
           arena->next_pool - arena->address <= POOLS * pool_size &&
           mr_alloc_read(scan, first_pool, &pool, sizeof(pool)) && pool.arena == index &&
           pool_size - pool.last_offset - 1 < BLOCK_MAX;
}

/* Any pointer could be the array's, so only the interpreter's are followed. */
static bool recognise(struct mr_alloc_scan *scan, const struct mr_alloc_word *word,
                      struct mr_alloc_anchor *anchor)
{
    struct arena first;

    if (!strstr(scan->module->name, "python") ||
        !mr_alloc_read(scan, word->value, &first, sizeof(first)))
        return false;
    anchor->address = word->address;
    anchor->detail = is_arena(scan, &first, 0, LARGE_POOL) ? LARGE_POOL : SMALL_POOL;
    return is_arena(scan, &first, 0, anchor->detail);
}

/* The length is a variable of its own. Entries are used in order, so an unused one is the end. */
static bool walk(struct mr_alloc_scan *scan, const struct mr_alloc_anchor *anchor)
{
    const uint64_t array = mr_alloc_read_word(scan, anchor->address);
    struct arena batch[FIRST_LENGTH];

    for (uint64_t index = 0; index < LENGTH_MAX; index++) {
        const struct arena *arena = &batch[index % FIRST_LENGTH];

        if ((arena == batch &&
             !mr_alloc_read(scan, array + index * sizeof(*arena), batch, sizeof(batch))) ||
            !was_used(arena))
            break;
        if (arena->address != 0 && is_arena(scan, arena, index, anchor->detail))
            mr_alloc_add(scan, arena->address, POOLS * anchor->detail, &arenas);
    }
    return scan->ranges.count > 0;
}

const struct mr_allocator mr_pymalloc_allocator = {
    .name = "pymalloc",
    .recognise = recognise,
    .walk = walk,
};
