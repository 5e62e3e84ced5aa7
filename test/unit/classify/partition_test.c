/* With random address spaces and claims, every byte is in one range, and is counted once. */
#include <string.h>

#include "base/containers.h"
#include "chance.h"
#include "classify/classifier.h"
#include "classify/fake_target.h"

#define PAGES 256
#define END (FAKE_BASE + PAGES * FAKE_PAGE)
#define CLAIMS_MAX 40

struct trial {
    struct fake_target *target;
    bool resident[PAGES], swapped[PAGES];
    struct mr_claim claims[CLAIMS_MAX]; /* the first on a byte wins */
    size_t claim_count;
};

static void make_space(struct trial *trial, struct chance *chance)
{
    static const char *const names[] = {
        "", "", "[heap]", "[stack]", "[anon:x]", "/absent/a.so", "/absent/data", "/memfd:x"};

    for (uint64_t page = chance_magnitude(chance, 3); page < PAGES;) {
        const uint64_t pages = 1 + chance_magnitude(chance, 7);
        const uint64_t end = MR_MIN(page + pages, PAGES);
        const unsigned flags = (unsigned)chance_below(chance, 2 * (uint64_t)MR_MAP_SHARED);
        const uint64_t quarters = chance_below(chance, 5); /* that are resident */

        fake_map(trial->target, FAKE_BASE + page * FAKE_PAGE, (end - page) * FAKE_PAGE, flags,
                 CHANCE_PICK(chance, names));
        for (; page < end; page++) {
            trial->resident[page] = chance_below(chance, 4) < quarters;
            trial->swapped[page] = !trial->resident[page] && chance_one_in(chance, 3);
            if (trial->resident[page])
                fake_touch(trial->target, FAKE_BASE + page * FAKE_PAGE, FAKE_PAGE);
            if (trial->swapped[page])
                fake_swap_out(trial->target, FAKE_BASE + page * FAKE_PAGE, FAKE_PAGE);
        }
        page += chance_magnitude(chance, 3);
    }
}

/* They overlap, cross holes, are empty, and end inside pages. */
static void make_claims(struct trial *trial, struct chance *chance, struct mr_classify_ctx *ctx)
{
    trial->claim_count = chance_below(chance, CLAIMS_MAX + 1);
    for (size_t i = 0; i < trial->claim_count; i++) {
        struct mr_claim *claim = &trial->claims[i];
        const uint64_t grain = chance_one_in(chance, 2) ? FAKE_PAGE : 1;

        claim->span.start = (END - chance_below(chance, (PAGES + 4) * FAKE_PAGE)) / grain * grain;
        claim->span.end = claim->span.start + chance_magnitude(chance, 20) / grain * grain;
        claim->category = (enum mr_category)chance_below(chance, MR_UNKNOWN);
        claim->evidence = MR_EVIDENCE_SHAPE + (unsigned)chance_below(chance, MR_EVIDENCE_RULE);
        mr_claim(ctx, claim->span, claim->category, claim->evidence, "label");
        mr_resolve_claims(ctx);
    }
}

static enum mr_category owner_of(const struct trial *trial, uint64_t address)
{
    for (size_t i = 0; i < trial->claim_count; i++)
        if (trial->claims[i].span.start <= address && address < trial->claims[i].span.end)
            return trial->claims[i].category;
    return MR_UNKNOWN;
}

/* The owner can change only where a claim begins or ends. */
static void check_owner(const struct trial *trial, const struct mr_range *range)
{
    assert_int_equal(range->category, owner_of(trial, range->start));
    for (size_t i = 0; i < 2 * trial->claim_count; i++) {
        const struct mr_span *span = &trial->claims[i / 2].span;
        const uint64_t edge = i % 2 ? span->end : span->start;

        if (range->start < edge && edge < range->end)
            assert_int_equal(range->category, owner_of(trial, edge));
    }
}

static uint64_t bytes_in(const bool pages[PAGES], const struct mr_range *range)
{
    uint64_t bytes = 0;

    for (uint64_t at = range->start, next; at < range->end; at = next) {
        next = MR_MIN(at - at % FAKE_PAGE + FAKE_PAGE, range->end);
        bytes += pages[(at - FAKE_BASE) / FAKE_PAGE] ? next - at : 0;
    }
    return bytes;
}

/* A recording's categories are rounded to KiB. */
static void assert_counted(uint64_t bytes, uint64_t expected, bool thorough)
{
    if (thorough)
        assert_int_equal(bytes, expected);
    else
        assert_true(bytes % MR_KIB == 0 && bytes + MR_KIB > expected && bytes < expected + MR_KIB);
}

static void check_figures(const struct trial *trial, bool thorough)
{
    const struct mr_layout *layout = &trial->target->layout;
    const bool sees_pages = !trial->target->saved && !trial->target->no_pagemap;
    struct mr_usage expected[MR_CATEGORY_COUNT] = {0};
    uint64_t reserved[MR_CATEGORY_COUNT] = {0};

    MR_FOR_EACH(range, &layout->ranges) {
        const uint64_t rss = bytes_in(trial->resident, range);
        const uint64_t swap = bytes_in(trial->swapped, range);

        check_owner(trial, range);
        if (sees_pages && thorough)
            assert_true(range->usage.rss == rss && range->usage.swap == swap);
        expected[range->category].rss += rss;
        expected[range->category].swap += swap;
        reserved[range->category] += range->end - range->start;
    }
    assert_memory_equal(layout->reserved, reserved, sizeof(reserved));
    for (int i = 0; sees_pages && i < MR_CATEGORY_COUNT; i++) {
        assert_counted(layout->categories[i].rss, expected[i].rss, thorough);
        assert_counted(layout->categories[i].swap, expected[i].swap, thorough);
    }
}

static void try_space(struct chance *chance)
{
    void *state = NULL;

    fake_setup(&state);

    struct fake_target *target = state;
    struct trial trial = {.target = target};
    struct mr_classify_ctx ctx = {.space = &target->space, .layout = &target->layout};

    ctx.thorough = chance_one_in(chance, 2);
    target->saved = chance_one_in(chance, 6);
    target->no_pagemap = chance_one_in(chance, 6);
    ctx.target = target->saved ? NULL : &target->access;
    make_space(&trial, chance);

    /* First with the claims of the real classifiers, and then with random ones. */
    fake_classify(target, ctx.thorough);
    mr_layout_clear(&target->layout);
    make_claims(&trial, chance, &ctx);
    assert_int_equal(mr_count_usage(&ctx, false), 0);
    fake_check_layout(target);
    check_figures(&trial, ctx.thorough);

    free(ctx.resolved.items);
    free(ctx.pending.items);
    free(ctx.merged.items);
    fake_teardown(&state);
}

static void claims_partition_the_space_and_categories_add_up(void **state)
{
    (void)state;
    chance_try(2000, try_space);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CHANCE_TEST(claims_partition_the_space_and_categories_add_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
