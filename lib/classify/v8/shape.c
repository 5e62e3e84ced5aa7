#include "classify/v8/shape.h"

#include <string.h>

#include "base/array.h"
#include "classify/v8/structs.h"

#define WASM_PAGE (64 * MR_KIB)
#define WASM_GUARD_MIN (4 * MR_GIB) /* so that no 32-bit index and offset can leave it */
#define CHUNKS_MIN 4                /* an empty script has more than twice as many */

static uint64_t size_of(const struct mr_mapping *mapping)
{
    return mapping->end - mapping->start;
}

static bool is_marked(const struct mr_mapping *mapping)
{
    return (mapping->flags & MR_MAP_DONTFORK) && mr_mapping_is_anonymous(mapping);
}

/* The marked mapping that starts where this one ends, or NULL. */
static const struct mr_mapping *after(const struct mr_space *space, size_t index)
{
    const struct mr_mapping *next = &space->items[index + 1];

    return index + 1 < space->count && next->start == space->items[index].end && is_marked(next)
               ? next
               : NULL;
}

bool mr_v8_has_room_after(const struct mr_space *space, size_t index)
{
    const struct mr_mapping *next = after(space, index);

    return next && !(next->flags & MR_MAP_ACCESS);
}

static bool is_code_header(const struct mr_space *space, size_t index)
{
    const struct mr_mapping *code = after(space, index + 1);

    return code && (code->flags & MR_MAP_EXEC) &&
           code->start - space->items[index].start < MR_V8_CHUNK_BYTES;
}

enum mr_v8_shape mr_v8_shape_of(const struct mr_space *space, size_t index)
{
    const struct mr_mapping *mapping = &space->items[index];
    const bool aligned = mapping->start % MR_V8_CHUNK_BYTES == 0;

    if (!is_marked(mapping))
        return MR_V8_SHAPE_FOREIGN;
    if (!(mapping->flags & MR_MAP_ACCESS))
        return MR_V8_SHAPE_RESERVED;
    if (mapping->flags & MR_MAP_EXEC)
        return MR_V8_SHAPE_CODE;
    if (mr_v8_has_room_after(space, index)) {
        if (size_of(mapping) % WASM_PAGE == 0 && size_of(mapping + 1) >= WASM_GUARD_MIN)
            return MR_V8_SHAPE_WASM;
        if (aligned && is_code_header(space, index))
            return MR_V8_SHAPE_CODE_HEADER;
    }
    if (!aligned)
        return MR_V8_SHAPE_OTHER;
    if (mapping->flags & MR_MAP_WRITE)
        return MR_V8_SHAPE_CHUNKS;

    /* A table of pointers starts with a read-only segment. */
    return after(space, index) ? MR_V8_SHAPE_OTHER : MR_V8_SHAPE_READ_ONLY;
}

static bool has_node_program(const struct mr_scene *scene)
{
    MR_FOR_EACH(module, scene->modules) {
        if (strcmp(module->name, "node") == 0 || strcmp(module->name, "nodejs") == 0)
            return true;
    }
    return false;
}

enum mr_v8_likeness mr_v8_recognise(const struct mr_scene *scene)
{
    uint64_t chunks = 0;
    bool has_code = false;

    if (mr_scene_find_module(scene, "libnode.so") || mr_scene_find_module(scene, "libv8.so"))
        return MR_V8_CERTAIN;
    for (size_t i = 0; i < scene->space->count; i++) {
        const enum mr_v8_shape shape = mr_v8_shape_of(scene->space, i);

        has_code = has_code || shape == MR_V8_SHAPE_CODE;
        if (shape == MR_V8_SHAPE_CHUNKS)
            chunks += size_of(&scene->space->items[i]) / MR_V8_CHUNK_BYTES;
    }
    if (chunks < CHUNKS_MIN)
        return MR_V8_UNLIKE;
    return has_code || has_node_program(scene) ? MR_V8_CERTAIN : MR_V8_POSSIBLE;
}
