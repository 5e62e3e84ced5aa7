/*
 * A trim joins the fastbins' chunks with their free neighbours, and then drops the whole pages
 * inside every listed chunk. What joins top is in no list any more: the main arena gives it back by
 * lowering the break, and a thread arena keeps it.
 */
#include "classify/glibc/trim.h"

#include <string.h>

#include "base/array.h"
#include "base/macros.h"
#include "base/units.h"

#define CHUNK_KEPT 48 /* a free chunk's header and links */
#define TOP_KEPT 33   /* more than the smallest chunk */

struct tally {
    struct mr_scene *scene;
    struct mr_spans runs;
    uint64_t bytes;
};

/* Adds the resident whole pages of `span`, but for those of mappings with a flag of `spared`. */
static void add_resident(struct tally *tally, struct mr_span span, unsigned spared)
{
    const struct mr_space *space = tally->scene->space;
    const struct mr_view *view = tally->scene->view;

    span = mr_span_round_in(span, space->page_size);
    if (span.start >= span.end)
        return;
    for (size_t i = mr_space_seek(space, span.start);
         i < space->count && space->items[i].start < span.end && tally->bytes != MR_ABSENT; i++) {
        const struct mr_mapping *mapping = &space->items[i];
        const struct mr_span part = {MR_MAX(span.start, mapping->start),
                                     MR_MIN(span.end, mapping->end)};

        if ((mapping->flags & spared) || mapping->rss == 0)
            continue;
        if (view->find_pages(view->context, part, MR_PAGES_RESIDENT, &tally->runs) < 0) {
            tally->bytes = MR_ABSENT;
            return;
        }
        MR_FOR_EACH(run, &tally->runs)
            tally->bytes += run->end - run->start;
    }
}

/* Not so once brk() has failed and malloc has gone on in mappings, or another has moved it. */
static bool ends_at_break(const struct mr_space *space, uint64_t end)
{
    const struct mr_mapping *last = mr_space_find(space, end - 1);
    const struct mr_mapping *beyond = mr_space_find(space, end);

    return last && strcmp(last->name, "[heap]") == 0 &&
           !(beyond && strcmp(beyond->name, "[heap]") == 0);
}

uint64_t mr_glibc_trimmable(struct mr_scene *scene, const struct mr_glibc_arena *arena,
                            bool is_main, uint64_t thp_page, struct mr_spans *chunks)
{
    struct tally tally = {.scene = scene};
    struct mr_span top = {arena->body.top, arena->body.top + arena->top_size};

    mr_spans_merge(chunks);
    MR_FOR_EACH(run, chunks) {
        if (run->end == top.start)
            top.start = run->start;
        else
            add_resident(&tally, (struct mr_span){run->start + CHUNK_KEPT, run->end},
                         MR_MAP_LOCKED);
    }
    if (is_main && top.end - top.start > TOP_KEPT && ends_at_break(scene->space, top.end)) {
        const uint64_t unit = MR_MAX(thp_page, scene->space->page_size);
        const uint64_t released = (top.end - top.start - TOP_KEPT) / unit * unit;

        add_resident(&tally, (struct mr_span){top.end - released, top.end}, 0);
    }
    mr_spans_free(&tally.runs);
    return tally.bytes;
}
