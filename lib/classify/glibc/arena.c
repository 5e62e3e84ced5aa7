/*
 * Finds and reads the arenas, each a struct malloc_state, and follows their lists of free chunks.
 * The arenas form a ring that starts at `main_arena`. We take no lock, so the target may change a
 * list at any step, and every link is checked.
 */
#include <stddef.h>

#include "classify/glibc/glibc.h"

#define FASTBINS_BYTES (MR_GLIBC_FASTBINS * sizeof(uint64_t))
#define STATE_OFFSET_MAX 96
#define SYSTEM_MEM_MAX (UINT64_C(1) << 48)
#define SEARCH_DISTANCE (16 * MR_KIB) /* `mp_` and `main_arena` are data of one object file */
#define SEARCH_READS_MAX (UINT64_C(2) * MR_GLIBC_ARENAS_MAX)

/* Offsets in struct malloc_chunk. */
#define CHUNK_SIZE 8
#define CHUNK_FD 16
#define CHUNK_BK 24

#define SMALL_BINS 63 /* after the unsorted bin, each of these holds one size */

#define BIN_ATTEMPTS 4
#define CHUNKS_MAX ((size_t)4 << 20) /* which takes 64 MiB of our memory */

#define CACHE_LINES 16
#define CACHE_LINE_WORDS 128

/* The links of a list are often neighbours in memory, so words are read a line at a time. */
struct cache {
    struct mr_classify_ctx *ctx;
    uint64_t numbers[CACHE_LINES]; /* from 1; 0 marks a free line */
    uint64_t lines[CACHE_LINES][CACHE_LINE_WORDS];
};

/* One bin or fastbin, while it is followed. */
struct bin {
    struct cache *cache;
    struct mr_glibc *glibc;
    struct mr_glibc_arena *arena;
    struct mr_spans *chunks; /* or NULL */
    size_t first_chunk;      /* the earlier ones are of other bins */
    size_t index;
    uint64_t bytes, bytes_max;
};

static int read_uncached(struct mr_classify_ctx *ctx, uint64_t address, void *bytes, size_t length)
{
    const int result = mr_read_resident(ctx, address, bytes, length);

    if (result >= 0)
        return 0;
    return result == -ENODATA || result == -E2BIG ? result : -EAGAIN;
}

static void clear_cache(struct cache *cache)
{
    memset(cache->numbers, 0, sizeof(cache->numbers));
}

static int read_word(struct cache *cache, uint64_t address, uint64_t *word)
{
    const size_t size = sizeof(cache->lines[0]);
    const uint64_t number = address / size + 1;
    const size_t slot = number % CACHE_LINES;

    if (address % sizeof(*word) != 0)
        return -EAGAIN;
    if (cache->numbers[slot] != number) {
        cache->numbers[slot] = 0;
        int result = read_uncached(cache->ctx, address - address % size, cache->lines[slot], size);
        if (result < 0)
            return result;
        cache->numbers[slot] = number;
    }
    *word = cache->lines[slot][address % size / sizeof(*word)];
    return 0;
}

/* A bin is addressed as a chunk whose fd and bk are its two words. Bin 0 is the unsorted one. */
static uint64_t bin_at(uint64_t state_address, size_t index)
{
    return state_address + 16 * index;
}

/* A small bin is taken from its back, and a large one searched from its front. */
uint64_t mr_glibc_bin_of_size(const struct mr_glibc *glibc, uint64_t arena, uint64_t size)
{
    static const struct {
        unsigned shift, most, first;
    } large_bins[] = {{6, 48, 47}, {9, 20, 90}, {12, 10, 109}, {15, 4, 118}, {18, 2, 123}};
    const uint64_t chunk = mr_round_up(size, MR_GLIBC_ALIGNMENT),
                   state = arena + glibc->state_offset;

    if (chunk / MR_GLIBC_ALIGNMENT <= SMALL_BINS)
        return bin_at(state, chunk / MR_GLIBC_ALIGNMENT - 1) + CHUNK_BK;
    for (size_t i = 0; i < MR_COUNT_OF(large_bins); i++)
        if (chunk >> large_bins[i].shift <= large_bins[i].most)
            return bin_at(state, large_bins[i].first + (chunk >> large_bins[i].shift)) + CHUNK_FD;
    return bin_at(state, MR_GLIBC_BINS - 2) + CHUNK_FD;
}

uint64_t mr_glibc_unsorted_bin(const struct mr_glibc *glibc, uint64_t arena)
{
    return bin_at(arena + glibc->state_offset, 0) + CHUNK_BK;
}

