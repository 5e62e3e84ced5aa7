/*
 * Keeps a table of V8's chunks, and counts the bytes in use.
 *
 * A heap of 1 GiB has 4,096 chunks, and reading them all costs about as much as smaps does. So a
 * recording reads the new chunks, and the young ones in turns. A read also marks a cold page as
 * accessed, so an old chunk gets its turn only while its space is smaller than our table says.
 * Where generations are asked for, all take their turns at once.
 *
 * Each space keeps the sum of its chunks' counters, so counting does not grow with the heap. The
 * sum includes an allocation buffer of at most one chunk, which is subtracted as far as it can be
 * seen.
 */
#include "base/containers.h"
#include "classify/v8/v8.h"

/* The known chunks that one sample reads again. Young and pooled chunks change their space most. */
#define YOUNG_RECHECKS_MAX 128
#define OLD_RECHECKS_MAX 64

#define SPACES_MAX 8192 /* an isolate has about ten */
#define ISOLATE_DATA_MAX (96 * MR_KIB)

struct update {
    struct mr_classify_ctx *ctx;
    struct mr_v8 *v8;
    struct mr_v8_chunks known; /* from the last sample */
    size_t next_known;
    size_t young_stride, old_stride; /* one known chunk in this many has its turn */
    bool failed;
};

static bool is_young_or_pooled(const struct mr_v8_chunk *chunk)
{
    return chunk->kind <= MR_V8_NEW || chunk->kind == MR_V8_NEW_LARGE;
}

static bool has_turn(const struct update *update, const struct mr_v8_chunk *chunk)
{
    const size_t stride = is_young_or_pooled(chunk) ? update->young_stride : update->old_stride;

    return (chunk->number + update->v8->samples) % stride == 0;
}

/* Copies the chunk from the last sample. Returns false if it must be read. Numbers must rise. */
static bool recall_chunk(struct update *update, struct mr_v8_chunk *chunk)
{
    const struct mr_v8_chunks *known = &update->known;

    while (update->next_known < known->count &&
           known->items[update->next_known].number < chunk->number)
        update->next_known++;
    if (update->next_known == known->count ||
        known->items[update->next_known].number != chunk->number)
        return false;
    *chunk = known->items[update->next_known++];
    if (update->ctx->thorough)
        return false;
    return !is_young_or_pooled(chunk) || !(update->ctx->generations || has_turn(update, chunk));
}

/* A chunk whose metadata is in swap stays what it was. */
static void read_chunk(const struct update *update, struct mr_v8_chunk *chunk, uint64_t address)
{
    struct mr_v8_page page;
    const enum mr_v8_kind kind = mr_v8_read_chunk(update->ctx, update->v8->offsets, address, &page);

    if (kind == MR_V8_UNREAD)
        return;
    *chunk = (struct mr_v8_chunk){.number = chunk->number, .kind = kind & 0xf};
    if (kind >= MR_V8_POOLED) {
        chunk->owner = page.owner;
        chunk->kibibytes = (page.chunk.end - address) / MR_KIB & 0xfffffff;
    }
}

/* Adds what is at `address`. Returns where the next chunk could start, or 0 if this is no chunk. */
static uint64_t add_chunk(struct update *update, uint64_t address)
{
    if (address / MR_V8_CHUNK_BYTES > UINT32_MAX) /* V8 stays far below 1 PiB */
        return 0;
    struct mr_v8_chunk *chunk = MR_PUSH(&update->v8->chunks);
    if (!chunk) {
        update->failed = true;
        return 0;
    }
    *chunk = (struct mr_v8_chunk){.number = (uint32_t)(address / MR_V8_CHUNK_BYTES)};
    if (!recall_chunk(update, chunk))
        read_chunk(update, chunk, mr_v8_chunk_span(chunk).start);
    if (chunk->kind < MR_V8_POOLED)
        return 0;
    return mr_round_up(mr_v8_chunk_span(chunk).end, MR_V8_CHUNK_BYTES);
}

/* Since Node 24 the code range is one mapping, with a chunk here and there. */
static void search_code_range(struct update *update, const struct mr_mapping *mapping)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};
    const struct mr_span span = {mr_round_up(mapping->start, MR_V8_CHUNK_BYTES), mapping->end};
    const struct mr_v8_chunks *chunks = &update->v8->chunks;
    uint64_t at = chunks->count > 0 ? mr_v8_chunk_span(&chunks->items[chunks->count - 1]).end : 0;

    if (MR_MAX(at, span.start) >= span.end || !mr_find_readable_pages(update->ctx, span, &runs))
        return;
    MR_FOR_EACH(run, &runs) {
        for (at = mr_round_up(MR_MAX(at, run->start), MR_V8_CHUNK_BYTES); at < run->end;)
            at = add_chunk(update, at) ?: at + MR_V8_CHUNK_BYTES;
    }
}

