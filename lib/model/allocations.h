/*
 * Who allocated what, as the tracker counted it. An origin is named once, and its account is sent
 * whenever it changes. Sizes are exact bytes, summed over a tree by name; a site's are estimates
 * unless every allocation was sampled.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum mr_track_mode {
    MR_TRACK_OFF,
    MR_TRACK_SUMMARY,
    MR_TRACK_DETAIL,
    MR_TRACK_MODE_COUNT
};

extern const char *const mr_track_mode_names[MR_TRACK_MODE_COUNT];

#define MR_ORIGINS_MAX 32768 /* libraries and sites together */
#define MR_ORIGIN_DEPTH_MAX 64

/* With the NUL. Names are raw bytes, never NULL; whoever keeps a longer one cuts it. */
#define MR_ORIGIN_NAME_BYTES 256

/* Whoever keeps a figure of an account caps it here, where JSON still holds it exactly. */
#define MR_ACCOUNT_MAX (UINT64_C(1) << 53)

struct mr_frame {
    const char *function; /* without a symbol, the offset in the library: "0x1a2b" */
    const char *library;  /* the base name */
    const char *file;     /* "" if unknown */
    uint32_t line;        /* 0 if unknown */
};

/* A library, or a call site. No two of a run have the same names. */
struct mr_origin {
    uint32_t id;                   /* 0, 1, 2... as they are sent; below MR_ORIGINS_MAX */
    const char *library;           /* of a library; a site's is that of its blamed frame */
    const struct mr_frame *frames; /* the innermost first */
    size_t depth;                  /* 0 for a library; up to MR_ORIGIN_DEPTH_MAX */
    size_t blamed;                 /* the first frame outside the support libraries */
};

/* Totals, not changes. A library's account includes its sites'. Before its first, all are 0. */
struct mr_account {
    uint32_t origin;
    uint64_t live, blocks;      /* in the processes that are running */
    uint64_t allocated;         /* ever, by all of them */
    uint64_t mapped;            /* anonymous mappings of its own; not part of `live` */
    uint64_t left, left_blocks; /* what the processes that have exited held at their end */
    uint64_t left_mapped;
};

/* A sum that stops at MR_ACCOUNT_MAX. */
uint64_t mr_account_add(uint64_t a, uint64_t b);

/* Adds each figure in that way. */
void mr_account_merge(struct mr_account *sum, const struct mr_account *more);

/* From 1 on, a peak includes what exited processes left. A replay gives what its run gave. */
#define MR_ALLOCATIONS_REVISION 1

/*
 * Sent at each interval even if nothing changed, before each phase's event, and before the end.
 * Each account's origin was sent earlier.
 */
struct mr_allocations {
    enum mr_track_mode mode; /* never MR_TRACK_OFF */
    uint64_t sample_bytes;   /* mean distance between samples: 1 for all, 0 in summary mode */
    uint64_t tracker_bytes;  /* the tracker's own memory in the running processes, with trailers */
    uint64_t overflow;       /* how often so far a table was full, so that an owner was lost */
    uint64_t revision;       /* MR_ALLOCATIONS_REVISION; 0 in a recording of release 0.1 */
    const struct mr_account *changed; /* the others are as they were */
    size_t count;
};

/* A store keeps each distinct frame once. Its names are valid UTF-8, and cut to the limit. */
struct mr_kept_frame {
    struct mr_frame frame;
    uint32_t number; /* 0, 1, 2... as they came */
    char names[];
};

struct mr_kept_origin {
    const char *library;
    size_t depth, blamed;
    const struct mr_kept_frame *stack[];
};

/* Nothing in it moves or changes once it is kept, so a report shares its analysis' store. */
struct mr_origins {
    const struct mr_kept_origin **items; /* by id */
    size_t count, capacity;
    uint32_t frame_count;
    void *frames; /* a tsearch() tree */
    size_t users;
};

/* Both make the store if `*origins` is NULL, and return NULL when memory is out. */
const struct mr_kept_frame *mr_origins_keep_frame(struct mr_origins **origins,
                                                  const struct mr_frame *frame);
const struct mr_kept_origin *mr_origins_keep(struct mr_origins **origins,
                                             const struct mr_origin *origin);

/* All of these take NULL as an empty store. */
size_t mr_origins_count(const struct mr_origins *origins);
bool mr_origins_expect(const struct mr_origins *origins, uint32_t id); /* it is next, and fits */
struct mr_origins *mr_origins_share(struct mr_origins *origins);
void mr_origins_releasep(struct mr_origins **origins);

/* An order by libraries and functions, and among those that are equal in it, by files and lines. */
int mr_origin_compare_names(const struct mr_kept_origin *a, const struct mr_kept_origin *b);
int mr_origin_compare(const struct mr_kept_origin *a, const struct mr_kept_origin *b);
