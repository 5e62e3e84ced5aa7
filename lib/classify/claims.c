#include "classify/claims.h"

#include "base/array.h"

static void append(struct mr_claims *claims, struct mr_claim_list *list,
                   const struct mr_claim *claim, uint64_t start, uint64_t end)
{
    if (start >= end)
        return;
    struct mr_claim *added = MR_PUSH(list);
    if (!added) {
        claims->failed = true;
        return;
    }
    *added = *claim;
    added->span = (struct mr_span){start, end};
}

void mr_claims_add(struct mr_claims *claims, const struct mr_claim *claim)
{
    append(claims, &claims->pending, claim, claim->span.start, claim->span.end);
}

static int compare_claims(const void *left, const void *right)
{
    const struct mr_span *a = &((const struct mr_claim *)left)->span;
    const struct mr_span *b = &((const struct mr_claim *)right)->span;

    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

/* Most classifiers claim in address order, and qsort() allocates. */
static void sort(struct mr_claim_list *list)
{
    for (size_t i = 1; i < list->count; i++) {
        if (compare_claims(&list->items[i - 1], &list->items[i]) > 0) {
            qsort(list->items, list->count, sizeof(*list->items), compare_claims);
            return;
        }
    }
}

void mr_claims_settle(struct mr_claims *claims)
{
    const struct mr_claim_list old = claims->settled;
    struct mr_claim_list *merged = &claims->scratch;
    uint64_t taken = 0; /* no byte below this is still open */
    size_t next = 0;

    if (claims->pending.count == 0)
        return;
    sort(&claims->pending);
    merged->count = 0;

    MR_FOR_EACH(claim, &claims->pending) {
        for (; next < old.count && old.items[next].span.start < claim->span.end; next++) {
            const struct mr_claim *first = &old.items[next];

            append(claims, merged, claim, MR_MAX(taken, claim->span.start), first->span.start);
            append(claims, merged, first, first->span.start, first->span.end);
            taken = first->span.end;
        }
        append(claims, merged, claim, MR_MAX(taken, claim->span.start), claim->span.end);
        taken = MR_MAX(taken, claim->span.end);
    }
    for (; next < old.count; next++) {
        const struct mr_claim *rest = &old.items[next];

        append(claims, merged, rest, rest->span.start, rest->span.end);
    }

    claims->settled = *merged;
    claims->scratch = old;
    claims->pending.count = 0;
}

bool mr_claims_next_gap(const struct mr_claims *claims, struct mr_span within, struct mr_span *gap)
{
    const struct mr_claim *items = claims->settled.items;
    const size_t count = claims->settled.count;
    size_t low = 0;

    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (items[middle].span.end <= within.start)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < count && items[low].span.start <= within.start && within.start < within.end; low++)
        within.start = items[low].span.end;
    if (low < count)
        within.end = MR_MIN(within.end, items[low].span.start);
    if (within.start >= within.end)
        return false;
    *gap = within;
    return true;
}

void mr_claims_clear(struct mr_claims *claims)
{
    claims->settled.count = claims->pending.count = 0;
    claims->failed = false;
}

void mr_claims_free(struct mr_claims *claims)
{
    free(claims->settled.items);
    free(claims->pending.items);
    free(claims->scratch.items);
    *claims = (struct mr_claims){0};
}
