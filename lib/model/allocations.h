/*
 * The tracker's counts of who allocated what. An origin is a library or a call site, and its
 * account holds its totals. An origin is sent once, and its account whenever it changes. Sizes are
 * exact bytes, summed over a tree by name. A site's sizes are estimates unless every allocation was
 * sampled.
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

/* This limit includes the NUL. Names are raw bytes and never NULL, and a store cuts longer ones. */
#define MR_ORIGIN_NAME_BYTES 256

/* The figures of an account are capped at this value, which JSON still holds exactly. */
#define MR_ACCOUNT_MAX (UINT64_C(1) << 53)

/* The library of a frame in one of these languages. */
#define MR_JAVA_LIBRARY "[java]"
#define MR_PYTHON_LIBRARY "[python]"
#define MR_JAVASCRIPT_LIBRARY "[javascript]"

struct mr_frame {
    const char *function; /* without a symbol, the offset in the library: "0x1a2b" */
    const char *library;  /* the base name */
    const char *file;     /* "" if unknown */
    uint32_t line;        /* 0 if unknown */
};

/* An origin is a library or a call site. No two origins of a run have the same names. */
struct mr_origin {
    uint32_t id;                   /* 0, 1, 2... as they are sent; below MR_ORIGINS_MAX */
    const char *library;           /* of a library; a site's is that of its blamed frame */
    const struct mr_frame *frames; /* the innermost first */
    size_t depth;                  /* 0 for a library; up to MR_ORIGIN_DEPTH_MAX */
    size_t blamed;                 /* the first frame outside the support libraries */
};

/* An account holds totals, which start at 0. A library's account includes those of its sites. */
struct mr_account {
    uint32_t origin;
    uint64_t live, blocks;      /* in the processes that are running */
    uint64_t allocated;         /* by all processes, since the start */
    uint64_t mapped;            /* anonymous mappings of its own; not part of `live` */
    uint64_t left, left_blocks; /* what the processes that have exited held at their end */
    uint64_t left_mapped;
};

/* Returns the sum, capped at MR_ACCOUNT_MAX. */
uint64_t mr_account_add(uint64_t a, uint64_t b);

/* Adds each figure of `more` with mr_account_add(). */
void mr_account_merge(struct mr_account *sum, const struct mr_account *more);

/*
 * From revision 1 on, a peak includes what exited processes left. A replay follows the revision in
 * its file, so that it gives the figures that the run gave.
 */
#define MR_ALLOCATIONS_REVISION 1

/*
 * This event is sent at each interval even if nothing changed, before each phase's event, and
 * before the end. Each account's origin was sent earlier.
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
    uint32_t number; /* 0, 1, 2... in the order in which they were stored */
    char names[];
};

struct mr_kept_origin {
    const char *library;
    size_t depth, blamed;
    const struct mr_kept_frame *stack[];
};

/* A store's entries never move or change, so a report can share the store of its analysis. */
struct mr_origins {
    const struct mr_kept_origin **items; /* by id */
    size_t count, capacity;
    uint32_t frame_count;
    void *frames; /* a tsearch() tree */
    size_t users;
};

/*
 * These store a copy and return it, or NULL when memory is out. They create the store if `*origins`
 * is NULL.
 */
const struct mr_kept_frame *mr_origins_keep_frame(struct mr_origins **origins,
                                                  const struct mr_frame *frame);
const struct mr_kept_origin *mr_origins_keep(struct mr_origins **origins,
                                             const struct mr_origin *origin);

/* All of these take NULL as an empty store. */
size_t mr_origins_count(const struct mr_origins *origins);
/* true if `id` may be next */
bool mr_origins_expect(const struct mr_origins *origins, uint32_t id);
struct mr_origins *mr_origins_share(struct mr_origins *origins);
void mr_origins_releasep(struct mr_origins **origins);

/* The first orders origins by library and function. The second breaks ties by file and line. */
int mr_origin_compare_names(const struct mr_kept_origin *a, const struct mr_kept_origin *b);
int mr_origin_compare(const struct mr_kept_origin *a, const struct mr_kept_origin *b);
