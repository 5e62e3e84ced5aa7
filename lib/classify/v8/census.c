/*
 * A heap of 1 GiB has 4,096 chunks, and to read them all costs about as much as smaps does. So a
 * recording reads those that are new, and the others in turns.
 */
#include "classify/v8/census.h"

#include "base/array.h"
#include "classify/v8/shape.h"

/* Known chunks that one sample reads again. The young and the pooled change hands most. */
#define RESTLESS_BUDGET 128
#define SETTLED_BUDGET 64

struct round {
    struct mr_v8_census *census;
    struct mr_scene *scene;
    const struct mr_v8_format *format;
    size_t next;       /* the first chunk of the last sample that is not behind us */
    size_t strides[2]; /* by is_restless() */
    bool failed;
};

static bool is_restless(const struct mr_v8_chunk *chunk)
{
    return chunk->kind <= MR_V8_NEW || chunk->kind == MR_V8_NEW_LARGE;
}

/* Addresses must not go down. */
static const struct mr_v8_chunk *recall(struct round *round, uint64_t address)
{
    const struct mr_v8_chunks *before = &round->census->before;

    while (round->next < before->count && before->items[round->next].start < address)
        round->next++;
    return round->next < before->count && before->items[round->next].start == address
               ? &before->items[round->next]
               : NULL;
}

static bool is_due(const struct round *round, const struct mr_v8_chunk *known)
{
    const uint64_t turn = known->start / MR_V8_CHUNK_BYTES + round->census->samples;

    return round->scene->thorough || turn % round->strides[is_restless(known)] == 0;
}

/* Notes what is at `address`. Returns where the next chunk could start, or 0 if this is none. */
static uint64_t visit(struct round *round, uint64_t address)
{
    const struct mr_v8_chunk *known = recall(round, address);
    struct mr_v8_chunk *chunk = MR_PUSH(&round->census->chunks);
    struct mr_v8_page page;

    if (!chunk) {
        round->failed = true;
        return 0;
    }
    *chunk = known ? *known : (struct mr_v8_chunk){.start = address};
    if (!known || is_due(round, known)) {
        const enum mr_v8_kind kind = mr_v8_read_chunk(round->scene, round->format, address, &page);

        if (kind >= MR_V8_POOLED)
            *chunk = (struct mr_v8_chunk){address, page.owner,
                                          (uint32_t)((page.chunk.end - address) / MR_KIB), kind};
        else if (kind == MR_V8_NO_CHUNK)
            *chunk = (struct mr_v8_chunk){.start = address, .kind = kind};
    }
    if (chunk->kind < MR_V8_POOLED)
        return 0;
    return (mr_v8_chunk_end(chunk) + MR_V8_CHUNK_BYTES - 1) & ~(MR_V8_CHUNK_BYTES - 1);
}

/* Since Node 24 the code range is one mapping, with a chunk here and there. */
static void search_code(struct round *round, const struct mr_mapping *mapping)
{
    const struct mr_view *view = round->scene->view;
    const uint64_t mask = MR_V8_CHUNK_BYTES - 1;
    const struct mr_span span = {(mapping->start + mask) & ~mask, mapping->end};
    const struct mr_v8_chunks *chunks = &round->census->chunks;
    uint64_t at = chunks->count > 0 ? mr_v8_chunk_end(&chunks->items[chunks->count - 1]) : 0;

    if (MR_MAX(at, span.start) >= span.end ||
        view->find_pages(view->context, span, MR_PAGES_RESIDENT, &round->census->runs) < 0)
        return;
    MR_FOR_EACH(run, &round->census->runs) {
        for (at = (MR_MAX(at, run->start) + mask) & ~mask; at < run->end;) {
            const uint64_t next = visit(round, at);

            at = next != 0 ? next : at + MR_V8_CHUNK_BYTES;
        }
    }
}

static void begin(struct round *round)
{
    struct mr_v8_census *census = round->census;
    const struct mr_v8_chunks spare = census->before;
    size_t restless = 0;

    census->before = census->chunks;
    census->chunks = spare;
    census->chunks.count = 0;
    census->samples++;
    MR_FOR_EACH(chunk, &census->before)
        restless += is_restless(chunk);
    round->strides[true] = 1 + restless / RESTLESS_BUDGET;
    round->strides[false] = 1 + (census->before.count - restless) / SETTLED_BUDGET;
}

bool mr_v8_census_take(struct mr_v8_census *census, struct mr_scene *scene,
                       const struct mr_v8_format *format)
{
    struct round round = {.census = census, .scene = scene, .format = format};

    begin(&round);
    for (size_t i = 0; i < scene->space->count; i++) {
        const struct mr_mapping *mapping = &scene->space->items[i];
        const enum mr_v8_shape shape = mr_v8_shape_of(scene->space, i);

        if (shape == MR_V8_SHAPE_CODE) {
            search_code(&round, mapping);
        } else if (shape == MR_V8_SHAPE_CHUNKS || shape == MR_V8_SHAPE_CODE_HEADER) {
            for (uint64_t at = mapping->start; at != 0 && at < mapping->end;)
                at = visit(&round, at);
        }
    }
    return !round.failed;
}

void mr_v8_census_free(struct mr_v8_census *census)
{
    free(census->chunks.items);
    free(census->before.items);
    mr_spans_free(&census->runs);
}
