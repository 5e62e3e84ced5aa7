/*
 * V8, as in Node. The shape of a mapping gives its category. Where the chunks' headers validate,
 * they add the space, tell pooled chunks from the heap, and lead to the used bytes.
 */
#include "base/array.h"
#include "classify/table.h"
#include "classify/v8/shape.h"
#include "classify/v8/used.h"

/* Chunks to try for the format, in one sample. Most of a small heap may be new space. */
#define FORMAT_BUDGET 32
#define THOROUGH_FORMAT_BUDGET 4096

struct v8 {
    bool recognised;
    struct mr_v8_map map;              /* of this sample */
    const struct mr_v8_format *format; /* NULL until one validates */
    size_t cursor;                     /* the mapping to try next for that */
    size_t tried;                      /* chunks that did not give it */
    struct mr_v8_chunk_table table;
    struct mr_v8_used used;
};

struct verdict {
    enum mr_category category;
    enum mr_evidence evidence;
    const char *label;
};

static const struct verdict by_shape[MR_V8_SHAPE_COUNT] = {
    [MR_V8_SHAPE_CHUNKS] = {MR_HEAP, MR_EVIDENCE_NAME, "V8 heap"},
    [MR_V8_SHAPE_READ_ONLY] = {MR_HEAP, MR_EVIDENCE_NAME, "read-only space"},
    [MR_V8_SHAPE_CODE] = {MR_CODE_CACHE, MR_EVIDENCE_NAME, "V8 code"},
    [MR_V8_SHAPE_CODE_HEADER] = {MR_CODE_CACHE, MR_EVIDENCE_NAME, "V8 code"},
    [MR_V8_SHAPE_WASM] = {MR_RUNTIME_OTHER, MR_EVIDENCE_SHAPE, "wasm memory"},
    [MR_V8_SHAPE_SANDBOX] = {MR_RUNTIME_OTHER, MR_EVIDENCE_SHAPE, "V8 sandbox"},
    [MR_V8_SHAPE_RESERVED] = {MR_RUNTIME_OTHER, MR_EVIDENCE_NAME, "V8 reservation"},
    [MR_V8_SHAPE_OTHER] = {MR_RUNTIME_OTHER, MR_EVIDENCE_NAME, "other V8 memory"},
};

static const struct verdict by_kind[MR_V8_KIND_COUNT] = {
    [MR_V8_POOLED] = {MR_RUNTIME_OTHER, MR_EVIDENCE_HEADER, "pooled chunks"},
    [MR_V8_NEW] = {MR_HEAP, MR_EVIDENCE_HEADER, "new space"},
    [MR_V8_OLD] = {MR_HEAP, MR_EVIDENCE_HEADER, "old space"},
    [MR_V8_CODE] = {MR_CODE_CACHE, MR_EVIDENCE_HEADER, "code space"},
    [MR_V8_MAP] = {MR_HEAP, MR_EVIDENCE_HEADER, "map space"},
    [MR_V8_SHARED] = {MR_HEAP, MR_EVIDENCE_HEADER, "shared space"},
    [MR_V8_TRUSTED] = {MR_HEAP, MR_EVIDENCE_HEADER, "trusted space"},
    [MR_V8_NEW_LARGE] = {MR_HEAP, MR_EVIDENCE_HEADER, "new large object space"},
    [MR_V8_LARGE] = {MR_HEAP, MR_EVIDENCE_HEADER, "large object space"},
    [MR_V8_CODE_LARGE] = {MR_CODE_CACHE, MR_EVIDENCE_HEADER, "code large object space"},
    [MR_V8_SHARED_LARGE] = {MR_HEAP, MR_EVIDENCE_HEADER, "shared large object space"},
    [MR_V8_TRUSTED_LARGE] = {MR_HEAP, MR_EVIDENCE_HEADER, "trusted large object space"},
};

/* Chunks lie far apart, so one claim covers a row of like ones with the holes between them. */
struct painter {
    struct mr_scene *scene;
    const struct mr_v8_map *map;
    const struct mr_v8_chunks *chunks;
    size_t next; /* the first chunk that is not behind us */
    struct mr_span span;
    const struct verdict *verdict; /* of the span; NULL if there is nothing to claim */
};

