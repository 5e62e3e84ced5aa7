#include "classify/classifier.h"

#include "base/containers.h"
#include "classify/fake_target.h"

#define BYTES 200

static uint64_t next_random(uint64_t *seed, uint64_t bound)
{
    *seed = *seed * UINT64_C(6364136223846793005) + 1;
    return (*seed >> 33) % bound;
}

static void check_against(const struct mr_classify_ctx *ctx, const enum mr_category owners[BYTES])
{
    uint64_t at = 0;

    MR_FOR_EACH(claim, &ctx->resolved) {
        assert_true(at <= claim->span.start && claim->span.start < claim->span.end);
        for (; at < claim->span.end; at++)
            assert_int_equal(owners[at], at < claim->span.start ? MR_UNKNOWN : claim->category);
    }
    for (; at < BYTES; at++)
        assert_int_equal(owners[at], MR_UNKNOWN);

    for (uint64_t from = 0; from < BYTES; from++) {
        struct mr_span expected = {from, from};
        struct mr_span gap = {BYTES, BYTES};

        while (expected.start < BYTES && owners[expected.start] != MR_UNKNOWN)
            expected.end = ++expected.start;
        while (expected.end < BYTES && owners[expected.end] == MR_UNKNOWN)
            expected.end++;
        assert_int_equal(mr_next_unclaimed(ctx, &(struct mr_span){from, BYTES}, &gap),
                         expected.start < BYTES);
        assert_memory_equal(&gap, &expected, sizeof(gap));
    }
}

/* Each round's claims share a category, and the oracle paints it on the bytes that are free. */
static void first_claim_on_a_byte_wins(void **state)
{
    struct mr_classify_ctx ctx = {0};
    enum mr_category owners[BYTES];
    uint64_t seed = 1;

    (void)state;
    for (int trial = 0; trial < 200; trial++) {
        ctx.resolved.count = 0;
        for (size_t i = 0; i < BYTES; i++)
            owners[i] = MR_UNKNOWN;
        for (enum mr_category round = 0; round < MR_UNKNOWN; round++) {
            for (uint64_t left = next_random(&seed, 5); left > 0; left--) {
                uint64_t start = next_random(&seed, BYTES);
                uint64_t end = start + next_random(&seed, 30);

                end = MR_MIN(end, BYTES);
                mr_claim(&ctx, (struct mr_span){start, end}, round, MR_EVIDENCE_NAME, NULL);
                for (; start < end; start++)
                    owners[start] = MR_MIN(owners[start], round);
            }
            mr_resolve_claims(&ctx);
            check_against(&ctx, owners);
        }
    }
    free(ctx.resolved.items);
    free(ctx.pending.items);
    free(ctx.merged.items);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(first_claim_on_a_byte_wins)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
