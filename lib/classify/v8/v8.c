/*
 * The classifier for V8. A mapping's flags and alignment give its category. Where the chunks'
 * metadata validates, it adds the space, tells pooled chunks from the heap, and gives heap_used.
 */
#include "classify/v8/v8.h"

/* Chunks on which a sample tries the known versions. Most of a small heap may be new space. */
#define TRIES_A_SAMPLE 32
#define TRIES_AT_FIRST 4096

static const struct mr_claim_kind by_mapping[MR_V8_MAPPING_KIND_COUNT] = {
    [MR_V8_MAPPING_CHUNKS] = {MR_HEAP, MR_EVIDENCE_NAME, "V8 heap"},
    [MR_V8_MAPPING_READ_ONLY] = {MR_HEAP, MR_EVIDENCE_NAME, "read-only space"},
    [MR_V8_MAPPING_CODE] = {MR_CODE_CACHE, MR_EVIDENCE_NAME, "V8 code"},
    [MR_V8_MAPPING_CODE_HEADER] = {MR_CODE_CACHE, MR_EVIDENCE_NAME, "V8 code"},
    [MR_V8_MAPPING_WASM] = {MR_RUNTIME_OTHER, MR_EVIDENCE_SHAPE, "wasm memory"},
    [MR_V8_MAPPING_SANDBOX] = {MR_RUNTIME_OTHER, MR_EVIDENCE_SHAPE, "V8 sandbox"},
    [MR_V8_MAPPING_RESERVED] = {MR_RUNTIME_OTHER, MR_EVIDENCE_NAME, "V8 reservation"},
    [MR_V8_MAPPING_OTHER] = {MR_RUNTIME_OTHER, MR_EVIDENCE_NAME, "other V8 memory"},
};

static const struct mr_claim_kind by_chunk[MR_V8_KIND_COUNT] = {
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

/* Chunks lie far apart, so one claim covers a row of chunks of one kind, and the holes between. */
struct claimer {
    struct mr_classify_ctx *ctx;
    const struct mr_v8_mappings *map;
    const struct mr_v8_chunks *chunks;
    size_t next; /* the first chunk that has not been passed yet */
    struct mr_span span;
    const struct mr_claim_kind *kind; /* of the span; NULL if there is nothing to claim */
};

/* Extends the open claim, or makes it and opens another. */
static void extend_claim(struct claimer *claimer, struct mr_span span,
                         const struct mr_claim_kind *kind)
{
    const struct mr_claim_kind *last = claimer->kind;

    if (kind == last) {
        claimer->span.end = span.end;
        return;
    }
    if (last) {
        /* Only MADV_DONTFORK identifies V8's mappings as surely as a name would. */
        const bool by_shape_only =
            last->evidence == MR_EVIDENCE_NAME && claimer->map->build != MR_V8_DONTFORK;

        mr_claim(claimer->ctx, claimer->span, last->category,
                 by_shape_only ? MR_EVIDENCE_SHAPE : last->evidence, last->label);
    }
    claimer->span = span;
    claimer->kind = kind;
}

/* Returns the next chunk of the table that reaches into `span`, or NULL. */
static const struct mr_v8_chunk *next_chunk(struct claimer *claimer, struct mr_span span)
{
    for (; claimer->next < claimer->chunks->count; claimer->next++) {
        const struct mr_v8_chunk *chunk = &claimer->chunks->items[claimer->next];

        if (mr_v8_chunk_span(chunk).start >= span.start || mr_v8_chunk_span(chunk).end > span.start)
            return mr_v8_chunk_span(chunk).start < span.end ? chunk : NULL;
    }
    return NULL;
}

static void claim_chunks(struct claimer *claimer, struct mr_span rest,
                         const struct mr_claim_kind *plain)
{
    for (const struct mr_v8_chunk *chunk;
         rest.start < rest.end && (chunk = next_chunk(claimer, rest));) {
        if (chunk->kind < MR_V8_POOLED) {
            claimer->next++;
            continue;
        }
        const struct mr_span span = mr_span_overlap(rest, mr_v8_chunk_span(chunk));
        if (rest.start < span.start)
            extend_claim(claimer, (struct mr_span){rest.start, span.start}, plain);
        extend_claim(claimer, span, &by_chunk[chunk->kind]);
        rest.start = span.end;
    }
    if (rest.start < rest.end)
        extend_claim(claimer, rest, plain);
}

/* A reservation goes with what grows into it, or else with the memory that it guards. */
static const struct mr_claim_kind *kind_of_reservation(const struct mr_v8_mappings *map,
                                                       size_t index)
{
    const struct mr_mapping *mapping = &map->space->items[index];
    const bool follows = index > 0 && mapping[-1].end == mapping->start;
    enum mr_v8_mapping_kind kind =
        follows ? mr_v8_kind_of_mapping(map, index - 1) : MR_V8_MAPPING_FOREIGN;

    /* It may be the rest of one of malloc's arenas. */
    if (map->build == MR_V8_SCATTERED && follows && kind == MR_V8_MAPPING_FOREIGN &&
        mr_mapping_is_anonymous(mapping - 1))
        return NULL;
    if (kind == MR_V8_MAPPING_FOREIGN && index + 1 < map->space->count &&
        mapping[1].start == mapping->end)
        kind = mr_v8_kind_of_mapping(map, index + 1);
    if (kind == MR_V8_MAPPING_CODE || kind == MR_V8_MAPPING_CODE_HEADER ||
        kind == MR_V8_MAPPING_WASM)
        return &by_mapping[kind];
    return map->build == MR_V8_SCATTERED ? NULL : &by_mapping[MR_V8_MAPPING_RESERVED];
}

/*
 * Reports what a new chunk's mapping looks like, so that smaps need not be read for its VmFlags,
 * and checks the mappings for which that was done. `chunk` is the mapping's first, or NULL.
 */
static void check_assumed_flags(struct mr_classify_ctx *ctx, const struct mr_mapping *mapping,
                                const struct mr_v8_chunk *chunk)
{
    const bool is_chunk =
        chunk && chunk->kind >= MR_V8_POOLED && mr_v8_chunk_span(chunk).start == mapping->start;

    if (is_chunk && chunk->kind == MR_V8_OLD)
        ctx->layout->chunks = (struct mr_chunk_kind){MR_V8_CHUNK_BYTES, mapping->flags};
    if (is_chunk || !(mapping->flags & MR_MAP_ASSUMED))
        return;

    /* One that has no pages, or has lost them since they were counted, can have no header. */
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};

    ctx->layout->may_be_outdated |=
        mr_mapping_bytes(mapping) > 2 * MR_V8_CHUNK_BYTES ||
        (mapping->rss > 0 &&
         (!mr_find_pages(ctx, mr_mapping_span(mapping), MR_PAGES_RESIDENT, &runs) ||
          runs.count > 0));
}

