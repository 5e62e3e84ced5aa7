/* Collects what periodic disclaim asks of the classifiers: a heap's generations, a VM's tables. */
#include <errno.h>
#include <string.h>

#include "classify/classifier.h"

void mr_report_generation(struct mr_classify_ctx *ctx, struct mr_span span,
                          enum mr_generation generation)
{
    struct mr_spans *list = generation == MR_GENERATION_OLD ? &ctx->layout->old_generation
                                                            : &ctx->layout->young_generation;

    if (!ctx->generations || generation == MR_GENERATION_UNKNOWN || span.start >= span.end)
        return;
    struct mr_span *added = MR_PUSH(list);

    if (added)
        *added = span;
    else
        ctx->out_of_memory = true;
}

/* Keeps the parts of `list` that lie inside `mask`, or those outside it. Both are merged. */
static int filter_spans(struct mr_spans *list, const struct mr_spans *mask, bool keep_inside)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans all = *list;
    size_t next = 0;

    *list = (struct mr_spans){0};
    MR_FOR_EACH(span, &all) {
        for (struct mr_span part = {.end = span->start}; part.end < span->end;) {
            part.start = part.end;
            while (next < mask->count && mask->items[next].end <= part.start)
                next++;

            const struct mr_span masked =
                next < mask->count ? mask->items[next] : (struct mr_span){span->end, span->end};
            const bool is_inside = masked.start <= part.start;

            part.end = MR_MIN(span->end, is_inside ? masked.end : masked.start);
            if (is_inside == keep_inside && mr_spans_append(list, part) < 0)
                return -ENOMEM;
        }
    }
    return 0;
}

/*
 * A page that still is as its file has it can be read from there. A VM that is starting may have
 * written to a mapping since smaps was read.
 */
void mr_note_table_page(struct mr_classify_ctx *ctx, uint64_t address)
{
    const struct mr_mapping *mapping = mr_space_find(ctx->space, address);
    const uint64_t page = address & -ctx->space->page_size;

    if (mapping && (mapping->anonymous > 0 || mapping->flags & MR_MAP_WRITE) &&
        mr_index_add(&ctx->table_pages, &page, sizeof(page), MR_TABLE_PAGES_MAX) == -ENOMEM)
        ctx->out_of_memory = true;
}

static int list_table_pages(const struct mr_classify_ctx *ctx)
{
    MR_FOR_EACH(key, &ctx->table_pages) {
        struct mr_span *page = MR_PUSH(&ctx->layout->vm_tables);

        if (!page)
            return -ENOMEM;
        memcpy(&page->start, key->bytes, sizeof(page->start));
        page->end = page->start + ctx->space->page_size;
    }
    mr_spans_merge(&ctx->layout->vm_tables);
    return 0;
}

int mr_finish_generations(struct mr_classify_ctx *ctx)
{
    struct mr_layout *layout = ctx->layout;
    MR_CLEANUP(mr_spans_free) struct mr_spans heap = {0};
    struct mr_spans *old = &layout->old_generation, *young = &layout->young_generation;

    if (!ctx->generations)
        return 0;
    MR_FOR_EACH(range, &layout->ranges) {
        if (range->category == MR_HEAP &&
            mr_spans_append(&heap, (struct mr_span){range->start, range->end}) < 0)
            return -ENOMEM;
    }
    mr_spans_merge(old);
    mr_spans_merge(young);
    return list_table_pages(ctx) ?: filter_spans(young, &heap, true) ?: filter_spans(old, &heap, true)
                                           ?: filter_spans(old, young, false);
}
