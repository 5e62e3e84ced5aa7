/* glibc's malloc. Names of structures and fields follow malloc/malloc.c and malloc/arena.c. */
#pragma once

#include "classify/target/read.h"

#define MR_GLIBC_FASTBINS 10
#define MR_GLIBC_BINS 127
#define MR_GLIBC_ARENAS_MAX 8192 /* glibc makes eight for each processor */

/* A chunk starts with two words, prev_size and size. The low bits of size are flags. */
#define MR_GLIBC_CHUNK_HEADER 16
#define MR_GLIBC_PREV_INUSE 1
#define MR_GLIBC_IS_MMAPPED 2
#define MR_GLIBC_NON_MAIN_ARENA 4
#define MR_GLIBC_ALIGNMENT 16
#define MR_GLIBC_MIN_CHUNK 32

static inline uint64_t mr_glibc_chunk_size(uint64_t size_word)
{
    return size_word & ~UINT64_C(7);
}

/* What we use of `mp_`, malloc's struct malloc_par. */
struct mr_glibc_params {
    uint64_t n_mmaps, mmapped_mem; /* the mmapped chunks that have not been freed */
    uint64_t sbrk_base; /* the main arena's first address; 0 while another allocator is in use */
    uint64_t thp_pagesize, hp_pagesize; /* 0 unless malloc asks for such huge pages */
};

/* struct malloc_state from `top` on, which has kept its layout since glibc 2.23. */
struct mr_glibc_state {
    uint64_t top, last_remainder;
    struct {
        uint64_t first, last;
    } bins[MR_GLIBC_BINS];
    uint32_t binmap[4];
    uint64_t next, next_free, attached_threads, system_mem, max_system_mem;
};

/* One arena at one moment. */
struct mr_glibc_arena {
    uint64_t address, state_address;
    uint64_t fastbins[MR_GLIBC_FASTBINS]; /* zeros if this glibc has none */
    struct mr_glibc_state state;
    uint64_t top_size;
    uint64_t bins_hash; /* changes when a chunk enters or leaves the bins */
    bool locked;

    /* From mr_glibc_walk_bins(). */
    uint64_t binned_bytes; /* all that is free, except for the top chunk */
    bool is_stable;        /* the arena was unlocked, and the same before and after the walk */
};

/* The classifier's state. */
struct mr_glibc {
    /* glibc.c */
    bool searched_for_params;
    bool params_unrecognised; /* glibc's file has no `mp_` of a known layout */
    bool params_have_page_sizes;
    uint64_t n_mmaps_address;      /* within `mp_`; 0 until that is found */
    struct mr_glibc_params params; /* of this sample; zeros unless `has_params` */
    bool has_params;
    unsigned failed_samples; /* in a row, in which malloc had mmapped chunks and none was found */

    /* arena.c */
    uint64_t main_arena; /* 0 until it is found */
    size_t state_offset; /* of `top` in struct malloc_state */
    bool plain_links;    /* fastbins have no safe-linking, as before glibc 2.32 */

    /* heaps.c: where the chunks of the thread arenas lie in this sample, in no order. */
    struct mr_spans heaps;

    /* heaps.c: the main arena's segments outside [heap]. malloc never unmaps one. */
    struct {
        struct mr_spans known;
        uint64_t known_bytes;
        uint64_t total_bytes; /* by the arena's own count, in this sample */
        uint64_t top_end;     /* the end of the newest segment */
        uint64_t reads_left;  /* in this sample */
    } segments;

    /* mmapped.c */
    struct {
        struct mr_spans known;  /* by address */
        bool found_any;         /* in this sample or an earlier one */
        bool size_omits_header; /* some chunk had the header of glibc 2.43 */
        uint64_t samples;
        uint64_t complete_at; /* the room for chunks when the totals last agreed, or 0 */
        uint64_t cursor;      /* where the last search reached its limit */
    } mmapped;

