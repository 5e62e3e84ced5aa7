/*
 * `main_arena` is a local symbol, so it is found by its last bin, which malloc never uses and which
 * therefore points to itself. No version is asked for: a shape is right if its ring closes.
 */
#include "classify/glibc/ring.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>

#include "base/macros.h"
#include "base/units.h"
#include "classify/cycle.h"

#define SEARCH_REACH (16 * MR_KIB) /* `mp_` and `main_arena` are data of one object file */
#define SEARCH_READS_MAX (UINT64_C(2) * MR_GLIBC_ARENAS_MAX)
#define FASTBINS_SIZE (MR_GLIBC_FASTBINS * sizeof(uint64_t))
#define HEAD_MAX 96
#define SYSTEM_MEM_MAX (UINT64_C(1) << 48)

/* A lock, flags, since glibc 2.27 one more integer, and the fastbins; or the same without those. */
static const size_t head_sizes[] = {HEAD_MAX, 88, 8, 16};

static bool is_body(const struct mr_glibc_body *body, uint64_t address)
{
    const uint64_t unused = mr_glibc_sentinel(address, MR_GLIBC_BINS - 1);

    return body->bins[MR_GLIBC_BINS - 1].first == unused &&
           body->bins[MR_GLIBC_BINS - 1].last == unused && body->top != 0 &&
           body->system_mem < SYSTEM_MEM_MAX && body->max_system_mem < SYSTEM_MEM_MAX;
}

static bool ring_closes(struct mr_glibc_reader *reader, uint64_t main, size_t head_size)
{
    struct mr_glibc_body body;
    struct mr_cycle cycle = {0};
    uint64_t address = main;

    for (size_t i = 0; i < MR_GLIBC_ARENAS_MAX; i++, address = body.next) {
        if (mr_cycle_closes(&cycle, address) ||
            mr_glibc_read_fresh(reader, address + head_size, &body, sizeof(body)) < 0 ||
            !is_body(&body, address + head_size))
            return false;
        if (body.next == main)
            return true;
    }
    return false;
}

/* The link to `next` follows the last bin, where any other empty bin has more bins. */
static bool may_be_last_bin(struct mr_glibc_reader *reader, uint64_t address)
{
    uint64_t first;
    uint64_t after;

    return mr_glibc_read_word(reader, address, &first) == 0 && first == address - 16 &&
           mr_glibc_read_word(reader, address + 16, &after) == 0 && after != address;
}

void mr_glibc_find_ring(struct mr_scene *scene, uint64_t near, struct mr_glibc_ring *ring)
{
    struct mr_glibc_reader reader = {.scene = scene, .reads_max = SEARCH_READS_MAX};
    const struct mr_mapping *data = mr_space_find(scene->space, near);

    if (!data)
        return;
    const uint64_t start = near - MR_MIN(near - data->start, SEARCH_REACH);
    const uint64_t end = MR_MIN(data->end, near + SEARCH_REACH);

    for (uint64_t at = start - start % sizeof(at); at < end; at += sizeof(at)) {
        const uint64_t body = at - offsetof(struct mr_glibc_body, bins[MR_GLIBC_BINS - 1]);

        if (!may_be_last_bin(&reader, at))
            continue;
        for (size_t i = 0; i < MR_COUNT_OF(head_sizes); i++) {
            if (ring_closes(&reader, body - head_sizes[i], head_sizes[i])) {
                *ring = (struct mr_glibc_ring){body - head_sizes[i], head_sizes[i], false};
                return;
            }
        }
    }
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ (hash >> 32);
}

/*
 * A freed chunk, like the rest of a split one, goes to the front of a list or joins the chunk that
 * is there. What goes unmarked is a chunk taken whole from the middle of a list.
 */
static uint64_t mark_lists(const struct mr_glibc_arena *arena, uint64_t front_size)
{
    uint64_t hash = mix(arena->address, front_size);

    for (size_t i = 0; i < MR_GLIBC_FASTBINS; i++)
        hash = mix(hash, arena->fastbins[i]);
    for (size_t i = 0; i < MR_GLIBC_BINS; i++)
        hash = mix(mix(hash, arena->body.bins[i].first), arena->body.bins[i].last);
    return hash;
}

/* Until an arena has memory its top is the unsorted bin, as is the front of that bin if empty. */
static int read_size(struct mr_glibc_reader *reader, const struct mr_glibc_arena *arena,
                     uint64_t chunk, uint64_t *size)
{
    *size = 0;
    if (chunk == mr_glibc_sentinel(arena->body_address, 0))
        return 0;
    int result = mr_glibc_read_fresh(reader, chunk + 8, size, sizeof(*size));
    *size = result < 0 ? 0 : mr_glibc_chunk_size(*size);
    return result;
}

int mr_glibc_read_arena(struct mr_glibc_reader *reader, const struct mr_glibc_ring *ring,
                        uint64_t address, struct mr_glibc_arena *arena)
{
    char bytes[HEAD_MAX + sizeof(arena->body)];
    uint64_t front_size;
    int32_t lock;

    *arena = (struct mr_glibc_arena){.address = address, .body_address = address + ring->head_size};
    int result = mr_glibc_read_fresh(reader, address, bytes, ring->head_size + sizeof(arena->body));
    if (result < 0)
        return result;
    memcpy(&arena->body, bytes + ring->head_size, sizeof(arena->body));
    if (!is_body(&arena->body, arena->body_address)) {
        arena->body = (struct mr_glibc_body){0};
        return -EAGAIN;
    }
    memcpy(&lock, bytes, sizeof(lock));
    arena->locked = lock != 0;
    if (mr_glibc_has_fastbins(ring))
        memcpy(arena->fastbins, bytes + ring->head_size - FASTBINS_SIZE, FASTBINS_SIZE);

    /* The walk of that list will say what is wrong with it. */
    (void)read_size(reader, arena, arena->body.bins[0].first, &front_size);
    arena->mark = mark_lists(arena, front_size);

    result = read_size(reader, arena, arena->body.top, &arena->top_size);
    if (result < 0 || arena->body.system_mem == 0)
        return result;
    /* Top ends where the heap does. Anything else is an old top, since handed to the program. */
    if (arena->top_size == 0 || arena->top_size > arena->body.system_mem ||
        (arena->body.top + arena->top_size) % reader->scene->space->page_size != 0) {
        arena->top_size = 0;
        return -EAGAIN;
    }
    return 0;
}
