#include "classify/v8/shape.h"

#include <string.h>

#include "base/array.h"
#include "classify/v8/structs.h"

#define WASM_PAGE (64 * MR_KIB)
#define WASM_GUARD_MIN (4 * MR_GIB) /* so that no 32-bit index and offset can leave it */
#define CHUNKS_MIN 4                /* an empty script has more than twice as many */

/* V8 asks for random addresses below this. The kernel's own choices lie above, near the stack. */
#define RANDOM_ADDRESS_LIMIT (UINT64_C(1) << 46)
#define MIMALLOC_SEGMENT (32 * MR_MIB) /* mimalloc asks for low addresses too */

#define CAGE_BYTES (4 * MR_GIB) /* and its alignment */
#define TRUSTED_BYTES MR_GIB    /* aligned as the cage is */
#define SANDBOX_BYTES (1024 * MR_GIB)
#define CODE_RANGE_MIN (64 * MR_MIB) /* more than an executable stack */

static uint64_t size_of(const struct mr_mapping *mapping)
{
    return mapping->end - mapping->start;
}

static bool is_aligned(const struct mr_mapping *mapping)
{
    return mapping->start % MR_V8_CHUNK_BYTES == 0;
}

/* Without MADV_DONTFORK this is weak: malloc's arenas have MAP_NORESERVE too. */
static bool has_v8_flags(const struct mr_v8_map *map, const struct mr_mapping *mapping)
{
    const bool noreserve =
        (mapping->flags & (MR_MAP_NORESERVE | MR_MAP_HAS_VMFLAGS)) != MR_MAP_HAS_VMFLAGS;

    return (map->build == MR_V8_DONTFORK ? (mapping->flags & MR_MAP_DONTFORK) != 0 : noreserve) &&
           mr_mapping_is_anonymous(mapping);
}

/* The mapping with V8's flags that starts where this one ends, or NULL. */
static const struct mr_mapping *after(const struct mr_v8_map *map, size_t index)
{
    const struct mr_mapping *mapping = &map->space->items[index];

    return index + 1 < map->space->count && mapping[1].start == mapping->end &&
                   has_v8_flags(map, mapping + 1)
               ? mapping + 1
               : NULL;
}

bool mr_v8_has_room_after(const struct mr_v8_map *map, size_t index)
{
    const struct mr_mapping *next = after(map, index);

    return map->build != MR_V8_CAGED && next && !(next->flags & MR_MAP_ACCESS);
}

static bool is_code_header(const struct mr_v8_map *map, size_t index)
{
    const struct mr_mapping *code = after(map, index + 1);

    return code && (code->flags & MR_MAP_EXEC) &&
           code->start - map->space->items[index].start < MR_V8_CHUNK_BYTES;
}

static bool is_scattered_chunk(const struct mr_v8_map *map, size_t index)
{
    const struct mr_space *space = map->space;
    const struct mr_mapping *mapping = &space->items[index];
    const struct mr_mapping *last = &space->items[space->count - 1];

    return is_aligned(mapping) && mapping->end <= RANDOM_ADDRESS_LIMIT &&
           last->start > RANDOM_ADDRESS_LIMIT && mapping->name[0] == '\0' &&
           (mapping->start | mapping->end) % MIMALLOC_SEGMENT != 0 && !after(map, index) &&
           (index == 0 || mapping[-1].end != mapping->start);
}

static bool lies_in(const struct mr_mapping *mapping, struct mr_span span)
{
    return mapping->start >= span.start && mapping->start < span.end;
}

static enum mr_v8_shape shape_beside_cage(const struct mr_v8_map *map,
                                          const struct mr_mapping *mapping)
{
    if (!mr_mapping_is_anonymous(mapping))
        return MR_V8_SHAPE_FOREIGN;
    if (mapping->flags & MR_MAP_EXEC)
        return size_of(mapping) >= CODE_RANGE_MIN || (mapping->flags & MR_MAP_NORESERVE)
                   ? MR_V8_SHAPE_CODE
                   : MR_V8_SHAPE_FOREIGN;
    if (!lies_in(mapping, map->cage) && !lies_in(mapping, map->trusted))
        return lies_in(mapping, map->sandbox) ? MR_V8_SHAPE_SANDBOX : MR_V8_SHAPE_FOREIGN;
    if (!(mapping->flags & MR_MAP_ACCESS))
        return MR_V8_SHAPE_RESERVED;
    return mapping->flags & MR_MAP_WRITE ? MR_V8_SHAPE_CHUNKS : MR_V8_SHAPE_READ_ONLY;
}

enum mr_v8_shape mr_v8_shape_of(const struct mr_v8_map *map, size_t index)
{
    const struct mr_mapping *mapping = &map->space->items[index];

