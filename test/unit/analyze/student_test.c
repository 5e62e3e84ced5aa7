#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <math.h>

#include "analyze/compare/runs.h"
#include "base/macros.h"

static void quantiles_are_those_of_the_printed_tables(void **state)
{
    static const struct {
        double tail, freedom, t;
    } cases[] = {
        {0.025, 1, 12.706}, {0.025, 2, 4.303},    {0.025, 9, 2.262},     {0.01, 18, 2.552},
        {0.001, 4, 7.173},  {0.0005, 1, 636.619}, {0.025, 20000, 1.960},
    };

    (void)state;
    for (size_t i = 0; i < MR_COUNT_OF(cases); i++)
        assert_true(fabs(mr_student_quantile(cases[i].tail, cases[i].freedom) - cases[i].t) <
                    0.001);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantiles_are_those_of_the_printed_tables),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