/* The spaces that own old chunks. */
struct owners {
    struct mr_index addresses;
    struct {
        int64_t *items; /* for each, by how many bytes our table exceeds its own count */
        size_t count, capacity;
    } excess;
};

/* Returns NULL if there are too many spaces. */
static int64_t *excess_of(const struct update *update, struct owners *owners, uint64_t owner)
{
    const int index = mr_index_add(&owners->addresses, &owner, sizeof(owner), SPACES_MAX);
    struct mr_v8_space space;

    if (index < 0 || (size_t)index > owners->excess.count)
        return NULL;
    if ((size_t)index < owners->excess.count)
        return &owners->excess.items[index];

    int64_t *excess = MR_PUSH(&owners->excess);
    const int result = mr_v8_read_space(update->ctx, update->v8->offsets, owner, &space);

    /* A space that is paged out has not changed. One that is gone has lost all its chunks. */
    if (result < 0)
        space.committed = result == -ENODATA ? INT64_MAX : 0;
    if (excess)
        *excess = -(int64_t)MR_MIN(space.committed, INT64_MAX);
    return excess;
}

static void recheck_old_chunks(const struct update *update)
{
    struct owners owners = {0};
    bool has_unread = false; /* such a chunk may make up for one that has left its space */

    MR_FOR_EACH(chunk, &update->v8->chunks) {
        int64_t *excess =
            is_young_or_pooled(chunk) ? NULL : excess_of(update, &owners, chunk->owner);

        if (excess)
            *excess += (int64_t)mr_span_bytes(mr_v8_chunk_span(chunk));
        has_unread |= chunk->kind == MR_V8_UNREAD;
    }
    MR_FOR_EACH(chunk, &update->v8->chunks) {
        if (is_young_or_pooled(chunk))
            continue;
        const int64_t *excess = excess_of(update, &owners, chunk->owner);
        const bool has_shrunk = !excess || *excess > 0;

        if (has_turn(update, chunk) ? has_shrunk || has_unread
                                    : has_shrunk && update->ctx->generations)
            read_chunk(update, chunk, mr_v8_chunk_span(chunk).start);
    }
    mr_index_free(&owners.addresses);
    free(owners.excess.items);
}

bool mr_v8_update_chunks(struct mr_classify_ctx *ctx, struct mr_v8 *v8)
{
    struct update update = {.ctx = ctx, .v8 = v8, .known = v8->chunks};
    size_t young = 0;

    MR_FOR_EACH(chunk, &update.known)
        young += is_young_or_pooled(chunk);
    update.young_stride = 1 + young / YOUNG_RECHECKS_MAX;
    update.old_stride = 1 + (update.known.count - young) / OLD_RECHECKS_MAX;
    v8->samples++;
    v8->chunks = (struct mr_v8_chunks){0};
    update.failed = !MR_RESERVE(&v8->chunks, update.known.count + update.known.count / 16);

    for (size_t i = 0; i < ctx->space->count; i++) {
        const struct mr_mapping *mapping = &ctx->space->items[i];
        const enum mr_v8_mapping_kind kind = mr_v8_kind_of_mapping(&v8->mappings, i);

        if (kind == MR_V8_MAPPING_CODE) {
            search_code_range(&update, mapping);
        } else if (kind == MR_V8_MAPPING_CHUNKS || kind == MR_V8_MAPPING_CODE_HEADER) {
            for (uint64_t at = mapping->start; at != 0 && at < mapping->end;)
                at = add_chunk(&update, at);
        }
    }
    if (!ctx->thorough)
        recheck_old_chunks(&update);
    free(update.known.items);
    return !update.failed;
}

/* V8's LinearAllocationArea. The isolate has the new space's, and then the old space's. */
struct buffer {
    uint64_t start, top, limit;
};

struct count {
    struct mr_classify_ctx *ctx;
    struct mr_v8 *v8;
    size_t pages_left; /* of new spaces to read, since a list may have a cycle */
};

static bool lies_in(const struct buffer *buffer, struct mr_span area)
{
    return area.start <= buffer->start && buffer->start <= buffer->top &&
           buffer->top <= buffer->limit && buffer->limit <= area.end;
}

