/* Tells V8's mappings from others, and from each other, by smaps alone. */
#include "classify/v8/v8.h"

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

static bool is_aligned(const struct mr_mapping *mapping)
{
    return mapping->start % MR_V8_CHUNK_BYTES == 0;
}

/* Without MADV_DONTFORK this test is weak, since malloc's heaps have MAP_NORESERVE too. */
static bool has_v8_flags(const struct mr_v8_mappings *map, const struct mr_mapping *mapping)
{
    const bool noreserve =
        (mapping->flags & (MR_MAP_NORESERVE | MR_MAP_HAS_VMFLAGS)) != MR_MAP_HAS_VMFLAGS;

    return (map->build == MR_V8_DONTFORK ? (mapping->flags & MR_MAP_DONTFORK) != 0 : noreserve) &&
           mr_mapping_is_anonymous(mapping);
}

/* Returns the mapping with V8's flags that starts where this one ends, or NULL. */
static const struct mr_mapping *next_v8_mapping(const struct mr_v8_mappings *map, size_t index)
{
    const struct mr_mapping *mapping = &map->space->items[index];

    return index + 1 < map->space->count && mapping[1].start == mapping->end &&
                   has_v8_flags(map, mapping + 1)
               ? mapping + 1
               : NULL;
}

bool mr_v8_has_room_after(const struct mr_v8_mappings *map, size_t index)
{
    const struct mr_mapping *next = next_v8_mapping(map, index);

    return map->build != MR_V8_CAGED && next && !(next->flags & MR_MAP_ACCESS);
}

static bool is_code_header(const struct mr_v8_mappings *map, size_t index)
{
    const struct mr_mapping *code = next_v8_mapping(map, index + 1);

    return code && (code->flags & MR_MAP_EXEC) &&
           code->start - map->space->items[index].start < MR_V8_CHUNK_BYTES;
}

static bool is_scattered_chunk(const struct mr_v8_mappings *map, size_t index)
{
    const struct mr_space *space = map->space;
    const struct mr_mapping *mapping = &space->items[index];
    const struct mr_mapping *last = &space->items[space->count - 1];

    return is_aligned(mapping) && mapping->end <= RANDOM_ADDRESS_LIMIT &&
           last->start > RANDOM_ADDRESS_LIMIT && mapping->name[0] == '\0' &&
           (mapping->start | mapping->end) % MIMALLOC_SEGMENT != 0 &&
           !next_v8_mapping(map, index) && (index == 0 || mapping[-1].end != mapping->start);
}

static bool lies_in(const struct mr_mapping *mapping, struct mr_span span)
{
    return mapping->start >= span.start && mapping->start < span.end;
}

static enum mr_v8_mapping_kind kind_in_caged_build(const struct mr_v8_mappings *map,
                                                   const struct mr_mapping *mapping)
{
    if (!mr_mapping_is_anonymous(mapping))
        return MR_V8_MAPPING_FOREIGN;
    if (mapping->flags & MR_MAP_EXEC)
        return mr_mapping_bytes(mapping) >= CODE_RANGE_MIN || (mapping->flags & MR_MAP_NORESERVE)
                   ? MR_V8_MAPPING_CODE
                   : MR_V8_MAPPING_FOREIGN;
    if (!lies_in(mapping, map->cage) && !lies_in(mapping, map->trusted))
        return lies_in(mapping, map->sandbox) ? MR_V8_MAPPING_SANDBOX : MR_V8_MAPPING_FOREIGN;
    if (!(mapping->flags & MR_MAP_ACCESS))
        return MR_V8_MAPPING_RESERVED;
    return mapping->flags & MR_MAP_WRITE ? MR_V8_MAPPING_CHUNKS : MR_V8_MAPPING_READ_ONLY;
}

enum mr_v8_mapping_kind mr_v8_kind_of_mapping(const struct mr_v8_mappings *map, size_t index)
{
    const struct mr_mapping *mapping = &map->space->items[index];

