#include "analyze/compare/runs.h"

#include <math.h>
#include <string.h>

#include "base/buffer.h"
#include "base/containers.h"
#include "base/units.h"

#define QUOTED_BYTES_MAX 120 /* of a command in a warning */

void mr_runs_free(struct mr_runs *runs)
{
    MR_FOR_EACH(report, runs)
        mr_report_free(report);
    free(runs->items);
    MR_FOR_EACH(source, &runs->sources)
        free(*source);
    free(runs->sources.items);
    *runs = (struct mr_runs){0};
}

bool mr_run_is_sound(const struct mr_report *report)
{
    return report->complete &&
           (report->outcome == MR_OUTCOME_OK || report->outcome == MR_OUTCOME_OVER_BUDGET);
}

static char *const *words_of(const struct mr_report *report)
{
    static char *const none[] = {NULL};

    return report->target.command ?: none;
}

static size_t count_common_words(char *const *a, char *const *b)
{
    size_t count = 0;

    while (a[count] && b[count] && strcmp(a[count], b[count]) == 0)
        count++;
    return count;
}

static int compare_commands(const void *one, const void *other)
{
    char *const *a = words_of(one), *const *b = words_of(other);
    const size_t common = count_common_words(a, b);

    return a[common] && b[common] ? strcmp(a[common], b[common]) : !b[common] - !a[common];
}

/* Leaves out the start of a long command, so that the word at `differing` is in sight. */
static void quote_command(struct mr_buffer *text, char *const *words, size_t differing)
{
    for (size_t i = 0; words[i]; i++) {
        if (i == differing && text->length > QUOTED_BYTES_MAX / 2) {
            mr_buffer_clear(text);
            mr_buffer_puts(text, "...");
        }
        mr_buffer_printf(text, "%s%s", i > 0 ? " " : "", words[i]);
    }
}

bool mr_runs_warn_of_commands(const struct mr_runs *runs, struct mr_warnings *warnings,
                              const char *side, const char *consequence)
{
    MR_FOR_EACH(report, runs) {
        if (compare_commands(runs->items, report) == 0)
            continue;

        MR_CLEANUP(mr_buffer_free) struct mr_buffer first = {0};
        MR_CLEANUP(mr_buffer_free) struct mr_buffer second = {0};
        const size_t differing = count_common_words(words_of(runs->items), words_of(report));

        quote_command(&first, words_of(runs->items), differing);
        quote_command(&second, words_of(report), differing);
        mr_warnings_add(warnings, "different_commands",
                        "the %s%sruns are of different commands, such as '%.*s' and '%.*s'. %s",
                        side, side[0] ? " " : "", QUOTED_BYTES_MAX, mr_buffer_text(&first),
                        QUOTED_BYTES_MAX, mr_buffer_text(&second), consequence);
        return true;
    }
    return false;
}

void mr_runs_sort_by_command(struct mr_runs *runs)
{
    MR_SORT(runs, compare_commands);
}

