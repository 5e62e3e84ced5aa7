#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/token_bucket.h"

static void savings_stop_at_the_capacity(void **state)
{
    struct mr_token_bucket bucket = {.rate = 2, .capacity = 10};

    (void)state;
    assert_int_equal(mr_token_bucket_refill(&bucket, 3), 6);
    assert_int_equal(mr_token_bucket_refill(&bucket, 1), 6);
    assert_int_equal(mr_token_bucket_refill(&bucket, 100), 10);
    assert_int_equal(mr_token_bucket_ready_at(&bucket), 100);
}

static void a_debt_is_paid_at_the_rate(void **state)
{
    struct mr_token_bucket bucket = {.rate = 2, .tokens = -9};

    (void)state;
    assert_int_equal(mr_token_bucket_ready_at(&bucket), 5);
    assert_true(mr_token_bucket_refill(&bucket, 4) < 0);
    assert_true(mr_token_bucket_refill(&bucket, 5) >= 0);
}

static void a_tiny_rate_does_not_overflow(void **state)
{
    const struct mr_token_bucket bucket = {.rate = 1e-300, .tokens = -1e9, .time = 1};

    (void)state;
    assert_true(mr_token_bucket_ready_at(&bucket) > INT64_MAX / 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(savings_stop_at_the_capacity),
        cmocka_unit_test(a_debt_is_paid_at_the_rate),
        cmocka_unit_test(a_tiny_rate_does_not_overflow),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
