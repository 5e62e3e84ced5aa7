/* Sizes, durations, counts, percentages and the names of figures. What is printed reads back. */
#include "base/units.h"

#include <math.h>

#include "model/figure.h"
#include "support/fuzz.h"

/* The coarsest that is printed is as 1.0 KiB or 1.1 s. */
static bool is_near(double printed, double exact)
{
    return fabs(printed - exact) <= exact * 0.051;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    MR_CLEANUP(mr_freep) char *text = fuzz_text(data, size);
    struct mr_figure figure, same;
    struct mr_error error = {0};
    uint64_t number, number_again;
    int64_t ns, ns_again;
    double fraction;

    if (mr_units_parse_count(text, &number) == 0)
        assert(number == strtoull(text, NULL, 10));
    if (mr_units_parse_percent(text, &fraction) == 0)
        assert(isfinite(fraction) && fraction >= 0);
    if (mr_units_parse_size(text, &number) == 0 && number < 1000 * MR_MIB * MR_GIB) {
        assert(mr_units_parse_size(mr_units_size(number).text, &number_again) == 0);
        assert(is_near((double)number_again, (double)number));
    }
    if (mr_units_parse_duration(text, &ns) == 0 && ns >= 1000 && ns < INT64_MAX / 8) {
        assert(mr_units_parse_duration(mr_units_duration(ns).text, &ns_again) == 0);
        assert(is_near((double)ns_again, (double)ns));
    }
    if (mr_figure_parse(&figure, text, &error) == 0) {
        assert(mr_figure_parse(&same, mr_figure_name(&figure).text, &error) == 0);
        assert(mr_figure_equals(&figure, &same));
    }
    return 0;
}