    /* free_chunks.c, for a recording. */
    struct {
        struct mr_glibc_last_walk *items; /* in the order of the ring of arenas */
        size_t count, capacity;
    } last_walks;
    size_t recheck_turn; /* the one arena that may be walked again although it looks unchanged */
    uint64_t peak_rss;
    struct mr_token_bucket walk_reads; /* its time is the sample's number */
};

static inline bool mr_glibc_has_fastbins(const struct mr_glibc *glibc)
{
    return glibc->state_offset > MR_GLIBC_FASTBINS * sizeof(uint64_t);
}

/* glibc.c */

/* Returns the module that has malloc, or NULL. */
const struct mr_module *mr_glibc_find_module(const struct mr_classify_ctx *ctx);

/* arena.c */

/* Searches near `mp_`, and sets `main_arena` if a ring of arenas validates. */
void mr_glibc_find_main_arena(struct mr_classify_ctx *ctx, struct mr_glibc *glibc);

/*
 * These two fail with -EAGAIN if what they read makes no sense, as when the target changes it;
 * -ENODATA if a page is not resident; or -E2BIG at a limit. `arena` then has what could be read,
 * and its `state.next` is 0 if that is nothing. The second also follows every bin and fastbin. It
 * replaces `chunks`, unless that is NULL, by their chunks, in no order and partly joined.
 */
int mr_glibc_read_arena(struct mr_classify_ctx *ctx, const struct mr_glibc *glibc, uint64_t address,
                        struct mr_glibc_arena *arena);
int mr_glibc_walk_bins(struct mr_classify_ctx *ctx, struct mr_glibc *glibc, uint64_t address,
                       struct mr_glibc_arena *arena, struct mr_spans *chunks);

/*
 * Returns the address of a word in the arena that malloc reads when it needs a chunk for a block of
 * that size and has none cached. Little else touches it.
 */
uint64_t mr_glibc_bin_of_size(const struct mr_glibc *glibc, uint64_t arena, uint64_t size);

/* The same for the unsorted bin, which malloc reads before that for every size. */
uint64_t mr_glibc_unsorted_bin(const struct mr_glibc *glibc, uint64_t arena);

/* Appends the chunks in the fastbins of an arena that has been read, and fails as those do. */
int mr_glibc_walk_fastbins(struct mr_classify_ctx *ctx, struct mr_glibc *glibc,
                           struct mr_glibc_arena *arena, struct mr_spans *chunks);

/* heaps.c */

/* Returns false if there are thread arenas and none has a heap whose header is recognised. */
bool mr_glibc_claim_heaps(struct mr_classify_ctx *ctx, struct mr_glibc *glibc);
void mr_glibc_guess_heaps(struct mr_classify_ctx *ctx); /* those whose header cannot be read */

/* Begins a sample. `brk_bytes` is the part of the main arena that lies in [heap]. */
void mr_glibc_size_segments(struct mr_classify_ctx *ctx, struct mr_glibc *glibc,
                            uint64_t brk_bytes);

/* Adds the segment that starts at `span.start` with `header`. Returns its size, or 0 for none. */
uint64_t mr_glibc_try_segment(struct mr_classify_ctx *ctx, struct mr_glibc *glibc,
                              struct mr_span span, const uint64_t header[2]);
void mr_glibc_claim_segments(struct mr_classify_ctx *ctx, struct mr_glibc *glibc);

/* mmapped.c */

/* It may correct `params.mmapped_mem`. Returns false if malloc's chunks were never found. */
bool mr_glibc_claim_mmapped(struct mr_classify_ctx *ctx, struct mr_glibc *glibc);

/* free_chunks.c */

/* For a snapshot: fills in all of layout->malloc, and warns unless that is complete. */
void mr_glibc_count_all_free(struct mr_classify_ctx *ctx, struct mr_glibc *glibc);

/* For a recording: fills in its `in_use` and `free` in the samples that can afford it. */
void mr_glibc_update_free(struct mr_classify_ctx *ctx, struct mr_glibc *glibc);