static void claim_mapping(struct claimer *claimer, size_t index)
{
    const struct mr_v8_mappings *map = claimer->map;
    const struct mr_span span = mr_mapping_span(&map->space->items[index]);
    const struct mr_v8_chunk *chunk = next_chunk(claimer, span);
    enum mr_v8_mapping_kind kind = mr_v8_kind_of_mapping(map, index);

    check_assumed_flags(claimer->ctx, &map->space->items[index], chunk);

    /* A resizable buffer can be aligned by chance. */
    if (kind == MR_V8_MAPPING_CHUNKS && chunk && chunk->kind == MR_V8_NO_CHUNK &&
        mr_v8_has_room_after(map, index))
        kind = MR_V8_MAPPING_OTHER;

    if (kind == MR_V8_MAPPING_FOREIGN)
        extend_claim(claimer, span, NULL);
    else if (kind == MR_V8_MAPPING_RESERVED)
        extend_claim(claimer, span, kind_of_reservation(map, index));
    else if (kind == MR_V8_MAPPING_WASM || kind == MR_V8_MAPPING_SANDBOX)
        extend_claim(claimer, span, &by_mapping[kind]);
    else
        claim_chunks(claimer, span, &by_mapping[kind]);
}

static void find_offsets(struct mr_classify_ctx *ctx, struct mr_v8 *v8)
{
    const struct mr_space *space = ctx->space;
    size_t tries = ctx->thorough || !v8->has_searched ? TRIES_AT_FIRST : TRIES_A_SAMPLE;

    for (size_t seen = 0; seen < space->count && tries > 0 && !v8->offsets; seen++) {
        const size_t index = v8->next_mapping++ % space->count;

        if (mr_v8_kind_of_mapping(&v8->mappings, index) != MR_V8_MAPPING_CHUNKS)
            continue;
        const uint64_t paged_out_reads = ctx->paged_out_reads;

        /* A chunk that is paged out says nothing against the formats that we know. */
        v8->offsets = mr_v8_find_offsets(ctx, space->items[index].start);
        v8->chunks_tried += ctx->paged_out_reads == paged_out_reads;
        v8->has_searched = true;
        tries--;
    }
}

