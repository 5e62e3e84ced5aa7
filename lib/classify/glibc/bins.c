#include "classify/glibc/bins.h"

#include <errno.h>

#include "base/array.h"
#include "base/macros.h"
#include "classify/cycle.h"

/* Offsets in a chunk. */
#define SIZE 8
#define FORWARD 16
#define BACK 24

#define ALIGNMENT 16
#define CHUNK_MIN 32
#define SMALL_BINS 63 /* after the unsorted one, each of these holds one size */
#define PREV_INUSE 1
#define IS_MMAPPED 2

#define LIST_ATTEMPTS 4
#define CHUNKS_MAX ((size_t)4 << 20) /* 64 MiB of ours */

struct list {
    struct mr_glibc_reader *reader;
    struct mr_glibc_ring *ring;
    const struct mr_glibc_arena *arena;
    struct mr_spans *chunks;
    size_t first_chunk; /* the earlier ones are of other lists */
    size_t index;
    uint64_t bytes, bytes_max;
};

static int take_chunk(struct list *list, uint64_t chunk, uint64_t size)
{
    struct mr_spans *chunks = list->chunks;

    if (size > list->bytes_max - list->bytes)
        return -EAGAIN;
    list->bytes += size;
    if (!chunks)
        return 0;

    struct mr_span *span =
        chunks->count > list->first_chunk ? &chunks->items[chunks->count - 1] : NULL;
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

static int read_chunk(struct list *list, uint64_t chunk, uint64_t *size_word, uint64_t *forward)
{
    if (chunk % ALIGNMENT != 0)
        return -EAGAIN;
    int result = mr_glibc_read_word(list->reader, chunk + SIZE, size_word);
    if (result < 0)
        return result;
    const uint64_t size = mr_glibc_chunk_size(*size_word);
    if (size < CHUNK_MIN || size % ALIGNMENT != 0 || (*size_word & IS_MMAPPED))
        return -EAGAIN;
    return mr_glibc_read_word(list->reader, chunk + FORWARD, forward);
}

static int follow_fastbin(struct list *list)
{
    const uint64_t size = CHUNK_MIN + ALIGNMENT * list->index;
    const uint64_t head = list->arena->body_address - 8 * (MR_GLIBC_FASTBINS - list->index);
    struct mr_cycle cycle = {0};
    uint64_t chunk = 0;
    int result = mr_glibc_read_word(list->reader, head, &chunk);

    while (result == 0 && chunk != 0) {
        uint64_t size_word;
        uint64_t link;

        result = read_chunk(list, chunk, &size_word, &link);
        if (result < 0)
            return result;
        if (mr_cycle_closes(&cycle, chunk) || mr_glibc_chunk_size(size_word) != size)
            return -EAGAIN;
        result = take_chunk(list, chunk, size);
        chunk = list->ring->plain_links ? link : link ^ ((chunk + FORWARD) >> 12);
    }
    return result;
}

/* Only the right reading of the links ever arrives at a null. */
static int walk_fastbin(struct list *list)
{
    int result = follow_fastbin(list);

    if (result == -EAGAIN)
        list->ring->plain_links = !list->ring->plain_links;
    return result;
}

/* The chunk above a free one repeats its size. That is a read more, which a recording saves. */
static int check_footer(struct list *list, uint64_t chunk, uint64_t size)
{
    uint64_t footer;

    if (!list->chunks)
        return 0;
    int result = mr_glibc_read_word(list->reader, chunk + size, &footer);
    if (result == -ENODATA)
        return 0;
    return result == 0 && footer != size ? -EAGAIN : result;
}

static int walk_bin(struct list *list)
{
    const uint64_t sentinel = mr_glibc_sentinel(list->arena->body_address, list->index);
    const bool one_size = list->index > 0 && list->index < SMALL_BINS;
    uint64_t previous = sentinel;
    uint64_t chunk = 0;
    int result = mr_glibc_read_word(list->reader, sentinel + FORWARD, &chunk);

    while (result == 0) {
        uint64_t size_word;
        uint64_t forward;
        uint64_t back;

        result = mr_glibc_read_word(list->reader, chunk + BACK, &back);
        if (result == 0 && back != previous)
            return -EAGAIN;
        if (result < 0 || chunk == sentinel)
            return result;
        result = read_chunk(list, chunk, &size_word, &forward);
        if (result < 0)
            return result;

        /* Two free neighbours would have been joined. */
        const uint64_t size = mr_glibc_chunk_size(size_word);
        if (!(size_word & PREV_INUSE) || (one_size && size != ALIGNMENT * (list->index + 1)))
            return -EAGAIN;
        result = check_footer(list, chunk, size);
        if (result == 0)
            result = take_chunk(list, chunk, size);
        previous = chunk;
        chunk = forward;
    }
    return result;
}

/* A busy thread upsets a few lists, so each has attempts of its own. */
static int walk_list(struct list list, int (*follow)(struct list *), struct mr_glibc_walk *walk)
{
    int result = -EAGAIN;

    list.first_chunk = list.chunks ? list.chunks->count : 0;
    list.bytes_max = walk->arena.body.system_mem - walk->arena.top_size - walk->listed;
    for (int i = 0; i < LIST_ATTEMPTS && result == -EAGAIN; i++) {
        if (i > 0)
            mr_glibc_reader_refresh(list.reader);
        if (list.chunks)
            list.chunks->count = list.first_chunk;
        list.bytes = 0;
        result = follow(&list);
    }
    walk->listed += list.bytes;
    return result;
}

static bool is_still(struct mr_glibc_reader *reader, const struct mr_glibc_ring *ring,
                     const struct mr_glibc_arena *before)
{
    struct mr_glibc_arena after;

    return !before->locked && mr_glibc_read_arena(reader, ring, before->address, &after) == 0 &&
           !after.locked && after.mark == before->mark && after.body.top == before->body.top &&
           after.top_size == before->top_size;
}

int mr_glibc_walk_arena(struct mr_glibc_reader *reader, struct mr_glibc_ring *ring,
                        uint64_t address, struct mr_glibc_walk *walk, struct mr_spans *chunks)
{
    const struct mr_glibc_arena *arena = &walk->arena;
    struct list list = {.reader = reader, .ring = ring, .arena = arena, .chunks = chunks};

    walk->listed = 0;
    walk->still = false;
    if (chunks)
        chunks->count = 0;
    mr_glibc_reader_refresh(reader);
    int failure = mr_glibc_read_arena(reader, ring, address, &walk->arena);
    if (arena->body.next == 0)
        return failure < 0 ? failure : -EAGAIN;

    /* The lowest errno wins, which puts a page in swap, that no retry cures, before the rest. */
    for (list.index = 0; list.index < MR_GLIBC_BINS; list.index++) {
        const uint64_t sentinel = mr_glibc_sentinel(arena->body_address, list.index);
        int result =
            arena->body.bins[list.index].first == sentinel ? 0 : walk_list(list, walk_bin, walk);

        failure = MR_MIN(failure, result);
    }
    for (list.index = 0; list.index < MR_GLIBC_FASTBINS; list.index++) {
        int result = arena->fastbins[list.index] == 0 ? 0 : walk_list(list, walk_fastbin, walk);

        failure = MR_MIN(failure, result);
    }
    walk->still = failure == 0 && is_still(reader, ring, arena);
    return failure;
}