/* Compiled code needs the top at a fixed place in the Isolate; the Heap comes later in it. */
static uint64_t find_top_distance(struct mr_classify_ctx *ctx, const struct mr_v8_page *current)
{
    uint64_t words[512 + 2];
    const uint64_t step = sizeof(words) - 2 * sizeof(*words);

    for (uint64_t distance = step; distance <= ISOLATE_DATA_MAX; distance += step) {
        if (!mr_read_bytes(ctx, current->heap - distance, words, sizeof(words)))
            break;
        for (size_t i = 0; i + 2 < MR_COUNT_OF(words); i++) {
            if (lies_in(&(struct buffer){words[i], words[i + 1], words[i + 2]}, current->area))
                return distance - i * sizeof(*words);
        }
    }
    return 0;
}

static bool read_buffer(const struct count *count, uint64_t heap, size_t index,
                        struct buffer *buffer)
{
    const uint64_t address = heap - count->v8->top_distance + index * sizeof(*buffer);

    return count->v8->top_distance != 0 &&
           mr_read_bytes(count->ctx, address, buffer, sizeof(*buffer));
}

static uint64_t below_high_water(const struct mr_v8_page *page)
{
    return MR_MIN(MR_MAX(page->high_water, page->area.start), page->area.end) - page->area.start;
}

/* The new space fills its pages in the order of their list. */
static uint64_t count_new_space(struct count *count, const struct mr_v8_space *space)
{
    struct mr_v8_page page = {.next = space->first};
    struct buffer buffer;
    uint64_t bytes = 0;

    for (;; bytes += page.area.end - page.area.start) {
        if (count->pages_left == 0 ||
            mr_v8_read_page(count->ctx, count->v8->offsets, page.next, &page) < 0)
            return MR_ABSENT;
        count->pages_left--;
        if (page.metadata == space->current)
            break;
    }
    if (count->v8->top_distance == 0)
        count->v8->top_distance = find_top_distance(count->ctx, &page);
    if (read_buffer(count, space->heap, 0, &buffer) && lies_in(&buffer, page.area))
        return bytes + buffer.top - page.area.start;
    return bytes + below_high_water(&page);
}

static uint64_t unused_in_buffer(const struct count *count, const struct mr_v8_space *space)
{
    struct buffer buffer;
    struct mr_v8_page last;

    if (space->kind == MR_V8_OLD && read_buffer(count, space->heap, 1, &buffer)) {
        const uint64_t chunk = buffer.start - buffer.start % MR_V8_CHUNK_BYTES;

        if (lies_in(&buffer, (struct mr_span){chunk, chunk + MR_V8_CHUNK_BYTES}))
            return buffer.limit - buffer.top;
    }
    if (mr_v8_read_page(count->ctx, count->v8->offsets, space->last, &last) < 0)
        return 0;
    return last.allocated - MR_MIN(last.allocated, below_high_water(&last));
}

static uint64_t count_space(struct count *count, uint64_t address, bool young)
{
    struct mr_v8_space space;

    if (mr_v8_read_space(count->ctx, count->v8->offsets, address, &space) < 0)
        return MR_ABSENT;
    if ((space.kind == MR_V8_NEW) != young)
        return 0;
    if (space.current != 0)
        return count_new_space(count, &space);
    if (young || space.used == MR_ABSENT || space.kind >= MR_V8_NEW_LARGE)
        return space.used;
    const uint64_t unused = unused_in_buffer(count, &space);
    return space.used - MR_MIN(space.used, unused);
}

/* The new spaces go first, since they show where the allocation buffers are. */
static uint64_t count_spaces(struct count *count, const struct mr_index *spaces)
{
    uint64_t bytes = 0, address;

    for (int young = 1; young >= 0; young--) {
        MR_FOR_EACH(key, spaces) {
            memcpy(&address, key->bytes, sizeof(address));
            bytes = mr_bytes_add(bytes, count_space(count, address, young));
        }
    }
    return bytes;
}

uint64_t mr_v8_used_bytes(struct mr_classify_ctx *ctx, struct mr_v8 *v8)
{
    MR_CLEANUP(mr_index_free) struct mr_index spaces = {0};
    uint64_t bytes = MR_ABSENT;

    MR_FOR_EACH(chunk, &v8->chunks) {
        if (chunk->kind >= MR_V8_NEW &&
            mr_index_add(&spaces, &chunk->owner, sizeof(chunk->owner), SPACES_MAX) < 0)
            return MR_ABSENT;
    }
    /* A collection may have disturbed the first attempt. */
    for (int attempt = 0; attempt < 2 && bytes == MR_ABSENT && spaces.count > 0; attempt++)
        bytes = count_spaces(&(struct count){ctx, v8, 2 * v8->chunks.count}, &spaces);
    return bytes;
}