    if (map->build == MR_V8_CAGED)
        return shape_beside_cage(map, mapping);
    if (!has_v8_flags(map, mapping))
        return MR_V8_SHAPE_FOREIGN;
    if (!(mapping->flags & MR_MAP_ACCESS))
        return MR_V8_SHAPE_RESERVED;
    if (mapping->flags & MR_MAP_EXEC)
        return MR_V8_SHAPE_CODE;
    if (mr_v8_has_room_after(map, index)) {
        if (size_of(mapping) % WASM_PAGE == 0 && size_of(mapping + 1) >= WASM_GUARD_MIN)
            return MR_V8_SHAPE_WASM;
        if (is_aligned(mapping) && is_code_header(map, index))
            return MR_V8_SHAPE_CODE_HEADER;
    }
    if (map->build == MR_V8_SCATTERED && !is_scattered_chunk(map, index))
        return MR_V8_SHAPE_FOREIGN;
    if (!is_aligned(mapping))
        return MR_V8_SHAPE_OTHER;
    if (mapping->flags & MR_MAP_WRITE)
        return MR_V8_SHAPE_CHUNKS;

    /* A table of pointers starts with a read-only segment. */
    return after(map, index) ? MR_V8_SHAPE_OTHER : MR_V8_SHAPE_READ_ONLY;
}

/* The index of the last of the anonymous mappings that follow `first` with no hole. */
static size_t end_of_run(const struct mr_space *space, size_t first)
{
    while (first + 1 < space->count && space->items[first + 1].start == space->items[first].end &&
           mr_mapping_is_anonymous(&space->items[first + 1]))
        first++;
    return first;
}

/* A cage starts with the read-only space, in its first or second chunk. */
static bool starts_cage(const struct mr_mapping *mapping, struct mr_span run)
{
    const uint64_t base = mapping->start - mapping->start % CAGE_BYTES;

    return (mapping->flags & MR_MAP_ACCESS) == MR_MAP_READ && is_aligned(mapping) &&
           mapping->start - base <= MR_V8_CHUNK_BYTES && base >= run.start &&
           run.end - base >= CAGE_BYTES;
}

static void find_cage(struct mr_v8_map *map)
{
    const struct mr_space *space = map->space;

    for (size_t first = 0, last; first < space->count; first = last + 1) {
        last = mr_mapping_is_anonymous(&space->items[first]) ? end_of_run(space, first) : first;
        const struct mr_span run = {space->items[first].start, space->items[last].end};

        if (last > first && run.start % CAGE_BYTES == 0 && run.end - run.start == TRUSTED_BYTES &&
            !(space->items[first].flags & MR_MAP_ACCESS))
            map->trusted = run;
        for (size_t i = first; i < last && map->cage.end == 0; i++) {
            const uint64_t base = space->items[i].start - space->items[i].start % CAGE_BYTES;

            if (!starts_cage(&space->items[i], run))
                continue;
            map->cage = (struct mr_span){base, base + CAGE_BYTES};
            if (run.end - base >= SANDBOX_BYTES)
                map->sandbox = (struct mr_span){base, base + SANDBOX_BYTES};
        }
    }
}

static bool has_node_program(const struct mr_scene *scene)
{
    MR_FOR_EACH(module, scene->modules) {
        if (strcmp(module->name, "node") == 0 || strcmp(module->name, "nodejs") == 0)
            return true;
    }
    return false;
}

static bool has_v8_library(const struct mr_scene *scene)
{
    return mr_scene_find_module(scene, "libnode.so") || mr_scene_find_module(scene, "libv8.so");
}

/* How much the process looks like the map's build. */
static enum mr_v8_likeness compare_with_build(const struct mr_v8_map *map,
                                              const struct mr_scene *scene)
{
    uint64_t chunks = 0;
    bool has_code = false;

    for (size_t i = 0; i < map->space->count; i++) {
        const struct mr_mapping *mapping = &map->space->items[i];
        const enum mr_v8_shape shape = mr_v8_shape_of(map, i);

        has_code = has_code || shape == MR_V8_SHAPE_CODE;
        if (shape == MR_V8_SHAPE_CHUNKS &&
            (map->build != MR_V8_SCATTERED || size_of(mapping) == MR_V8_CHUNK_BYTES))
            chunks += size_of(mapping) / MR_V8_CHUNK_BYTES;
    }
    if (chunks < CHUNKS_MIN)
        return MR_V8_UNLIKE;
    return has_code || has_node_program(scene) || map->sandbox.end != 0 ? MR_V8_CERTAIN
                                                                        : MR_V8_POSSIBLE;
}

enum mr_v8_likeness mr_v8_map_read(struct mr_v8_map *map, const struct mr_scene *scene)
{
    static const enum mr_v8_build builds[] = {MR_V8_CAGED, MR_V8_DONTFORK, MR_V8_SCATTERED};
    enum mr_v8_likeness likeness = MR_V8_UNLIKE;

    *map = (struct mr_v8_map){.space = scene->space};
    find_cage(map);
    for (size_t i = map->cage.end == 0; i < MR_COUNT_OF(builds) && likeness == MR_V8_UNLIKE; i++) {
        map->build = builds[i];
        likeness = compare_with_build(map, scene);
    }
    /* With no heap to go by, only the flag is evidence. */
    if (likeness == MR_V8_UNLIKE)
        map->build = MR_V8_DONTFORK;
    return has_v8_library(scene) ? MR_V8_CERTAIN : likeness;
}