    if (map->build == MR_V8_CAGED)
        return kind_in_caged_build(map, mapping);
    if (!has_v8_flags(map, mapping))
        return MR_V8_MAPPING_FOREIGN;
    if (!(mapping->flags & MR_MAP_ACCESS))
        return MR_V8_MAPPING_RESERVED;
    if (mapping->flags & MR_MAP_EXEC)
        return MR_V8_MAPPING_CODE;
    if (mr_v8_has_room_after(map, index)) {
        if (mr_mapping_bytes(mapping) % WASM_PAGE == 0 &&
            mr_mapping_bytes(mapping + 1) >= WASM_GUARD_MIN)
            return MR_V8_MAPPING_WASM;
        if (is_aligned(mapping) && is_code_header(map, index))
            return MR_V8_MAPPING_CODE_HEADER;
    }
    if (map->build == MR_V8_SCATTERED && !is_scattered_chunk(map, index))
        return MR_V8_MAPPING_FOREIGN;
    if (!is_aligned(mapping))
        return MR_V8_MAPPING_OTHER;
    if (mapping->flags & MR_MAP_WRITE)
        return MR_V8_MAPPING_CHUNKS;

    /* A table of pointers starts with a read-only segment. */
    return next_v8_mapping(map, index) ? MR_V8_MAPPING_OTHER : MR_V8_MAPPING_READ_ONLY;
}

static void find_cage(struct mr_v8_mappings *map)
{
    for (struct mr_span run = {0};
         mr_space_next_run(map->space, &run, TRUSTED_BYTES, mr_mapping_is_anonymous);) {
        const struct mr_mapping *mapping = mr_space_find(map->space, run.start);

        if (mapping->end < run.end && run.start % CAGE_BYTES == 0 &&
            mr_span_bytes(run) == TRUSTED_BYTES && !(mapping->flags & MR_MAP_ACCESS))
            map->trusted = run;
        for (; mapping->end < run.end && map->cage.end == 0; mapping++) {
            const uint64_t base = mapping->start & -CAGE_BYTES;

            /* A cage starts with the read-only space, in its first or second chunk. */
            if ((mapping->flags & MR_MAP_ACCESS) != MR_MAP_READ || !is_aligned(mapping) ||
                mapping->start - base > MR_V8_CHUNK_BYTES || base < run.start ||
                run.end - base < CAGE_BYTES)
                continue;
            map->cage = (struct mr_span){base, base + CAGE_BYTES};
            if (run.end - base >= SANDBOX_BYTES)
                map->sandbox = (struct mr_span){base, base + SANDBOX_BYTES};
        }
    }
}

static bool has_node_program(const struct mr_classify_ctx *ctx)
{
    MR_FOR_EACH(module, &ctx->modules) {
        if (strcmp(module->name, "node") == 0 || strcmp(module->name, "nodejs") == 0)
            return true;
    }
    return false;
}

/* Tells whether the process has V8, if V8 were of the build that `map` names. */
static enum mr_v8_presence detect_build(const struct mr_v8_mappings *map,
                                        const struct mr_classify_ctx *ctx)
{
    uint64_t chunks = 0;
    bool has_code = false;

    for (size_t i = 0; i < map->space->count; i++) {
        const struct mr_mapping *mapping = &map->space->items[i];
        const enum mr_v8_mapping_kind kind = mr_v8_kind_of_mapping(map, i);

        has_code = has_code || kind == MR_V8_MAPPING_CODE;
        if (kind == MR_V8_MAPPING_CHUNKS &&
            (map->build != MR_V8_SCATTERED || mr_mapping_bytes(mapping) == MR_V8_CHUNK_BYTES))
            chunks += mr_mapping_bytes(mapping) / MR_V8_CHUNK_BYTES;
    }
    if (chunks < CHUNKS_MIN)
        return MR_V8_ABSENT;
    return has_code || has_node_program(ctx) || map->sandbox.end != 0 ? MR_V8_CERTAIN
                                                                      : MR_V8_POSSIBLE;
}

enum mr_v8_presence mr_v8_detect(const struct mr_classify_ctx *ctx, struct mr_v8_mappings *map)
{
    static const enum mr_v8_build builds[] = {MR_V8_CAGED, MR_V8_DONTFORK, MR_V8_SCATTERED};
    enum mr_v8_presence presence = MR_V8_ABSENT;

    *map = (struct mr_v8_mappings){.space = ctx->space};
    find_cage(map);
    for (size_t i = map->cage.end == 0; i < MR_COUNT_OF(builds) && presence == MR_V8_ABSENT; i++) {
        map->build = builds[i];
        presence = detect_build(map, ctx);
    }
    /* Without a heap to show the build, only MADV_DONTFORK counts as evidence. */
    if (presence == MR_V8_ABSENT)
        map->build = MR_V8_DONTFORK;
    if (mr_find_module(ctx, "libnode.so") || mr_find_module(ctx, "libv8.so"))
        return MR_V8_CERTAIN;
    return presence;
}
