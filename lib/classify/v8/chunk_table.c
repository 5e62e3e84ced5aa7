/*
 * A heap of 1 GiB has 4,096 chunks, and to read them all costs about as much as smaps does. So a
 * recording reads those that are new, and the others in turns.
 */
#include "classify/v8/chunk_table.h"

#include <string.h>

#include "base/array.h"

/* Known chunks that one sample reads again. The young and the pooled change hands most. */
#define RESTLESS_BUDGET 128
#define SETTLED_BUDGET 64

struct round {
    struct mr_v8_chunk_table *table;
    struct mr_scene *scene;
    const struct mr_v8_format *format;
    size_t next, end;  /* the last sample's chunks still ahead, further up in the same array */
    size_t strides[2]; /* by is_restless() */
    bool failed;
};

static bool is_restless(const struct mr_v8_chunk *chunk)
{
    return chunk->kind <= MR_V8_NEW || chunk->kind == MR_V8_NEW_LARGE;
}

/* Moves what is left of the last sample further up, ahead of what this one writes. */
static bool make_room(struct round *round)
{
    struct mr_v8_chunks *chunks = &round->table->chunks;
    const size_t room = 64 + round->end / 16;

    if (!MR_RESERVE(chunks, round->end + room))
        return false;
    memmove(&chunks->items[round->next + room], &chunks->items[round->next],
            (round->end - round->next) * sizeof(*chunks->items));
    round->next += room;
    round->end += room;
    return true;
}

/* Appends the chunk as the last sample saw it, if it did. Numbers must go up. */
static struct mr_v8_chunk *carry_over(struct round *round, uint32_t number, bool *known)
{
    struct mr_v8_chunks *chunks = &round->table->chunks;
    struct mr_v8_chunk chunk = {.number = number};

    while (round->next < round->end && chunks->items[round->next].number < number)
        round->next++;
    *known = round->next < round->end && chunks->items[round->next].number == number;
    if (*known)
        chunk = chunks->items[round->next++];
    if (chunks->count == round->next && !make_room(round))
        return NULL;
    chunks->items[chunks->count] = chunk;
    return &chunks->items[chunks->count++];
}

static bool is_due(const struct round *round, const struct mr_v8_chunk *known)
{
    const uint64_t turn = known->number + round->table->samples;

    return round->scene->thorough || turn % round->strides[is_restless(known)] == 0;
}

static void read_chunk(const struct round *round, struct mr_v8_chunk *chunk)
{
    const uint64_t start = mr_v8_chunk_start(chunk);
    struct mr_v8_page page;
    const enum mr_v8_kind kind = mr_v8_read_chunk(round->scene, round->format, start, &page);

    if (kind == MR_V8_UNREAD)
        return;
    *chunk = (struct mr_v8_chunk){.number = chunk->number, .kind = kind & 0xf};
    if (kind >= MR_V8_POOLED) {
        chunk->owner = page.owner;
        chunk->kibibytes = (page.chunk.end - start) / MR_KIB & 0xfffffff;
    }
}

/* Notes what is at `address`. Returns where the next chunk could start, or 0 if this is none. */
static uint64_t visit(struct round *round, uint64_t address)
{
    bool known;

    if (address / MR_V8_CHUNK_BYTES > UINT32_MAX) /* V8 stays far below 1 PiB */
        return 0;
    struct mr_v8_chunk *chunk = carry_over(round, (uint32_t)(address / MR_V8_CHUNK_BYTES), &known);
    if (!chunk) {
        round->failed = true;
        return 0;
    }
    if (!known || is_due(round, chunk))
        read_chunk(round, chunk);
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
    const struct mr_v8_chunks *chunks = &round->table->chunks;
    uint64_t at = chunks->count > 0 ? mr_v8_chunk_end(&chunks->items[chunks->count - 1]) : 0;

    if (MR_MAX(at, span.start) >= span.end ||
        view->find_pages(view->context, span, MR_PAGES_RESIDENT, &round->table->runs) < 0)
        return;
    MR_FOR_EACH(run, &round->table->runs) {
        for (at = (MR_MAX(at, run->start) + mask) & ~mask; at < run->end;) {
            const uint64_t next = visit(round, at);

            at = next != 0 ? next : at + MR_V8_CHUNK_BYTES;
        }
    }
}

static void begin(struct round *round)
{
    struct mr_v8_chunk_table *table = round->table;
    size_t restless = 0;

    table->samples++;
    MR_FOR_EACH(chunk, &table->chunks)
        restless += is_restless(chunk);
    round->strides[true] = 1 + restless / RESTLESS_BUDGET;
    round->strides[false] = 1 + (table->chunks.count - restless) / SETTLED_BUDGET;
    round->end = table->chunks.count;
    table->chunks.count = 0;
}

bool mr_v8_chunk_table_update(struct mr_v8_chunk_table *table, struct mr_scene *scene,
                              const struct mr_v8_map *map, const struct mr_v8_format *format)
{
    struct round round = {.table = table, .scene = scene, .format = format};

    begin(&round);
    for (size_t i = 0; i < scene->space->count; i++) {
        const struct mr_mapping *mapping = &scene->space->items[i];
        const enum mr_v8_shape shape = mr_v8_shape_of(map, i);

        if (shape == MR_V8_SHAPE_CODE) {
            search_code(&round, mapping);
        } else if (shape == MR_V8_SHAPE_CHUNKS || shape == MR_V8_SHAPE_CODE_HEADER) {
            for (uint64_t at = mapping->start; at != 0 && at < mapping->end;)
                at = visit(&round, at);
        }
    }
    return !round.failed;
}

void mr_v8_chunk_table_free(struct mr_v8_chunk_table *table)
{
    free(table->chunks.items);
    mr_spans_free(&table->runs);
}
