/*
 * Each space keeps the sum of its chunks' counters, so the cost does not grow with the heap. The
 * sum includes a buffer that is set aside for allocation, of at most one chunk, and that is taken
 * off again as far as it can be seen.
 */
#include "classify/v8/used.h"

#include <string.h>

#include "base/array.h"

#define SPACES_MAX 8192 /* an isolate has about ten */
#define ISOLATE_DATA_MAX (96 * MR_KIB)

/* V8's LinearAllocationArea. The isolate has the new space's, and then the old space's. */
struct buffer {
    uint64_t start, top, limit;
};

struct tally {
    struct mr_v8_used *used;
    struct mr_scene *scene;
    const struct mr_v8_format *format;
    size_t budget; /* pages of new spaces left to read, as a list may be a cycle */
};

static bool note_owner(struct mr_v8_used *used, uint64_t owner)
{
    size_t low = 0;

    for (size_t high = used->owners.count; low < high;) {
        const size_t middle = low + (high - low) / 2;

        if (used->owners.items[middle] == owner)
            return true;
        if (used->owners.items[middle] < owner)
            low = middle + 1;
        else
            high = middle;
    }
    if (used->owners.count == SPACES_MAX || !MR_RESERVE(&used->owners, used->owners.count + 1))
        return false;
    uint64_t *slot = &used->owners.items[low];
    memmove(slot + 1, slot, (used->owners.count++ - low) * sizeof(*slot));
    *slot = owner;
    return true;
}

static bool lies_in(const struct buffer *buffer, struct mr_span area)
{
    return area.start <= buffer->start && buffer->start <= buffer->top &&
           buffer->top <= buffer->limit && buffer->limit <= area.end;
}

/* Compiled code needs the top at a fixed place in the Isolate; the Heap comes later in it. */
static uint64_t find_top(struct mr_scene *scene, const struct mr_v8_page *current)
{
    uint64_t words[512 + 2];
    const uint64_t step = sizeof(words) - 2 * sizeof(*words);

    for (uint64_t distance = step; distance <= ISOLATE_DATA_MAX; distance += step) {
        if (!mr_scene_read(scene, current->heap - distance, words, sizeof(words)))
            break;
        for (size_t i = 0; i + 2 < MR_COUNT_OF(words); i++) {
            if (lies_in(&(struct buffer){words[i], words[i + 1], words[i + 2]}, current->area))
                return distance - i * sizeof(*words);
        }
    }
    return 0;
}

static bool read_buffer(const struct tally *tally, uint64_t heap, size_t index,
                        struct buffer *buffer)
{
    const uint64_t address = heap - tally->used->top_distance + index * sizeof(*buffer);

    return tally->used->top_distance != 0 &&
           mr_scene_read(tally->scene, address, buffer, sizeof(*buffer));
}

static uint64_t below_high_water(const struct mr_v8_page *page)
{
    return MR_MIN(MR_MAX(page->high_water, page->area.start), page->area.end) - page->area.start;
}

/* Pages are filled in the order of their list. */
static uint64_t count_new(struct tally *tally, const struct mr_v8_space *space)
{
    struct mr_v8_page page = {.next = space->first};
    struct buffer buffer;
    uint64_t bytes = 0;

    for (;; bytes += page.area.end - page.area.start) {
        if (tally->budget == 0 || !mr_v8_read_page(tally->scene, tally->format, page.next, &page))
            return MR_ABSENT;
        tally->budget--;
        if (page.descriptor == space->current)
            break;
    }
    if (tally->used->top_distance == 0)
        tally->used->top_distance = find_top(tally->scene, &page);
    if (read_buffer(tally, space->heap, 0, &buffer) && lies_in(&buffer, page.area))
        return bytes + buffer.top - page.area.start;
    return bytes + below_high_water(&page);
}

static uint64_t set_aside(const struct tally *tally, const struct mr_v8_space *space)
{
    struct buffer buffer;
    struct mr_v8_page last;

    if (space->kind == MR_V8_OLD && read_buffer(tally, space->heap, 1, &buffer)) {
        const uint64_t chunk = buffer.start - buffer.start % MR_V8_CHUNK_BYTES;

        if (lies_in(&buffer, (struct mr_span){chunk, chunk + MR_V8_CHUNK_BYTES}))
            return buffer.limit - buffer.top;
    }
    if (!mr_v8_read_page(tally->scene, tally->format, space->last, &last))
        return 0;
    return last.allocated - MR_MIN(last.allocated, below_high_water(&last));
}

static uint64_t count_space(struct tally *tally, uint64_t address, bool young)
{
    struct mr_v8_space space;

    if (!mr_v8_read_space(tally->scene, tally->format, address, &space))
        return MR_ABSENT;
    if ((space.kind == MR_V8_NEW) != young)
        return 0;
    if (space.current != 0)
        return count_new(tally, &space);
    if (young || space.used == MR_ABSENT || space.kind >= MR_V8_NEW_LARGE)
        return space.used;
    const uint64_t unused = set_aside(tally, &space);
    return space.used - MR_MIN(space.used, unused);
}

/* The new spaces go first, as they show where the buffers are. */
static uint64_t count_spaces(struct tally *tally)
{
    uint64_t bytes = 0;

    MR_FOR_EACH(owner, &tally->used->owners)
        bytes = mr_bytes_add(bytes, count_space(tally, *owner, true));
    MR_FOR_EACH(owner, &tally->used->owners)
        bytes = mr_bytes_add(bytes, count_space(tally, *owner, false));
    return bytes;
}

uint64_t mr_v8_used_bytes(struct mr_v8_used *used, struct mr_scene *scene,
                          const struct mr_v8_format *format, const struct mr_v8_chunks *chunks)
{
    uint64_t bytes = MR_ABSENT;

    used->owners.count = 0;
    MR_FOR_EACH(chunk, chunks) {
        if (chunk->kind >= MR_V8_NEW && !note_owner(used, chunk->owner))
            return MR_ABSENT;
    }
    /* A collection may have been under way. */
    for (int attempt = 0; attempt < 2 && bytes == MR_ABSENT && used->owners.count > 0; attempt++)
        bytes = count_spaces(&(struct tally){used, scene, format, 2 * chunks->count});
    return bytes;
}

void mr_v8_used_free(struct mr_v8_used *used)
{
    free(used->owners.items);
}