static void paint(struct painter *painter, struct mr_span span, const struct verdict *verdict)
{
    const struct verdict *last = painter->verdict;

    if (verdict == last) {
        painter->span.end = span.end;
        return;
    }
    if (last) {
        /* Only MADV_DONTFORK is evidence of that rank. */
        const bool by_shape_only =
            last->evidence == MR_EVIDENCE_NAME && painter->map->build != MR_V8_DONTFORK;

        mr_scene_claim(painter->scene, painter->span, last->category,
                       by_shape_only ? MR_EVIDENCE_SHAPE : last->evidence, last->label);
    }
    painter->span = span;
    painter->verdict = verdict;
}

/* The next entry of the table that has to do with `span`, or NULL. */
static const struct mr_v8_chunk *next_chunk(struct painter *painter, struct mr_span span)
{
    for (; painter->next < painter->chunks->count; painter->next++) {
        const struct mr_v8_chunk *chunk = &painter->chunks->items[painter->next];

        if (mr_v8_chunk_start(chunk) >= span.start || mr_v8_chunk_end(chunk) > span.start)
            return mr_v8_chunk_start(chunk) < span.end ? chunk : NULL;
    }
    return NULL;
}

static void paint_chunks(struct painter *painter, struct mr_span rest, const struct verdict *plain)
{
    for (const struct mr_v8_chunk *chunk;
         rest.start < rest.end && (chunk = next_chunk(painter, rest));) {
        if (chunk->kind < MR_V8_POOLED) {
            painter->next++;
            continue;
        }
        const struct mr_span span = {MR_MAX(rest.start, mr_v8_chunk_start(chunk)),
                                     MR_MIN(rest.end, mr_v8_chunk_end(chunk))};
        if (rest.start < span.start)
            paint(painter, (struct mr_span){rest.start, span.start}, plain);
        paint(painter, span, &by_kind[chunk->kind]);
        rest.start = span.end;
    }
    if (rest.start < rest.end)
        paint(painter, rest, plain);
}

/* A reservation goes with what grows into it, or else with the memory that it guards. */
static const struct verdict *judge_reservation(const struct mr_v8_map *map, size_t index)
{
    const struct mr_mapping *mapping = &map->space->items[index];
    const bool follows = index > 0 && mapping[-1].end == mapping->start;
    enum mr_v8_shape shape = follows ? mr_v8_shape_of(map, index - 1) : MR_V8_SHAPE_FOREIGN;

    /* It may be the rest of one of malloc's arenas. */
    if (map->build == MR_V8_SCATTERED && follows && shape == MR_V8_SHAPE_FOREIGN &&
        mr_mapping_is_anonymous(mapping - 1))
        return NULL;
    if (shape == MR_V8_SHAPE_FOREIGN && index + 1 < map->space->count &&
        mapping[1].start == mapping->end)
        shape = mr_v8_shape_of(map, index + 1);
    if (shape == MR_V8_SHAPE_CODE || shape == MR_V8_SHAPE_CODE_HEADER || shape == MR_V8_SHAPE_WASM)
        return &by_shape[shape];
    return map->build == MR_V8_SCATTERED ? NULL : &by_shape[MR_V8_SHAPE_RESERVED];
}

static void paint_mapping(struct painter *painter, size_t index)
{
    const struct mr_v8_map *map = painter->map;
    const struct mr_span span = mr_mapping_span(&map->space->items[index]);
    const struct mr_v8_chunk *chunk = next_chunk(painter, span);
    enum mr_v8_shape shape = mr_v8_shape_of(map, index);

    /* A resizable buffer can be aligned by chance. */
    if (shape == MR_V8_SHAPE_CHUNKS && chunk && chunk->kind == MR_V8_NO_CHUNK &&
        mr_v8_has_room_after(map, index))
        shape = MR_V8_SHAPE_OTHER;

    if (shape == MR_V8_SHAPE_FOREIGN)
        paint(painter, span, NULL);
    else if (shape == MR_V8_SHAPE_RESERVED)
        paint(painter, span, judge_reservation(map, index));
    else if (shape == MR_V8_SHAPE_WASM || shape == MR_V8_SHAPE_SANDBOX)
        paint(painter, span, &by_shape[shape]);
    else
        paint_chunks(painter, span, &by_shape[shape]);
}

