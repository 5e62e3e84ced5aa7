/*
 * What smaps alone says. Only V8's heap is aligned to chunks. That holds from version to version,
 * so totals never depend on a structure's format. Builds differ in what sets V8's mappings apart.
 */
#pragma once

#include "classify/classifier.h"

enum mr_v8_build {
    MR_V8_DONTFORK,  /* current Node: every mapping has MADV_DONTFORK */
    MR_V8_SCATTERED, /* older Node: each chunk is mapped alone, at a random address */
    MR_V8_CAGED,     /* pointer compression, as in Chromium: the heap is in one reservation */
};

/* Where to look for V8's mappings in one address space. */
struct mr_v8_map {
    const struct mr_space *space;
    enum mr_v8_build build;
    struct mr_span cage, trusted, sandbox; /* of MR_V8_CAGED; the last two may be empty */
};

enum mr_v8_shape {
    MR_V8_SHAPE_FOREIGN, /* not V8's */
    MR_V8_SHAPE_CHUNKS,
    MR_V8_SHAPE_READ_ONLY,
    MR_V8_SHAPE_CODE,
    MR_V8_SHAPE_CODE_HEADER, /* up to Node 22, a guard page parts it from its code */
    MR_V8_SHAPE_WASM,
    MR_V8_SHAPE_SANDBOX,  /* in the sandbox, and outside the heap's cage */
    MR_V8_SHAPE_RESERVED, /* no access */
    MR_V8_SHAPE_OTHER,
    MR_V8_SHAPE_COUNT,
};

enum mr_v8_likeness {
    MR_V8_UNLIKE,
    MR_V8_POSSIBLE, /* there are mappings like chunks, and nothing else speaks for it */
    MR_V8_CERTAIN,
};

/* Fills `map` for any process, and says how much it looks like V8. */
enum mr_v8_likeness mr_v8_map_read(struct mr_v8_map *map, const struct mr_scene *scene);

enum mr_v8_shape mr_v8_shape_of(const struct mr_v8_map *map, size_t index);

/* Is the next mapping a reservation of V8's that this one could grow into? */
bool mr_v8_has_room_after(const struct mr_v8_map *map, size_t index);
