/*
 * pymalloc, CPython's allocator for objects of up to 512 bytes. Larger ones come from malloc. It
 * has an array of arenas, and the first pool of each arena holds that arena's index. A pool has
 * blocks of one size, and starts with the number that are in use.
 */
#include "classify/allocators/allocators.h"

#define POOLS 64 /* in an arena; one fewer if the arena is not aligned */
#define SMALL_POOL (4 * MR_KIB)
#define LARGE_POOL (16 * MR_KIB) /* since 3.10 */
#define BLOCK_MAX 512
#define FIRST_LENGTH 16 /* of the array, which doubles when it is full */
#define LENGTH_MAX (1 << 20)
#define POOL_HEADER 48

/* Where there are more pools than these, evenly spaced ones are read. */
#define POOLS_A_SAMPLE 256
#define POOLS_READ_MAX 131072 /* in a snapshot */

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
    uint32_t blocks_in_use, padding;
    uint64_t links[3];
    uint32_t arena, size_class, next_offset, last_offset;
};

static bool was_used(const struct arena *arena)
{
    return (arena->pools == POOLS || arena->pools == POOLS - 1) && arena->free_pools <= POOLS;
}

static bool read_pool(struct mr_alloc_scan *scan, uint64_t address, uint64_t arena_index,
                      uint64_t pool_size, struct pool *pool)
{
    return mr_alloc_read(scan, address, pool, sizeof(*pool)) && pool->arena == arena_index &&
           pool_size - pool->last_offset - 1 < BLOCK_MAX;
}

static bool is_arena(struct mr_alloc_scan *scan, const struct arena *arena, uint64_t index,
                     uint64_t pool_size)
{
    struct pool pool;

    return was_used(arena) && arena->address % SMALL_POOL == 0 &&
           arena->next_pool - arena->address <= POOLS * pool_size &&
           read_pool(scan, mr_round_up(arena->address, pool_size), index, pool_size, &pool);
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

struct arenas {
    struct arena *items;
    size_t count, capacity;
};

static void free_arenas(struct arenas *all)
{
    free(all->items);
}

/* The length is a variable of its own. Entries are used in order, so an unused one is the end. */
static void read_arenas(struct mr_alloc_scan *scan, const struct mr_alloc_anchor *anchor,
                        struct arenas *all)
{
    const uint64_t array = mr_alloc_read_word(scan, anchor->address);

    for (; all->count < LENGTH_MAX; all->count++) {
        if (all->count % FIRST_LENGTH == 0 &&
            !(MR_RESERVE(all, all->count + FIRST_LENGTH) &&
              mr_alloc_read(scan, array + all->count * sizeof(*all->items), &all->items[all->count],
                            FIRST_LENGTH * sizeof(*all->items))))
            return;
        if (!was_used(&all->items[all->count]))
            return;
    }
}

static bool walk(struct mr_alloc_scan *scan, const struct mr_alloc_anchor *anchor)
{
    MR_CLEANUP(free_arenas) struct arenas all = {0};

    read_arenas(scan, anchor, &all);
    MR_FOR_EACH(arena, &all)
        if (arena->address != 0 &&
            is_arena(scan, arena, (uint64_t)(arena - all.items), anchor->detail))
            mr_alloc_add(scan, arena->address, POOLS * anchor->detail, &arenas);
    return scan->ranges.count > 0;
}

struct count {
    uint64_t pool_size, stride;
    uint64_t next;         /* the next pool to read, counted from the start of the current arena */
    uint64_t pools_read;   /* of those with blocks in use */
    uint64_t in_use, free; /* bytes of blocks, in those pools */
};

/* Pools from `next_pool` on have never been used. */
static void count_pools(struct mr_alloc_scan *scan, const struct arena *arena, uint64_t index,
                        struct count *count)
{
    const uint64_t first = mr_round_up(arena->address, count->pool_size);
    const uint64_t pools = MR_MIN((arena->next_pool - first) / count->pool_size, POOLS);

    for (; count->next < pools; count->next += count->stride) {
        struct pool pool;

        if (!read_pool(scan, first + count->next * count->pool_size, index, count->pool_size,
                       &pool) ||
            pool.blocks_in_use == 0)
            continue;
        const uint64_t block = count->pool_size - pool.last_offset;
        const uint64_t blocks = (count->pool_size - POOL_HEADER) / block;

        count->pools_read++;
        count->in_use += MR_MIN(pool.blocks_in_use, blocks) * block;
        count->free += (blocks - MR_MIN(pool.blocks_in_use, blocks)) * block;
    }
    count->next -= pools;
}

/* The arenas say how many pools are in use, and the pools that are read how full those are. */
static void measure(struct mr_alloc_scan *scan, const struct mr_alloc_anchor *anchor,
                    struct mr_alloc_detail *detail)
{
    MR_CLEANUP(free_arenas) struct arenas all = {0};
    struct count count = {.pool_size = anchor->detail, .stride = 1};
    uint64_t used_pools = 0, free_pools = 0, in_use = MR_ABSENT, unused = MR_ABSENT;

    (void)detail;
    read_arenas(scan, anchor, &all);
    MR_FOR_EACH(arena, &all) {
        used_pools += arena->address ? arena->pools - MR_MIN(arena->free_pools, arena->pools) : 0;
        free_pools += arena->address ? arena->free_pools : 0;
    }
    /* An odd stride does not meet the same place in every arena. */
    if (!scan->ctx->thorough || used_pools > POOLS_READ_MAX)
        count.stride = used_pools / (scan->ctx->thorough ? POOLS_READ_MAX / 2 : POOLS_A_SAMPLE) | 1;
    MR_FOR_EACH(arena, &all)
        if (arena->address != 0)
            count_pools(scan, arena, (uint64_t)(arena - all.items), &count);
    if (count.pools_read > 0 && !scan->met_swap && mr_may_read(scan->ctx)) {
        const double scale = (double)used_pools / (double)count.pools_read;

        in_use = (uint64_t)((double)count.in_use * scale);
        unused = (uint64_t)((double)count.free * scale) + free_pools * count.pool_size;
    }
    mr_report_counter(scan->ctx, MR_PYMALLOC_IN_USE_COUNTER, MR_MALLOC_ARENAS, in_use);
    mr_report_counter(scan->ctx, MR_PYMALLOC_FREE_COUNTER, MR_MALLOC_ARENAS, unused);
}

const struct mr_allocator mr_pymalloc_allocator = {
    .name = "pymalloc",
    .runtime = MR_RUNTIME_CPYTHON,
    .recognise = recognise,
    .walk = walk,
    .measure = measure,
};