/* malloc never uses the last bin, which therefore points to itself. */
static bool is_malloc_state(const struct mr_glibc_state *state, uint64_t address)
{
    const uint64_t last_bin = bin_at(address, MR_GLIBC_BINS - 1);

    return state->bins[MR_GLIBC_BINS - 1].first == last_bin &&
           state->bins[MR_GLIBC_BINS - 1].last == last_bin && state->top != 0 &&
           state->system_mem < SYSTEM_MEM_MAX && state->max_system_mem < SYSTEM_MEM_MAX;
}

static bool ring_closes(struct mr_classify_ctx *ctx, uint64_t main_arena, size_t state_offset)
{
    struct mr_list_walk ring = {.limit = MR_GLIBC_ARENAS_MAX, .is_ring = true};
    struct mr_glibc_state state;

    for (uint64_t arena = main_arena; mr_list_walk_next(&ring, arena); arena = state.next) {
        if (read_uncached(ctx, arena + state_offset, &state, sizeof(state)) < 0 ||
            !is_malloc_state(&state, arena + state_offset))
            return false;
    }
    return ring.closed;
}

/* An empty bin points to itself. After any but the last, the next bin may be empty too. */
static bool may_be_last_bin(struct cache *cache, uint64_t address)
{
    uint64_t first, after;

    return read_word(cache, address, &first) == 0 && first == address - CHUNK_FD &&
           read_word(cache, address + 16, &after) == 0 && after != address;
}

/* `main_arena` is a local symbol. Any layout is accepted if its ring of arenas closes. */
void mr_glibc_find_main_arena(struct mr_classify_ctx *ctx, struct mr_glibc *glibc)
{
    /* Before `top` come a lock, flags, have_fastchunks since 2.27, and the fastbins if any. */
    static const size_t state_offsets[] = {STATE_OFFSET_MAX, 88, 8, 16};
    const uint64_t near = glibc->n_mmaps_address;
    const struct mr_mapping *data = mr_space_find(ctx->space, near);
    struct cache cache = {.ctx = ctx};

    if (!data)
        return;
    const uint64_t start = near - MR_MIN(near - data->start, SEARCH_DISTANCE);
    const uint64_t end = MR_MIN(data->end, near + SEARCH_DISTANCE);

    mr_limit_reads(ctx, SEARCH_READS_MAX);
    for (uint64_t at = start & -sizeof(at); at < end && glibc->main_arena == 0; at += sizeof(at)) {
        const uint64_t state = at - offsetof(struct mr_glibc_state, bins[MR_GLIBC_BINS - 1]);

        if (!may_be_last_bin(&cache, at))
            continue;
        for (size_t i = 0; i < MR_COUNT_OF(state_offsets) && glibc->main_arena == 0; i++) {
            if (ring_closes(ctx, state - state_offsets[i], state_offsets[i])) {
                glibc->main_arena = state - state_offsets[i];
                glibc->state_offset = state_offsets[i];
            }
        }
    }
    mr_limit_reads(ctx, MR_NO_LIMIT);
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ (hash >> 32);
}

/*
 * A freed chunk, like the remainder of a split one, goes to the front of a bin or merges with the
 * chunk that is there. The hash misses only a chunk that is taken whole from the middle of a bin.
 */
static uint64_t hash_bins(const struct mr_glibc_arena *arena, uint64_t first_unsorted_size)
{
    uint64_t hash = mix(arena->address, first_unsorted_size);

    for (size_t i = 0; i < MR_GLIBC_FASTBINS; i++)
        hash = mix(hash, arena->fastbins[i]);
    for (size_t i = 0; i < MR_GLIBC_BINS; i++)
        hash = mix(mix(hash, arena->state.bins[i].first), arena->state.bins[i].last);
    return hash;
}

/* An empty unsorted bin is its own first chunk, and an unused arena's top. Its size is 0. */
static int read_chunk_size(struct mr_classify_ctx *ctx, const struct mr_glibc_arena *arena,
                           uint64_t chunk, uint64_t *size)
{
    *size = 0;
    if (chunk == bin_at(arena->state_address, 0))
        return 0;
    int result = read_uncached(ctx, chunk + CHUNK_SIZE, size, sizeof(*size));
    *size = result < 0 ? 0 : mr_glibc_chunk_size(*size);
    return result;
}

