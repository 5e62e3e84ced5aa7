/* The ring of arenas: each a `struct malloc_state`, from `main_arena` round to it again. */
#pragma once

#include "classify/glibc/reader.h"

#define MR_GLIBC_FASTBINS 10
#define MR_GLIBC_BINS 127
#define MR_GLIBC_ARENAS_MAX 8192 /* glibc makes eight for each processor */

/* Where the ring is and what shape it has. Zero it to start. */
struct mr_glibc_ring {
    uint64_t main;    /* 0 until it is found */
    size_t head_size; /* of what comes before `top` */
    bool plain_links; /* fastbin links are not masked, as before glibc 2.32 */
};

/* `malloc_state` from `top` on, which has kept its shape since glibc 2.23. */
struct mr_glibc_body {
    uint64_t top, last_remainder;
    struct {
        uint64_t first, last;
    } bins[MR_GLIBC_BINS];
    uint32_t binmap[4];
    uint64_t next, next_free, attached_threads, system_mem, max_system_mem;
};

/* One arena at one moment. */
struct mr_glibc_arena {
    uint64_t address;
    uint64_t body_address;
    uint64_t fastbins[MR_GLIBC_FASTBINS]; /* zeros if this glibc has none */
    struct mr_glibc_body body;
    uint64_t top_size;
    uint64_t mark; /* a hash that changes when a chunk enters or leaves the lists */
    bool locked;
};

/* Searches around `near`, an address in malloc's other data. Leaves `ring` if nothing validates. */
void mr_glibc_find_ring(struct mr_scene *scene, uint64_t near, struct mr_glibc_ring *ring);

/* The arena after it is at `body.next`, which is 0 if even that could not be read. */
int mr_glibc_read_arena(struct mr_glibc_reader *reader, const struct mr_glibc_ring *ring,
                        uint64_t address, struct mr_glibc_arena *arena);

static inline bool mr_glibc_has_fastbins(const struct mr_glibc_ring *ring)
{
    return ring->head_size > MR_GLIBC_FASTBINS * sizeof(uint64_t);
}

/* A bin poses as a chunk whose two links are the bin's two words. Bin 0 is the unsorted one. */
static inline uint64_t mr_glibc_sentinel(uint64_t body_address, size_t bin)
{
    return body_address + 16 * bin;
}

/* The low bits of a chunk's size word are flags. */
static inline uint64_t mr_glibc_chunk_size(uint64_t word)
{
    return word & ~UINT64_C(7);
}
