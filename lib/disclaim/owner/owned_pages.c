#include "disclaim/owner/owned_pages.h"

#include <errno.h>

#include "base/array.h"
#include "base/units.h"

/* Unlisted pages differ in how full they are. Short spans keep the error of a split small. */
#define UNLISTED_BYTES_MAX (256 * MR_KIB)

int mr_owned_pages_add(struct mr_owned_pages *owned_pages, struct mr_owned_span owned_span)
{
    struct mr_owned_span *last =
        owned_pages->count ? &owned_pages->items[owned_pages->count - 1] : NULL;

    if (last && last->span.end == owned_span.span.start &&
        last->is_listed == owned_span.is_listed &&
        (owned_span.is_listed || owned_span.span.end - last->span.start <= UNLISTED_BYTES_MAX)) {
        last->span.end = owned_span.span.end;
        last->bytes += owned_span.bytes;
        return 0;
    }
    last = MR_PUSH(owned_pages);
    if (!last)
        return -ENOMEM;
    *last = owned_span;
    return 0;
}

size_t mr_owned_pages_seek(const struct mr_owned_pages *owned_pages, uint64_t address)
{
    size_t low = 0;
    size_t high = owned_pages->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (owned_pages->items[middle].span.end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Parts are differences of this, so that they add up to the whole. */
static uint64_t bytes_below(const struct mr_owned_span *owned_span, uint64_t address)
{
    const struct mr_span span = owned_span->span;
    const uint64_t length = MR_MIN(MR_MAX(address, span.start), span.end) - span.start;

    return owned_span->is_listed ? length : owned_span->bytes * length / (span.end - span.start);
}

static uint64_t bytes_within(const struct mr_owned_span *owned_span, struct mr_span pages)
{
    return bytes_below(owned_span, pages.end) - bytes_below(owned_span, pages.start);
}

uint64_t mr_owned_pages_within(const struct mr_owned_pages *owned_pages, struct mr_span pages)
{
    uint64_t bytes = 0;

    for (size_t i = mr_owned_pages_seek(owned_pages, pages.start);
         i < owned_pages->count && owned_pages->items[i].span.start < pages.end; i++)
        bytes += bytes_within(&owned_pages->items[i], pages);
    return bytes;
}

int mr_owned_pages_follow(const struct mr_owned_pages *owned_pages,
                          const struct mr_pagemap *pagemap, struct mr_owned_pages *away,
                          uint64_t *listed)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans swapped = {0};

    MR_FOR_EACH(owned_span, owned_pages) {
        int result = mr_pagemap_find(pagemap, owned_span->span, MR_PAGE_SWAPPED, false, &swapped);

        for (size_t i = 0; result >= 0 && i < swapped.count; i++) {
            const struct mr_owned_span part = {swapped.items[i],
                                               bytes_within(owned_span, swapped.items[i]), false};

            if (owned_span->is_listed)
                *listed += part.bytes;
            else
                result = mr_owned_pages_add(away, part);
        }
        if (result < 0)
            return result;
    }
    return 0;
}
