#include "disclaim/select.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "base/containers.h"
#include "base/text.h"

/* Rounds selected bytes, which come in address order, to whole pages. */
struct rounder {
    struct mr_picks *picks;
    uint64_t page_size;
    struct mr_pick page;                    /* the last one that was selected in part */
    uint64_t selected_bytes, largest_piece; /* of that page */
    bool failed;
};

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

/* Returns what follows the address, or NULL. */
static const char *parse_address(const char *text, uint64_t *address)
{
    char *end;

    text = skip_spaces(text);
    if (!isxdigit((unsigned char)*text))
        return NULL;
    errno = 0;
    *address = strtoull(text, &end, 16);
    return errno ? NULL : skip_spaces(end);
}

int mr_select_parse_range(const char *text, struct mr_span *range)
{
    text = parse_address(text, &range->start);
    if (!text || *text != '-')
        return -EINVAL;
    text = parse_address(text + 1, &range->end);
    if (!text || *text)
        return -EINVAL;
    return range->start < range->end ? 0 : -ERANGE;
}

static bool path_matches(const struct mr_selector *selector, const char *path)
{
    const char *name = strchr(selector->glob, '/') ? path : mr_text_base_name(path);

    if (!*path)
        return false;
    if (selector->real_path && strcmp(selector->real_path, path) == 0)
        return true;
    /* An equal name matches too, since "[heap]" as a pattern means one letter. */
    return strcmp(selector->glob, name) == 0 || fnmatch(selector->glob, name, 0) == 0;
}

/* Returns the part of `range` that the selector names. If there is none, start >= end. */
static struct mr_span part_named(const struct mr_selector *selector, const struct mr_range *range)
{
    const struct mr_span whole = {range->start, range->end}, nothing = {0, 0};

    switch (selector->kind) {
    case MR_SELECT_ALL:
        return whole;
    case MR_SELECT_CATEGORY:
        return range->category == selector->category ? whole : nothing;
    case MR_SELECT_PATH:
        return path_matches(selector, range->mapping->name) ? whole : nothing;
    case MR_SELECT_RANGE:
        return (struct mr_span)mr_span_overlap(whole, selector->range);
    }
    return nothing;
}

bool mr_select_matches(const struct mr_selector *selector, const struct mr_layout *layout)
{
    MR_FOR_EACH(range, &layout->ranges) {
        struct mr_span part = part_named(selector, range);

        if (part.start < part.end)
            return true;
    }
    return false;
}

static void add_pick(struct rounder *rounder, struct mr_pick pick)
{
    struct mr_picks *picks = rounder->picks;
    struct mr_pick *last = picks->count ? &picks->items[picks->count - 1] : NULL;

    if (last && last->span.end == pick.span.start && last->mapping == pick.mapping &&
        last->category == pick.category) {
        last->span.end = pick.span.end;
        return;
    }
    rounder->failed |= MR_APPEND(picks, pick) < 0;
}

static void finish_page(struct rounder *rounder)
{
    if (rounder->selected_bytes > rounder->page_size / 2)
        add_pick(rounder, rounder->page);
    rounder->selected_bytes = rounder->largest_piece = 0;
}

static void add_bytes(struct rounder *rounder, const struct mr_range *range, struct mr_span bytes)
{
    const uint64_t page_size = rounder->page_size;

    while (bytes.start < bytes.end) {
        uint64_t page = bytes.start - bytes.start % page_size;
        uint64_t piece = MR_MIN(bytes.end, page + page_size) - bytes.start;
        struct mr_pick pick = {{page, page + page_size}, range->mapping, range->category};

        if (page != rounder->page.span.start)
            finish_page(rounder);
        if (piece == page_size) {
            pick.span.end = bytes.end - bytes.end % page_size;
            add_pick(rounder, pick);
        } else {
            rounder->selected_bytes += piece;
            if (piece > rounder->largest_piece) {
                rounder->largest_piece = piece;
                rounder->page = pick;
            }
        }
        bytes.start = pick.span.end;
    }
}

/* Orders by the lowest address that each can name, so that the parts of a range come sorted. */
static int compare_selectors(const void *left, const void *right)
{
    const struct mr_selector *a = left, *b = right;
    uint64_t a_start = a->kind == MR_SELECT_RANGE ? a->range.start : 0;
    uint64_t b_start = b->kind == MR_SELECT_RANGE ? b->range.start : 0;

    return (a_start > b_start) - (a_start < b_start);
}

/* Adds `part` of the range, less what lies below `*done`. */
static void add_part(struct rounder *rounder, const struct mr_range *range, struct mr_span part,
                     uint64_t *done)
{
    part = (struct mr_span){MR_MAX(part.start, *done), MR_MIN(part.end, range->end)};
    if (part.start < part.end) {
        add_bytes(rounder, range, part);
        *done = part.end;
    }
}

/* Adds the owned pages that begin below `limit`. */
static void add_owned(struct rounder *rounder, const struct mr_range *range,
                      const struct mr_owned_pages *owned, uint64_t limit, uint64_t *done)
{
    if (!owned)
        return;
    for (size_t i = mr_owned_pages_seek(owned, *done);
         i < owned->count && owned->items[i].span.start < limit; i++)
        add_part(rounder, range, owned->items[i].span, done);
}

int mr_select_pages(struct mr_picks *picks, const struct mr_selection *selection,
                    const struct mr_layout *layout, uint64_t page_size)
{
    struct rounder rounder = {.picks = picks, .page_size = page_size};
    MR_CLEANUP(mr_freep) struct mr_selector *sorted = NULL;

    picks->count = 0;
    sorted = calloc(selection->count + 1, sizeof *sorted);
    if (!sorted)
        return -ENOMEM;
    if (selection->count > 0)
        memcpy(sorted, selection->items, selection->count * sizeof *sorted);
    qsort(sorted, selection->count, sizeof *sorted, compare_selectors);

    MR_FOR_EACH(range, &layout->ranges) {
        uint64_t done = range->start;

        for (size_t i = 0; i < selection->count && done < range->end; i++) {
            struct mr_span part = part_named(&sorted[i], range);

            if (part.start < part.end) {
                add_owned(&rounder, range, selection->owned, part.start, &done);
                add_part(&rounder, range, part, &done);
            }
        }
        add_owned(&rounder, range, selection->owned, range->end, &done);
    }
    finish_page(&rounder);
    return rounder.failed ? -ENOMEM : 0;
}