static void find_format(struct v8 *v8, struct mr_scene *scene)
{
    const struct mr_space *space = scene->space;
    size_t budget = scene->thorough || v8->tried == 0 ? THOROUGH_FORMAT_BUDGET : FORMAT_BUDGET;

    for (size_t seen = 0; seen < space->count && budget > 0 && !v8->format; seen++) {
        const size_t index = v8->cursor++ % space->count;
        const struct mr_mapping *mapping = &space->items[index];

        if (mr_v8_shape_of(&v8->map, index) != MR_V8_SHAPE_CHUNKS)
            continue;
        v8->format = mr_v8_find_format(scene, mapping->start);
        v8->tried++;
        budget--;
    }
}

static bool recognise(struct v8 *v8, struct mr_scene *scene)
{
    const enum mr_v8_likeness likeness = mr_v8_map_read(&v8->map, scene);

    if ((v8->recognised || likeness != MR_V8_UNLIKE) && scene->readable && !v8->format)
        find_format(v8, scene);
    v8->recognised |= likeness == MR_V8_CERTAIN || v8->format;
    return v8->recognised;
}

static void claim(struct mr_scene *scene, void *state)
{
    /* A V8 that is starting has no old space yet, which is no cause for a warning. */
    const size_t patience = scene->thorough ? 4 : 4 * FORMAT_BUDGET;
    struct v8 *v8 = state;
    struct painter painter = {.scene = scene, .map = &v8->map, .chunks = &v8->table.chunks};
    uint64_t used = MR_ABSENT;

    if (!recognise(v8, scene))
        return;
    if (scene->layout->runtime == MR_RUNTIME_NATIVE)
        scene->layout->runtime = MR_RUNTIME_V8;

    if (!v8->format || !scene->readable)
        v8->table.chunks.count = 0;
    else if (mr_v8_chunk_table_update(&v8->table, scene, &v8->map, v8->format))
        used = mr_v8_used_bytes(&v8->used, scene, v8->format, &v8->table.chunks);
    if (!v8->format && v8->tried >= (v8->map.build == MR_V8_CAGED ? 1 : patience))
        mr_warnings_add(&scene->layout->warnings, "v8_unknown_layout",
                        "no header of this V8's heap was found in a format that memrecorder knows, "
                        "so the heap is found by the shape of its mappings. The spaces have no "
                        "labels, and heap_used is not known");
    mr_gauges_add(&scene->layout->gauges, "heap_used", MR_HEAP, used);

    for (size_t i = 0; i < scene->space->count; i++)
        paint_mapping(&painter, i);
    paint(&painter, (struct mr_span){0}, NULL);
}

static void mark_unrecognised(struct mr_scene *scene, void *state)
{
    const unsigned malloc_categories =
        MR_CATEGORY_BIT(MR_MALLOC_ARENAS) | MR_CATEGORY_BIT(MR_MALLOC_LARGE);
    const struct v8 *v8 = state;

    if (!v8->recognised || !mr_scene_has_unexplained_memory(scene, 0))
        return;
    const unsigned missing = ~mr_scene_claimed_categories(scene);
    if (missing & MR_CATEGORY_BIT(MR_HEAP))
        mr_scene_mark_unrecognised(
            scene, missing & (MR_CATEGORY_BIT(MR_HEAP) | MR_CATEGORY_BIT(MR_CODE_CACHE)),
            "v8_unrecognised",
            "V8 is loaded, but no mapping looks like its heap. " MR_NAME_IT_WITH_RULES);
    if (v8->map.sandbox.end != 0 && (missing & malloc_categories) == malloc_categories)
        mr_scene_mark_unrecognised(scene, malloc_categories, "allocator_unrecognised",
                                   "no malloc that memrecorder reads was found. Chromium has its "
                                   "own, PartitionAlloc. " MR_NAME_IT_WITH_RULES);
}

static void free_state(void *state)
{
    struct v8 *v8 = state;

    mr_v8_chunk_table_free(&v8->table);
    mr_v8_used_free(&v8->used);
}

const struct mr_classifier mr_v8_classifier = {
    .name = "v8",
    .state_size = sizeof(struct v8),
    .passes = {[MR_PASS_TABLES] = claim, [MR_PASS_SUMS] = mark_unrecognised},
    .free_state = free_state,
};
