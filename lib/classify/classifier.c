/* Resolves the classifiers' overlapping claims, and keeps their warnings. */
#include "classify/classifier.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* One call of mr_mark_unrecognised(). */
struct mr_unrecognised {
    unsigned categories;
    struct mr_warning cause;
};

/* Appends the part of `claim` from `start` to `end`, unless that is empty. */
static void append_claim(struct mr_classify_ctx *ctx, struct mr_claims *list, struct mr_claim claim,
                         uint64_t start, uint64_t end)
{
    if (start >= end)
        return;
    struct mr_claim *added = MR_PUSH(list);

    claim.span = (struct mr_span){start, end};
    if (added)
        *added = claim;
    else
        ctx->out_of_memory = true;
}

void mr_claim(struct mr_classify_ctx *ctx, struct mr_span span, enum mr_category category,
              enum mr_evidence evidence, const char *label)
{
    const struct mr_claim claim = {span, category, evidence, label ? label : ""};

    append_claim(ctx, &ctx->pending, claim, span.start, span.end);
}

const char *mr_copy_label(struct mr_classify_ctx *ctx, const char *text)
{
    return mr_arena_copy(&ctx->layout->labels, text, strlen(text));
}

static int compare_claims(const void *left, const void *right)
{
    const struct mr_span *a = &((const struct mr_claim *)left)->span;
    const struct mr_span *b = &((const struct mr_claim *)right)->span;

    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

/* Most classifiers claim in address order, and qsort() allocates even then. */
static void sort_if_needed(struct mr_claims *list)
{
    for (size_t i = 1; i < list->count; i++) {
        if (compare_claims(&list->items[i - 1], &list->items[i]) > 0) {
            qsort(list->items, list->count, sizeof(*list->items), compare_claims);
            return;
        }
    }
}

void mr_resolve_claims(struct mr_classify_ctx *ctx)
{
    const struct mr_claims *resolved = &ctx->resolved;
    struct mr_claims *merged = &ctx->merged;
    uint64_t taken = 0; /* every byte below this has been decided */
    size_t next = 0;

    if (ctx->pending.count == 0)
        return;
    sort_if_needed(&ctx->pending);
    merged->count = 0;

    MR_FOR_EACH(claim, &ctx->pending) {
        for (; next < resolved->count && resolved->items[next].span.start < claim->span.end;
             next++) {
            const struct mr_claim old = resolved->items[next];

            append_claim(ctx, merged, *claim, MR_MAX(taken, claim->span.start), old.span.start);
            append_claim(ctx, merged, old, old.span.start, old.span.end);
            taken = old.span.end;
        }
        append_claim(ctx, merged, *claim, MR_MAX(taken, claim->span.start), claim->span.end);
        taken = MR_MAX(taken, claim->span.end);
    }
    for (; next < resolved->count; next++) {
        const struct mr_claim old = resolved->items[next];

        append_claim(ctx, merged, old, old.span.start, old.span.end);
    }
    mr_claims_swap(&ctx->resolved, merged);
    ctx->pending.count = 0;
}

bool mr_claims_add(struct mr_claims *list, const struct mr_space *space, struct mr_claim claim)
{
    const bool is_mapped = claim.span.start < claim.span.end &&
                           mr_space_find(space, claim.span.start) &&
                           mr_space_find(space, claim.span.end - 1);
    struct mr_claim *added = is_mapped ? MR_PUSH(list) : NULL;

    if (added)
        *added = claim;
    return added != NULL;
}

void mr_claim_all(struct mr_classify_ctx *ctx, const struct mr_claims *list)
{
    MR_FOR_EACH(claim, list)
        mr_claim(ctx, claim->span, claim->category, claim->evidence, claim->label);
    mr_resolve_claims(ctx);
}

void mr_claims_swap(struct mr_claims *a, struct mr_claims *b)
{
    const struct mr_claims first = *a;

    *a = *b;
    *b = first;
}

/* Returns the index of the first resolved claim that ends after `address`. */
static size_t seek_claim(const struct mr_classify_ctx *ctx, uint64_t address)
{
    return MR_SEEK(claim, &ctx->resolved, claim->span.end > address);
}

bool mr_next_unclaimed(const struct mr_classify_ctx *ctx, struct mr_span *rest, struct mr_span *gap)
{
    const struct mr_claim *claims = ctx->resolved.items;
    const size_t count = ctx->resolved.count;
    size_t i = seek_claim(ctx, rest->start);

    for (; i < count && claims[i].span.start <= rest->start && rest->start < rest->end; i++)
        rest->start = claims[i].span.end;
    if (rest->start >= rest->end)
        return false;
    gap->start = rest->start;
    gap->end = rest->start = i < count ? MR_MIN(rest->end, claims[i].span.start) : rest->end;
    return true;
}

uint64_t mr_unclaimed_bytes(const struct mr_classify_ctx *ctx, struct mr_span span)
{
    uint64_t bytes = 0;

    for (struct mr_span gap; mr_next_unclaimed(ctx, &span, &gap);)
        bytes += gap.end - gap.start;
    return bytes;
}

bool mr_is_unclaimed(const struct mr_classify_ctx *ctx, uint64_t address)
{
    return mr_unclaimed_bytes(ctx, (struct mr_span){address, address + 1}) > 0;
}

unsigned mr_missing_categories(const struct mr_classify_ctx *ctx, unsigned categories)
{
    MR_FOR_EACH(claim, &ctx->resolved)
        categories &= ~MR_CATEGORY_BIT(claim->category);
    return categories;
}

/* This counts no pages. A mapping that is claimed in part is shared out by size. */
bool mr_has_unexplained_memory(const struct mr_classify_ctx *ctx, unsigned categories)
{
    const struct mr_claims *claims = &ctx->resolved;
    double unclaimed = 0, claimed = 0;

    MR_FOR_EACH(mapping, ctx->space) {
        if (!mr_mapping_is_anonymous(mapping))
            continue;
        const uint64_t held = mapping->rss + (mapping->swap == MR_ABSENT ? 0 : mapping->swap);
        const double density = (double)held / (double)(mapping->end - mapping->start);

        unclaimed += (double)held;
        for (size_t i = seek_claim(ctx, mapping->start);
             i < claims->count && claims->items[i].span.start < mapping->end; i++) {
            const struct mr_claim *claim = &claims->items[i];
            const double share = density * (double)(MR_MIN(claim->span.end, mapping->end) -
                                                    MR_MAX(claim->span.start, mapping->start));

            unclaimed -= share;
            if (categories & MR_CATEGORY_BIT(claim->category))
                claimed += share;
        }
    }
    return unclaimed >= (double)MR_MIB && unclaimed >= claimed / 10;
}

void mr_mark_unrecognised(struct mr_classify_ctx *ctx, unsigned categories, const char *code,
                          const char *format, ...)
{
    struct mr_unrecognised *mark = MR_PUSH(&ctx->unrecognised);
    va_list args;

    if (!mark) {
        ctx->out_of_memory = true;
        return;
    }
    mark->categories = categories;
    snprintf(mark->cause.code, sizeof(mark->cause.code), "%s", code);
    va_start(args, format);
    vsnprintf(mark->cause.message, sizeof(mark->cause.message), format, args);
    va_end(args);
}

static void make_null(struct mr_classify_ctx *ctx, unsigned categories,
                      const struct mr_warning *cause)
{
    const bool several = categories & (categories - 1);
    char names[MR_CATEGORY_COUNT * 20] = "";

    for (size_t i = 0, length = 0; i < MR_CATEGORY_COUNT; i++) {
        if (!(categories & MR_CATEGORY_BIT(i)))
            continue;
        const char *separator = categories >> (i + 1) ? ", " : " and ";

        ctx->layout->unrecognised[i] = true;
        length += (size_t)snprintf(names + length, sizeof(names) - length, "%s%s",
                                   length > 0 ? separator : "", mr_categories[i].name);
    }
    mr_classify_warn(
        ctx, cause->code,
        "%s %s not measured, and %s memory counts as unknown or as another category: %s", names,
        several ? "are" : "is", several ? "their" : "its", cause->message);
}

void mr_apply_unrecognised(struct mr_classify_ctx *ctx)
{
    unsigned claimed_by_rules = 0;
    size_t kept = 0;

    MR_FOR_EACH(claim, &ctx->resolved) {
        if (claim->evidence == MR_EVIDENCE_RULE)
            claimed_by_rules |= MR_CATEGORY_BIT(claim->category);
    }
    MR_FOR_EACH(mark, &ctx->unrecognised) {
        if (mark->categories & ~claimed_by_rules)
            make_null(ctx, mark->categories & ~claimed_by_rules, &mark->cause);
    }
    MR_FOR_EACH(claim, &ctx->resolved) {
        if (!ctx->layout->unrecognised[claim->category])
            ctx->resolved.items[kept++] = *claim;
    }
    ctx->resolved.count = kept;
}

void mr_classify_warn(struct mr_classify_ctx *ctx, const char *code, const char *format, ...)
{
    struct mr_warning warning;
    va_list args;

    va_start(args, format);
    vsnprintf(warning.message, sizeof(warning.message), format, args);
    va_end(args);
    mr_warnings_add(&ctx->layout->warnings, code, "%s", warning.message);
}

void mr_report_counter(struct mr_classify_ctx *ctx, const char *name, enum mr_category category,
                       uint64_t bytes)
{
    mr_counter_add(&ctx->layout->counters, name, category, bytes);
}