int mr_glibc_read_arena(struct mr_classify_ctx *ctx, const struct mr_glibc *glibc, uint64_t address,
                        struct mr_glibc_arena *arena)
{
    const size_t offset = glibc->state_offset;
    struct mr_glibc_state *state = &arena->state;
    char bytes[STATE_OFFSET_MAX + sizeof(*state)];
    uint64_t first_unsorted_size;
    int32_t lock;

    *arena = (struct mr_glibc_arena){.address = address, .state_address = address + offset};
    int result = read_uncached(ctx, address, bytes, offset + sizeof(*state));
    if (result < 0)
        return result;
    memcpy(state, bytes + offset, sizeof(*state));
    if (!is_malloc_state(state, arena->state_address)) {
        *state = (struct mr_glibc_state){0};
        return -EAGAIN;
    }
    memcpy(&lock, bytes, sizeof(lock));
    arena->locked = lock != 0;
    if (mr_glibc_has_fastbins(glibc))
        memcpy(arena->fastbins, bytes + offset - FASTBINS_BYTES, FASTBINS_BYTES);

    /* If this read fails, the walk of that bin will report it. */
    (void)read_chunk_size(ctx, arena, state->bins[0].first, &first_unsorted_size);
    arena->bins_hash = hash_bins(arena, first_unsorted_size);

    result = read_chunk_size(ctx, arena, state->top, &arena->top_size);
    if (result < 0 || state->system_mem == 0)
        return result;
    /* Top ends where the heap does. Anything else is an old top that the program has since got. */
    if (arena->top_size == 0 || arena->top_size > state->system_mem ||
        (state->top + arena->top_size) % ctx->space->page_size != 0) {
        arena->top_size = 0;
        return -EAGAIN;
    }
    return 0;
}

static int add_chunk(struct bin *bin, uint64_t chunk, uint64_t size)
{
    struct mr_spans *chunks = bin->chunks;

    if (size > bin->bytes_max - bin->bytes)
        return -EAGAIN;
    bin->bytes += size;
    if (!chunks)
        return 0;

    struct mr_span *span =
        chunks->count > bin->first_chunk ? &chunks->items[chunks->count - 1] : NULL;
    if (span && span->start == chunk + size) {
        span->start = chunk;
    } else if (span && span->end == chunk) {
        span->end = chunk + size;
    } else {
        span = chunks->count < CHUNKS_MAX ? MR_PUSH(chunks) : NULL;
        if (!span)
            return -E2BIG;
        *span = (struct mr_span){chunk, chunk + size};
    }
    return 0;
}

static int read_free_chunk(struct bin *bin, uint64_t chunk, uint64_t *size_word, uint64_t *fd)
{
    if (chunk % MR_GLIBC_ALIGNMENT != 0)
        return -EAGAIN;
    int result = read_word(bin->cache, chunk + CHUNK_SIZE, size_word);
    if (result < 0)
        return result;
    const uint64_t size = mr_glibc_chunk_size(*size_word);
    if (size < MR_GLIBC_MIN_CHUNK || size % MR_GLIBC_ALIGNMENT != 0 ||
        (*size_word & MR_GLIBC_IS_MMAPPED))
        return -EAGAIN;
    return read_word(bin->cache, chunk + CHUNK_FD, fd);
}

static int follow_fastbin(struct bin *bin)
{
    const uint64_t size = MR_GLIBC_MIN_CHUNK + MR_GLIBC_ALIGNMENT * bin->index;
    const uint64_t head = bin->arena->state_address - FASTBINS_BYTES + bin->index * sizeof(head);
    struct mr_list_walk list = {.limit = MR_NO_LIMIT}; /* add_chunk() limits the bytes */
    uint64_t chunk = 0, size_word = 0, fd = 0;
    int result = read_word(bin->cache, head, &chunk);

    while (result == 0 && mr_list_walk_next(&list, chunk)) {
        result = read_free_chunk(bin, chunk, &size_word, &fd);
        if (result == 0)
            result = mr_glibc_chunk_size(size_word) == size ? add_chunk(bin, chunk, size) : -EAGAIN;
        chunk = bin->glibc->plain_links ? fd : fd ^ ((chunk + CHUNK_FD) >> 12);
    }
    if (list.broken)
        result = -EAGAIN;
    /* Only the right decoding of the links arrives at a null, so the next attempt has the other. */
    if (result == -EAGAIN)
        bin->glibc->plain_links = !bin->glibc->plain_links;
    return result;
}

