#include "disclaim/holdings.h"

#include <errno.h>

#include "base/array.h"
#include "base/units.h"

/* Unlisted pages differ in how full they are. Short holdings keep the error of a split small. */
#define UNLISTED_BYTES_MAX (256 * MR_KIB)

int mr_holdings_add(struct mr_holdings *holdings, struct mr_owned_pages holding)
{
    struct mr_owned_pages *last = holdings->count ? &holdings->items[holdings->count - 1] : NULL;

    if (last && last->span.end == holding.span.start && last->is_listed == holding.is_listed &&
        (holding.is_listed || holding.span.end - last->span.start <= UNLISTED_BYTES_MAX)) {
        last->span.end = holding.span.end;
        last->bytes += holding.bytes;
        return 0;
    }
    last = MR_PUSH(holdings);
    if (!last)
        return -ENOMEM;
    *last = holding;
    return 0;
}

size_t mr_holdings_seek(const struct mr_holdings *holdings, uint64_t address)
{
    size_t low = 0;
    size_t high = holdings->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (holdings->items[middle].span.end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Parts are differences of this, so that they add up to the whole. */
static uint64_t bytes_below(const struct mr_owned_pages *holding, uint64_t address)
{
    const struct mr_span span = holding->span;
    const uint64_t length = MR_MIN(MR_MAX(address, span.start), span.end) - span.start;

    return holding->is_listed ? length : holding->bytes * length / (span.end - span.start);
}

static uint64_t bytes_within(const struct mr_owned_pages *holding, struct mr_span pages)
{
    return bytes_below(holding, pages.end) - bytes_below(holding, pages.start);
}

uint64_t mr_holdings_within(const struct mr_holdings *holdings, struct mr_span pages)
{
    uint64_t bytes = 0;

    for (size_t i = mr_holdings_seek(holdings, pages.start);
         i < holdings->count && holdings->items[i].span.start < pages.end; i++)
        bytes += bytes_within(&holdings->items[i], pages);
    return bytes;
}

int mr_holdings_follow(const struct mr_holdings *holdings, const struct mr_pagemap *pagemap,
                       struct mr_holdings *away, uint64_t *listed)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans swapped = {0};

    MR_FOR_EACH(holding, holdings) {
        int result = mr_pagemap_find(pagemap, holding->span, MR_PAGE_SWAPPED, false, &swapped);

        for (size_t i = 0; result >= 0 && i < swapped.count; i++) {
            const struct mr_owned_pages part = {swapped.items[i],
                                                bytes_within(holding, swapped.items[i]), false};

            if (holding->is_listed)
                *listed += part.bytes;
            else
                result = mr_holdings_add(away, part);
        }
        if (result < 0)
            return result;
    }
    return 0;
}
