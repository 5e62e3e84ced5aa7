/*
 * The tcmalloc of gperftools. It grows the break, and maps memory only when it cannot or was told
 * not to. Its page map keeps stale entries inside a span, so each descriptor has to be read.
 */
#include <string.h>

#include "base/array.h"
#include "base/units.h"
#include "classify/allocators/radix.h"

#define PAGE_SHIFT 13
#define BREAK_SEARCH_BYTES (64 * MR_MIB) /* a block of metadata has 8 MiB */

static const struct mr_use on_break = {MR_MALLOC_ARENAS, MR_EVIDENCE_NAME, "tcmalloc heap"};
static const struct mr_use spans = {MR_MALLOC_ARENAS, MR_EVIDENCE_RUNTIME, "tcmalloc spans"};
static const struct mr_use metadata = {MR_MALLOC_ARENAS, MR_EVIDENCE_RUNTIME, "tcmalloc metadata"};

/* The head of a Span, in pages. */
struct descriptor {
    uint64_t start, length;
};

static bool describe(struct mr_survey *survey, const struct mr_radix *table, uint64_t entry,
                     struct mr_span *span)
{
    struct descriptor found;

    if (!mr_survey_holds(survey, entry, sizeof(found)) ||
        !mr_survey_read(survey, entry, &found, sizeof(found)) ||
        (found.start | found.length) > UINT64_MAX >> (table->page_shift + 1))
        return false;
    *span = (struct mr_span){found.start << table->page_shift, (found.start + found.length)
                                                                   << table->page_shift};
    return true;
}

static const struct mr_radix radix = {PAGE_SHIFT, describe};

static bool recognise(struct mr_survey *survey, const struct mr_word *word,
                      struct mr_anchor *anchor)
{
    return mr_radix_recognise(survey, &radix, word, anchor);
}

static void visit_page(struct mr_survey *survey, uint64_t page, uint64_t entry, void *context)
{
    const uint64_t page_size = survey->scene->space->page_size;
    uint64_t *covered = context;
    struct mr_span span;

    if (page < *covered || !describe(survey, &radix, entry, &span) || page < span.start ||
        page >= span.end || !mr_survey_add(survey, span.start, span.end - span.start, &spans, 0))
        return;
    *covered = span.end;
    mr_survey_add(survey, entry - entry % page_size, page_size, &metadata, 0);
}

static bool add_leaf(struct mr_survey *survey, const struct mr_word *word, void *context)
{
    (void)context;
    mr_survey_add(survey, word->value, mr_radix_leaf_bytes(&radix), &metadata, 0);
    return false;
}

static void note_page(struct mr_survey *survey, uint64_t page, uint64_t entry, void *found)
{
    (void)survey, (void)page, (void)entry;
    *(bool *)found = true;
}

/* The break is taken whole and unread if a span lies near its start. Otherwise it is empty. */
static struct mr_span find_break(struct mr_survey *survey, uint64_t root)
{
    struct mr_span heap = {0};
    bool found = false;

    MR_FOR_EACH(mapping, survey->scene->space) {
        if (strcmp(mapping->name, "[heap]") == 0)
            heap = (struct mr_span){heap.end != 0 ? heap.start : mapping->start, mapping->end};
    }
    const struct mr_span bottom = {heap.start, MR_MIN(heap.end, heap.start + BREAK_SEARCH_BYTES)};
    mr_radix_walk(survey, &radix, root, bottom, note_page, &found);
    return found ? heap : (struct mr_span){0};
}

static bool walk(struct mr_survey *survey, const struct mr_anchor *anchor)
{
    const uint64_t root = anchor->address;
    const struct mr_span heap = find_break(survey, root);
    uint64_t covered = 0;

    mr_survey_add(survey, heap.start, heap.end - heap.start, &on_break, 0);
    mr_survey_claim(survey);
    mr_radix_walk(survey, &radix, root, (struct mr_span){0, heap.start}, visit_page, &covered);
    mr_radix_walk(survey, &radix, root, (struct mr_span){heap.end, UINT64_MAX}, visit_page,
                  &covered);
    mr_survey_scan(survey, (struct mr_span){root, root + mr_radix_root_bytes(&radix)}, add_leaf,
                   NULL);
    return heap.end != 0 || covered != 0;
}

const struct mr_allocator mr_tcmalloc_allocator = {
    .name = "tcmalloc",
    .library = "libtcmalloc",
    .keeps_addresses = true,
    .recognise = recognise,
    .walk = walk,
};