/* The next chunk's prev_size repeats a free chunk's size. A recording saves this extra read. */
static int check_prev_size(struct bin *bin, uint64_t chunk, uint64_t size)
{
    uint64_t prev_size;

    if (!bin->chunks)
        return 0;
    int result = read_word(bin->cache, chunk + size, &prev_size);
    if (result == -ENODATA)
        return 0;
    return result == 0 && prev_size != size ? -EAGAIN : result;
}

/* Each chunk's bk must name the chunk before it, which also rules out a cycle. */
static int follow_bin(struct bin *bin)
{
    const uint64_t head = bin_at(bin->arena->state_address, bin->index);
    const bool is_small = bin->index > 0 && bin->index < SMALL_BINS;
    uint64_t previous = head, chunk = 0;
    int result = read_word(bin->cache, head + CHUNK_FD, &chunk);

    while (result == 0) {
        uint64_t size_word, fd, bk;

        result = read_word(bin->cache, chunk + CHUNK_BK, &bk);
        if (result == 0 && bk != previous)
            return -EAGAIN;
        if (result < 0 || chunk == head)
            return result;
        result = read_free_chunk(bin, chunk, &size_word, &fd);
        if (result < 0)
            return result;

        /* malloc would have merged two free neighbours. */
        const uint64_t size = mr_glibc_chunk_size(size_word);
        if (!(size_word & MR_GLIBC_PREV_INUSE) ||
            (is_small && size != MR_GLIBC_ALIGNMENT * (bin->index + 1)))
            return -EAGAIN;
        result = check_prev_size(bin, chunk, size);
        if (result == 0)
            result = add_chunk(bin, chunk, size);
        previous = chunk;
        chunk = fd;
    }
    return result;
}

/* A busy thread disturbs only a few bins, so each bin has attempts of its own. */
static int walk_bin(struct bin bin, int (*follow)(struct bin *))
{
    struct mr_glibc_arena *arena = bin.arena;
    int result = -EAGAIN;

    bin.first_chunk = bin.chunks ? bin.chunks->count : 0;
    bin.bytes_max = arena->state.system_mem - arena->top_size - arena->binned_bytes;
    for (int i = 0; i < BIN_ATTEMPTS && result == -EAGAIN; i++) {
        if (i > 0)
            clear_cache(bin.cache);
        if (bin.chunks)
            bin.chunks->count = bin.first_chunk;
        bin.bytes = 0;
        result = follow(&bin);
    }
    arena->binned_bytes += bin.bytes;
    return result;
}

static int walk_fastbins(struct bin bin)
{
    int failure = 0;

    for (bin.index = 0; bin.index < MR_GLIBC_FASTBINS; bin.index++) {
        int result = bin.arena->fastbins[bin.index] == 0 ? 0 : walk_bin(bin, follow_fastbin);

        failure = MR_MIN(failure, result);
    }
    return failure;
}

int mr_glibc_walk_fastbins(struct mr_classify_ctx *ctx, struct mr_glibc *glibc,
                           struct mr_glibc_arena *arena, struct mr_spans *chunks)
{
    struct cache cache = {.ctx = ctx};

    return walk_fastbins(
        (struct bin){.cache = &cache, .glibc = glibc, .arena = arena, .chunks = chunks});
}

int mr_glibc_walk_bins(struct mr_classify_ctx *ctx, struct mr_glibc *glibc, uint64_t address,
                       struct mr_glibc_arena *arena, struct mr_spans *chunks)
{
    struct cache cache = {.ctx = ctx};
    struct bin bin = {.cache = &cache, .glibc = glibc, .arena = arena, .chunks = chunks};
    struct mr_glibc_arena after;

    if (chunks)
        chunks->count = 0;
    int failure = mr_glibc_read_arena(ctx, glibc, address, arena);
    if (arena->state.next == 0)
        return failure < 0 ? failure : -EAGAIN;

    /* The lowest errno wins. That is -ENODATA, for a page in swap, which no retry would cure. */
    for (bin.index = 0; bin.index < MR_GLIBC_BINS; bin.index++) {
        const uint64_t head = bin_at(arena->state_address, bin.index);
        int result = arena->state.bins[bin.index].first == head ? 0 : walk_bin(bin, follow_bin);

        failure = MR_MIN(failure, result);
    }
    const int result = walk_fastbins(bin);

    failure = MR_MIN(failure, result);
    arena->is_stable = failure == 0 && !arena->locked &&
                       mr_glibc_read_arena(ctx, glibc, address, &after) == 0 && !after.locked &&
                       after.bins_hash == arena->bins_hash && after.state.top == arena->state.top &&
                       after.top_size == arena->top_size;
    return failure;
}