static bool recognise(struct mr_classify_ctx *ctx, struct mr_v8 *v8)
{
    const enum mr_v8_presence presence = mr_v8_detect(ctx, &v8->mappings);

    if ((v8->recognised || presence != MR_V8_ABSENT) && ctx->readable && !v8->offsets)
        find_offsets(ctx, v8);
    v8->recognised |= presence == MR_V8_CERTAIN || v8->offsets;
    return v8->recognised;
}

/* Chunks of code and pooled chunks are not heap, so what is said of them does not count. */
static void report_generations(struct mr_classify_ctx *ctx, const struct mr_v8 *v8)
{
    MR_FOR_EACH(chunk, &v8->chunks) {
        const bool is_young = chunk->kind == MR_V8_NEW || chunk->kind == MR_V8_NEW_LARGE;

        if (chunk->kind >= MR_V8_NEW)
            mr_report_generation(ctx, mr_v8_chunk_span(chunk),
                                 is_young ? MR_GENERATION_YOUNG : MR_GENERATION_OLD);
    }
}

static void claim_v8(struct mr_classify_ctx *ctx, void *state)
{
    /* A V8 that is starting has no old space yet, which is no cause for a warning. */
    const size_t tries_before_warning = ctx->thorough ? 4 : 4 * TRIES_A_SAMPLE;
    struct mr_v8 *v8 = state;
    struct claimer claimer = {.ctx = ctx, .map = &v8->mappings, .chunks = &v8->chunks};
    uint64_t used = MR_ABSENT;

    if (!recognise(ctx, v8))
        return;
    mr_report_runtime(ctx, MR_RUNTIME_V8);

    if (!v8->offsets || !ctx->readable)
        v8->chunks.count = 0;
    else if (mr_v8_update_chunks(ctx, v8))
        used = mr_v8_used_bytes(ctx, v8);
    if (!v8->offsets &&
        v8->chunks_tried >= (v8->mappings.build == MR_V8_CAGED ? 1 : tries_before_warning))
        mr_classify_warn(
            ctx, "v8_unknown_layout",
            "no header of this V8's heap was found in a format that memrecorder knows, "
            "so the heap is found by the shape of its mappings. The spaces have no "
            "labels, and heap_used and heap_live are not known");
    mr_report_counter(ctx, "heap_used", MR_HEAP, used);
    mr_v8_report_isolates(ctx, v8);
    if (ctx->generations)
        report_generations(ctx, v8);

    for (size_t i = 0; i < ctx->space->count; i++)
        claim_mapping(&claimer, i);
    extend_claim(&claimer, (struct mr_span){0}, NULL);
}

static void mark_unrecognised(struct mr_classify_ctx *ctx, void *state)
{
    const struct mr_v8 *v8 = state;

    if (!v8->recognised || !mr_has_unexplained_memory(ctx, 0))
        return;
    const unsigned missing =
        mr_missing_categories(ctx, MR_CATEGORY_BIT(MR_HEAP) | MR_CATEGORY_BIT(MR_CODE_CACHE));
    if (missing & MR_CATEGORY_BIT(MR_HEAP))
        mr_mark_unrecognised(
            ctx, missing, "v8_unrecognised",
            "V8 is loaded, but no mapping looks like its heap. " MR_NAME_IT_WITH_RULES);
    if (v8->mappings.sandbox.end != 0 &&
        mr_missing_categories(ctx, MR_MALLOC_CATEGORIES) == MR_MALLOC_CATEGORIES)
        mr_mark_unrecognised(ctx, MR_MALLOC_CATEGORIES, "allocator_unrecognised",
                             "no malloc that memrecorder reads was found. Chromium has its "
                             "own, PartitionAlloc. " MR_NAME_IT_WITH_RULES);
}

static void free_state(void *state)
{
    free(((struct mr_v8 *)state)->chunks.items);
}

const struct mr_classifier mr_v8_classifier = {
    .state_size = sizeof(struct mr_v8),
    .passes = {[MR_PASS_TABLES] = claim_v8, [MR_PASS_SUMMARY] = mark_unrecognised},
    .free_state = free_state,
};
