#include "analyze/runs.h"

#include <math.h>

#include "analyze/student.h"
#include "base/array.h"

void mr_runs_free(struct mr_runs *runs)
{
    MR_FOR_EACH(report, runs)
        mr_report_free(report);
    free(runs->items);
    MR_FOR_EACH(source, &runs->sources)
        free(source->path);
    free(runs->sources.items);
    *runs = (struct mr_runs){0};
}

bool mr_run_is_sound(const struct mr_report *report)
{
    return report->complete &&
           (report->outcome == MR_OUTCOME_OK || report->outcome == MR_OUTCOME_OVER_BUDGET);
}

struct mr_spread mr_runs_spread_of(const struct mr_runs *runs,
                                   double (*value_of)(const struct mr_report *report,
                                                      const void *what),
                                   const void *what)
{
    struct mr_spread spread = {0, NAN, NAN, NAN, NAN, NAN, NAN};
    double mean = 0, squares = 0;

    /* Welford's method: the sizes are large, and their differences small. */
    MR_FOR_EACH(report, runs) {
        const double value = mr_run_is_sound(report) ? value_of(report, what) : NAN;
        const double step = value - mean;

        if (isnan(value))
            continue;
        mean += step / (double)++spread.count;
        squares += step * (value - mean);
        spread.min = fmin(spread.min, value);
        spread.max = fmax(spread.max, value);
    }
    if (spread.count > 0)
        spread.mean = mean;
    if (spread.count > 1) {
        const double count = (double)spread.count;

        spread.deviation = sqrt(squares / (count - 1));

        const double margin =
            mr_student_quantile(0.025, count - 1) * spread.deviation / sqrt(count);
        spread.low = mean - margin;
        spread.high = mean + margin;
    }
    return spread;
}

static double figure_of(const struct mr_report *report, const void *figure)
{
    return mr_report_figure(report, figure);
}

struct mr_spread mr_runs_spread(const struct mr_runs *runs, const struct mr_figure *figure)
{
    return mr_runs_spread_of(runs, figure_of, figure);
}
