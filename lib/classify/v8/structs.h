/*
 * V8's heap is made of chunks that start on a 256 KiB boundary. Each has a descriptor that names
 * the Space which owns it. No symbol describes either structure, so the formats that we know are
 * tried against the target's memory, whatever version it says it is.
 */
#pragma once

#include "base/units.h"
#include "classify/classifier.h"

#define MR_V8_CHUNK_BYTES (256 * MR_KIB)

enum mr_v8_kind {
    MR_V8_UNREAD,   /* its header is not resident */
    MR_V8_NO_CHUNK, /* the header does not validate */
    MR_V8_POOLED,   /* in no space, and kept for the next that wants a chunk */
    MR_V8_NEW,
    MR_V8_OLD,
    MR_V8_CODE,
    MR_V8_MAP, /* up to V8 10 */
    MR_V8_SHARED,
    MR_V8_TRUSTED,
    MR_V8_NEW_LARGE, /* from here on, a chunk holds one object */
    MR_V8_LARGE,
    MR_V8_CODE_LARGE,
    MR_V8_SHARED_LARGE,
    MR_V8_TRUSTED_LARGE,
    MR_V8_KIND_COUNT,
};

/* Offsets in bytes. */
struct mr_v8_format {
    bool detached;  /* the descriptor is malloc's, and the chunk's second word points at it */
    unsigned flags; /* in the chunk */
    struct {
        unsigned size, heap, area_start, area_end, allocated, high_water, owner;
        unsigned next; /* the previous one follows */
    } page;
    struct {
        unsigned first; /* of its pages; the last one follows */
        unsigned paged_used, large_used;
        unsigned is_to_space; /* the current page follows */
    } space;
    enum mr_v8_kind kinds[13]; /* by AllocationSpace */
};

/* A chunk's descriptor. */
struct mr_v8_page {
    uint64_t descriptor, heap, owner, next, previous;
    struct mr_span chunk, area; /* objects lie in the area */
    uint64_t allocated;
    uint64_t high_water; /* an address; it lags behind allocation */
};

struct mr_v8_space {
    enum mr_v8_kind kind;
    uint64_t heap, first, last;
    uint64_t used;    /* with what is set aside for allocation; MR_ABSENT if it does not validate */
    uint64_t current; /* the new space's page that is being filled; 0 for any other */
};

/* These return false for what cannot be read or does not validate. */
bool mr_v8_read_page(struct mr_scene *scene, const struct mr_v8_format *format, uint64_t descriptor,
                     struct mr_v8_page *page);
bool mr_v8_read_space(struct mr_scene *scene, const struct mr_v8_format *format, uint64_t address,
                      struct mr_v8_space *space);

/* `page` is filled for MR_V8_POOLED and above. */
enum mr_v8_kind mr_v8_read_chunk(struct mr_scene *scene, const struct mr_v8_format *format,
                                 uint64_t address, struct mr_v8_page *page);

/* The format in which `address` is a chunk of a sound old space, or NULL. */
const struct mr_v8_format *mr_v8_find_format(struct mr_scene *scene, uint64_t address);
