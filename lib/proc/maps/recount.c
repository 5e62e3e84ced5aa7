#include "proc/maps/recount.h"

#include "base/units.h"

/*
 * To leave a range out takes one more system call, which costs about as much as to scan this much.
 * G1 leaves a few pages untouched in each 512 KiB of its heap.
 */
#define DENSE_BYTES_MIN MR_MIB
#define DENSE_HOLE_MAX (32 * MR_KIB)
#define DENSE_HOLES_SHARE 16

struct pass {
    const struct mr_recount *recount;
    struct mr_span queued; /* of neighbours that one scan can serve */
    bool is_queued_anonymous;
    struct mr_spans runs; /* of the last scan */
    int result;

    /* The first items of `space`, `left_out` and `found_within` that have not been passed. */
    size_t next_mapping, next_left_out, next_known;
};

bool mr_recount_includes(const struct mr_recount *recount, const struct mr_mapping *mapping)
{
    /* A reservation can be terabytes. It gets pages only by growing. */
    if (!recount->pagemap->can_scan && !(mapping->flags & MR_MAP_ACCESS) && mapping->rss == 0)
        return false;
    if (mr_mapping_is_anonymous(mapping))
        return mapping != recount->remainder;
    if (mapping->inode == 0 || (mapping->flags & (MR_MAP_DEVICE | MR_MAP_HUGETLB)))
        return false;
    /* A first write to a private page of a file adds an anonymous page, and takes none away. */
    return !mr_kernel_totals_are_exact() ||
           (mapping->flags & (MR_MAP_WRITE | MR_MAP_SHARED)) == MR_MAP_WRITE;
}

bool mr_recount_is_small_and_full(const struct mr_mapping *mapping)
{
    return mapping->rss == mr_mapping_bytes(mapping) && mapping->rss < DENSE_BYTES_MIN &&
           mr_mapping_is_anonymous(mapping);
}

static struct mr_dense_range *last_of(const struct mr_dense_ranges *ranges)
{
    return ranges->count > 0 ? &ranges->items[ranges->count - 1] : NULL;
}

static void drop_last_if_short(struct mr_dense_ranges *ranges)
{
    const struct mr_dense_range *last = last_of(ranges);

    if (last && last->rss < DENSE_BYTES_MIN)
        ranges->count--;
}

static void add_to_dense(struct pass *pass, const struct mr_mapping *mapping, struct mr_span run)
{
    struct mr_dense_ranges *found = pass->recount->found;
    struct mr_dense_range *last = last_of(found);

    if (last && last->span.start >= mapping->start &&
        run.start - last->span.end <=
            MR_MIN(DENSE_HOLE_MAX, mr_span_bytes(run) / DENSE_HOLES_SHARE)) {
        last->span.end = run.end;
        last->rss += mr_span_bytes(run);
        return;
    }
    drop_last_if_short(found);
    pass->result =
        pass->result ?: MR_APPEND(found, (struct mr_dense_range){run, mr_span_bytes(run)});
}

static void find_dense(struct pass *pass, const struct mr_mapping *mapping, struct mr_span run)
{
    const struct mr_dense_ranges *known = pass->recount->found_within;

    if (!known) {
        add_to_dense(pass, mapping, run);
        return;
    }
    while (pass->next_known < known->count && known->items[pass->next_known].span.end <= run.start)
        pass->next_known++;
    for (size_t i = pass->next_known; i < known->count && known->items[i].span.start < run.end; i++)
        add_to_dense(pass, mapping, mr_span_overlap(run, known->items[i].span));
}

/* Adds the resident pages of the queued span to the RSS of their mappings. */
static void scan_queued(struct pass *pass)
{
    struct mr_space *space = pass->recount->space;

    if (pass->result < 0 || pass->queued.end == 0)
        return;
    pass->result = mr_pagemap_find(pass->recount->pagemap, pass->queued, MR_PAGE_PRESENT,
                                   pass->is_queued_anonymous, &pass->runs);
    MR_FOR_EACH(run, &pass->runs) {
        while (pass->next_mapping < space->count &&
               space->items[pass->next_mapping].end <= run->start)
            pass->next_mapping++;
        for (size_t i = pass->next_mapping; i < space->count && space->items[i].start < run->end;
             i++) {
            const struct mr_span part = mr_span_overlap(*run, mr_mapping_span(&space->items[i]));

            space->items[i].rss += mr_span_bytes(part);
            if (pass->recount->found && pass->is_queued_anonymous)
                find_dense(pass, &space->items[i], part);
        }
    }
    pass->queued = (struct mr_span){0};
}

/* Nothing may be mapped between the span and those queued. Only PAGEMAP_SCAN skips such a hole. */
static void queue_scan(struct pass *pass, struct mr_span span, bool is_anonymous)
{
    if (is_anonymous != pass->is_queued_anonymous ||
        (span.start != pass->queued.end && !pass->recount->pagemap->can_scan))
        scan_queued(pass);
    if (pass->queued.end == 0)
        pass->queued.start = span.start;
    pass->queued.end = span.end;
    pass->is_queued_anonymous = is_anonymous;
}

static void count_mapping(struct pass *pass, struct mr_mapping *mapping)
{
    const struct mr_dense_ranges *left_out = pass->recount->left_out;
    const bool is_anonymous = mr_mapping_is_anonymous(mapping);
    uint64_t at = mapping->start;

    if (left_out && mr_recount_is_small_and_full(mapping)) {
        scan_queued(pass);
        mapping->flags |= MR_MAP_INEXACT;
        return;
    }
    mapping->rss = 0;
    mapping->flags &= ~(unsigned)MR_MAP_INEXACT;
    for (; left_out && pass->next_left_out < left_out->count &&
           left_out->items[pass->next_left_out].span.end <= mapping->end;
         pass->next_left_out++) {
        const struct mr_dense_range *range = &left_out->items[pass->next_left_out];

        if (!is_anonymous || range->span.start < at)
            continue;
        if (at < range->span.start)
            queue_scan(pass, (struct mr_span){at, range->span.start}, true);
        scan_queued(pass);
        mapping->rss += range->rss;
        mapping->flags |= MR_MAP_INEXACT;
        at = range->span.end;
    }
    if (at < mapping->end)
        queue_scan(pass, (struct mr_span){at, mapping->end}, is_anonymous);
}

int mr_recount(const struct mr_recount *recount)
{
    struct pass pass = {.recount = recount};

    MR_FOR_EACH(mapping, recount->space) {
        if (mr_recount_includes(recount, mapping))
            count_mapping(&pass, mapping);
        else
            scan_queued(&pass);
    }
    scan_queued(&pass);
    if (recount->found)
        drop_last_if_short(recount->found);
    mr_spans_free(&pass.runs);
    return pass.result;
}
