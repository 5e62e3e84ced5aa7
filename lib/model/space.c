#include "model/space.h"

#include <string.h>

#include "base/containers.h"
#include "base/macros.h"
#include "base/text.h"
#include "base/units.h"

bool mr_mapping_is_anonymous(const struct mr_mapping *mapping)
{
    const char *name = mapping->name;

    if (mapping->flags & MR_MAP_SHARED)
        return false;
    if (name[0] != '[')
        return name[0] == '\0';
    /* Before Linux 4.5, a thread's stack was "[stack:TID]". */
    return strcmp(name, "[heap]") == 0 || mr_text_starts_with(name, "[stack") ||
           mr_text_starts_with(name, "[anon:");
}

bool mr_mapping_is_file(const struct mr_mapping *mapping)
{
    return mapping->name[0] == '/' || ((mapping->flags & MR_MAP_FROM_PMAP) && mapping->inode != 0);
}

bool mr_mapping_is_unshared(const struct mr_mapping *mapping)
{
    return mapping->uss == mapping->rss;
}

size_t mr_space_seek(const struct mr_space *space, uint64_t address)
{
    return MR_SEEK(mapping, space, mapping->end > address);
}

const struct mr_mapping *mr_space_find(const struct mr_space *space, uint64_t address)
{
    size_t i = mr_space_seek(space, address);

    return i < space->count && space->items[i].start <= address ? &space->items[i] : NULL;
}

uint64_t mr_space_rss(const struct mr_space *space)
{
    uint64_t bytes = 0;

    MR_FOR_EACH(mapping, space)
        bytes += mapping->rss;
    return bytes;
}

uint64_t mr_space_private_swap(const struct mr_space *space)
{
    uint64_t bytes = 0;

    MR_FOR_EACH(mapping, space) {
        if (mapping->swap == MR_ABSENT)
            return MR_ABSENT;
        bytes += mapping->flags & MR_MAP_SHARED ? 0 : mapping->swap;
    }
    return bytes;
}

void mr_space_clear(struct mr_space *space)
{
    space->count = space->name_bytes = 0;
    mr_arena_reset(&space->names);
}

void mr_space_free(struct mr_space *space)
{
    free(space->items);
    mr_arena_free(&space->names);
    *space = (struct mr_space){0};
}

int mr_spans_append(struct mr_spans *spans, struct mr_span span)
{
    struct mr_span *last = spans->count > 0 ? &spans->items[spans->count - 1] : NULL;

    if (last && span.start <= last->end) {
        last->end = MR_MAX(last->end, span.end);
        return 0;
    }
    return MR_APPEND(spans, span);
}

static int by_start(const void *left, const void *right)
{
    const struct mr_span *a = left;
    const struct mr_span *b = right;

    return (a->start > b->start) - (a->start < b->start);
}

void mr_spans_merge(struct mr_spans *spans)
{
    struct mr_span *last = spans->items;

    if (spans->count < 2)
        return;
    MR_SORT(spans, by_start);
    MR_FOR_EACH(span, spans) {
        if (span->start <= last->end)
            last->end = MR_MAX(last->end, span->end);
        else
            *++last = *span;
    }
    spans->count = (size_t)(last - spans->items) + 1;
}

const struct mr_span *mr_spans_seek(const struct mr_spans *spans, uint64_t address)
{
    const size_t at = MR_SEEK(span, spans, span->end > address);

    return at < spans->count ? &spans->items[at] : NULL;
}

bool mr_spans_hold_first_page(const struct mr_spans *spans, uint64_t page_size,
                              struct mr_span *span)
{
    const struct mr_span *found = mr_spans_seek(spans, span->start + page_size - 1);

    if (!found)
        return false;

    const struct mr_span next = mr_span_round_in(*found, page_size);
    const bool is_inside = next.start <= span->start;

    span->end = MR_MIN(span->end, is_inside ? next.end : next.start);
    return is_inside;
}

void mr_spans_free(struct mr_spans *spans)
{
    free(spans->items);
    *spans = (struct mr_spans){0};
}
