/*
 * What smaps alone says. V8 marks all that it maps with MADV_DONTFORK, and only its heap is aligned
 * to chunks. That holds from version to version, so totals never depend on a structure's format.
 */
#pragma once

#include "classify/classifier.h"

enum mr_v8_shape {
    MR_V8_SHAPE_FOREIGN, /* not V8's */
    MR_V8_SHAPE_CHUNKS,
    MR_V8_SHAPE_READ_ONLY,
    MR_V8_SHAPE_CODE,
    MR_V8_SHAPE_CODE_HEADER, /* up to Node 22, a guard page parts it from its code */
    MR_V8_SHAPE_WASM,
    MR_V8_SHAPE_RESERVED, /* no access */
    MR_V8_SHAPE_OTHER,
    MR_V8_SHAPE_COUNT,
};

enum mr_v8_likeness {
    MR_V8_UNLIKE,
    MR_V8_POSSIBLE, /* there are mappings like chunks, and nothing else speaks for it */
    MR_V8_CERTAIN,
};

enum mr_v8_shape mr_v8_shape_of(const struct mr_space *space, size_t index);

/* Is the next mapping a reservation of V8's that this one could grow into? */
bool mr_v8_has_room_after(const struct mr_space *space, size_t index);

enum mr_v8_likeness mr_v8_recognise(const struct mr_scene *scene);