bool mr_runs_next_group(const struct mr_runs *runs, struct mr_runs *group)
{
    const size_t first = group->items ? (size_t)(group->items - runs->items) + group->count : 0;
    size_t end = first;

    while (end < runs->count &&
           (runs->name || compare_commands(&runs->items[first], &runs->items[end]) == 0))
        end++;
    if (end == first)
        return false;
    *group =
        (struct mr_runs){.items = &runs->items[first], .count = end - first, .name = runs->name};
    return true;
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

unsigned mr_runs_bases(const struct mr_runs *runs, const struct mr_figure *figure)
{
    unsigned bits = 0;

    MR_FOR_EACH(report, runs) {
        if (mr_run_is_sound(report) && !isnan(mr_report_figure(report, figure)))
            bits |= 1U << mr_report_basis(report, figure->phase);
    }
    return bits;
}

static double category_pss_of(const struct mr_report *report, const void *what)
{
    const struct mr_figure *figure = what;
    const struct mr_category_report *category = &report->footprint.categories[figure->index];
    const double rss = mr_report_figure(report, figure);

    if (isnan(rss) || !category->present)
        return rss;
    return category->pss.measured ? (double)category->pss.mean : (double)NAN;
}

struct mr_spread mr_runs_category_pss(const struct mr_runs *runs, enum mr_category category)
{
    const struct mr_figure figure = {.subject = MR_SUBJECT_CATEGORY, .index = (int)category};

    return mr_runs_spread_of(runs, category_pss_of, &figure);
}

static double first_response_time(const struct mr_report *report, const void *unused)
{
    (void)unused;
    return report->first_response.seen ? (double)report->first_response.time : NAN;
}

struct mr_spread mr_runs_first_response_time(const struct mr_runs *runs)
{
    return mr_runs_spread_of(runs, first_response_time, NULL);
}

static double first_response_bytes(const struct mr_report *report, const void *metric)
{
    const uint64_t bytes = report->first_response.metrics[*(const enum mr_metric *)metric];

    return report->first_response.seen && bytes != MR_ABSENT ? (double)bytes : NAN;
}

struct mr_spread mr_runs_first_response(const struct mr_runs *runs, enum mr_metric metric)
{
    return mr_runs_spread_of(runs, first_response_bytes, &metric);
}

const char *const mr_extra_names[MR_EXTRA_COUNT] = {
    [MR_EXTRA_PAGED_OUT] = "disclaim.paged_out",
    [MR_EXTRA_REFAULTED] = "disclaim.refaulted",
    [MR_EXTRA_REALLY_FREE] = "disclaim.really_free",
    [MR_EXTRA_RELEASED] = "trim.released",
    [MR_EXTRA_LIVE] = "allocations.live",
    [MR_EXTRA_ALLOCATED] = "allocations.allocated",
};

static double extra_of(const struct mr_report *report, const void *extra)
{
    const struct mr_disclaim_report *disclaim = &report->disclaim;
    const uint64_t *held = report->allocations.held;
    const bool is_tracked = report->allocations.mode != MR_TRACK_OFF;
    const uint64_t values[MR_EXTRA_COUNT] = {
        [MR_EXTRA_PAGED_OUT] = disclaim->seen ? disclaim->total.paged_out : MR_ABSENT,
        [MR_EXTRA_REFAULTED] = disclaim->seen ? disclaim->total.refaulted : MR_ABSENT,
        [MR_EXTRA_REALLY_FREE] = disclaim->seen ? disclaim->mean[MR_REALLY_FREE] : MR_ABSENT,
        [MR_EXTRA_RELEASED] = report->trim.count > 0 ? report->trim.released : MR_ABSENT,
        [MR_EXTRA_LIVE] = is_tracked ? held[MR_HELD_LIVE] : MR_ABSENT,
        [MR_EXTRA_ALLOCATED] = is_tracked ? held[MR_HELD_ALLOCATED] : MR_ABSENT,
    };
    const uint64_t value = values[*(const enum mr_extra *)extra];

    return value == MR_ABSENT ? (double)NAN : (double)value;
}

struct mr_spread mr_extra_spread(const struct mr_runs *runs, enum mr_extra extra)
{
    return mr_runs_spread_of(runs, extra_of, &extra);
}

enum mr_metric mr_headline_metric_of_sides(const struct mr_runs *base, const struct mr_runs *new)
{
    const struct mr_runs *const sides[] = {base, new};
    bool any_tree = false;

    for (size_t i = 0; i < MR_COUNT_OF(sides); i++) {
        MR_FOR_EACH(report, sides[i]) {
            if (!mr_report_has_pss(report))
                return MR_RSS;
            any_tree |= report->most_processes > 1;
        }
    }
    return any_tree ? MR_PSS : MR_RSS;
}

enum mr_metric mr_headline_metric_of_runs(const struct mr_runs *runs)
{
    return mr_headline_metric_of_sides(runs, runs);
}

/*
 * Returns the regularised incomplete beta function, by its hypergeometric series. That converges
 * quickly up to x = 1/2, and the function's symmetry covers the rest.
 */
static double beta_series(double x, double a, double b)
{
    int sign;
    const double log_beta = lgamma_r(a, &sign) + lgamma_r(b, &sign) - lgamma_r(a + b, &sign);
    double term = exp(a * log(x) + b * log1p(-x) - log_beta) / a, sum = term;

    for (int n = 0; term > sum * 1e-15; n++) {
        term *= x * (a + b + n) / (a + 1 + n);
        sum += term;
    }
    return sum;
}

static double tail_beyond(double t, double freedom)
{
    const double x = freedom / (freedom + t * t);

    return (x <= 0.5 ? beta_series(x, freedom / 2, 0.5)
                     : 1 - beta_series(1 - x, 0.5, freedom / 2)) /
           2;
}

double mr_student_quantile(double tail, double freedom)
{
    double low = 0, high = 1;

    while (tail_beyond(high, freedom) > tail) {
        low = high;
        high *= 2;
    }
    while (high - low > high * 1e-6) {
        const double middle = (low + high) / 2;

        *(tail_beyond(middle, freedom) > tail ? &low : &high) = middle;
    }
    return high;
}
