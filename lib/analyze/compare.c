#include "analyze/compare.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "analyze/student.h"
#include "base/array.h"
#include "base/clock.h"

/*
 * The chance that a gate fails between equal builds is at most its interval's lower tail. The gates
 * share one allowance, so together they stay within it however they are correlated.
 */
#define FALSE_ALARMS 0.05
#define WIDEST_TAIL 0.025 /* no interval is narrower than one of 95% */

/* The default gates' shares. Most real changes show best in anon_swap. */
#define TAIL_OF_ANON_SWAP 0.025
#define TAIL_OF_RSS 0.005 /* for each of its two */
#define TAIL_OF_CATEGORIES 0.015

/* "Unchanged" needs every gate to say so, which makes it no easier for their being many. */
#define TAIL_OF_UNCHANGED 0.05

/* A category must also grow by this part of the threshold on the whole RSS, and by this much. */
#define CATEGORY_SHARE 0.2
#define CATEGORY_FLOOR MR_MIB

#define MORE_RUNS_MAX 10000

const char *const mr_verdict_names[MR_VERDICT_COUNT] = {
    [MR_UNCHANGED] = "unchanged",
    [MR_IMPROVED] = "improved",
    [MR_INCONCLUSIVE] = "inconclusive",
    [MR_REGRESSED] = "regressed",
};

/* The totals that are always shown. The first DEFAULT_GATES of them gate by default. */
enum {
    DEFAULT_GATES = 3
};
static const struct mr_figure totals[] = {
    {.index = MR_ANON_SWAP, .statistic = MR_MEAN}, {.index = MR_RSS, .statistic = MR_MEAN},
    {.index = MR_RSS, .statistic = MR_PEAK},       {.index = MR_PSS, .statistic = MR_MEAN},
    {.index = MR_USS, .statistic = MR_MEAN},       {.index = MR_SWAP, .statistic = MR_MEAN},
};

struct judge {
    struct mr_comparison *comparison;
    const struct mr_compare_options *options;
    double base_rss, base_seconds;
    size_t category_count;
};

void mr_comparison_free(struct mr_comparison *comparison)
{
    free(comparison->changes.items);
    free(comparison->libraries.items);
    mr_warnings_free(&comparison->warnings);
    *comparison = (struct mr_comparison){0};
}

/* Half of Welch's interval, for that many runs. A lone run is taken to vary like the other side. */
static double margin_of(const struct mr_change *change, double tail, size_t more_runs)
{
    const struct mr_spread *base = &change->base, *new = &change->new;
    const double m = (double)(base->count + more_runs), n = (double)(new->count + more_runs);
    const double a = pow(base->count > 1 ? base->deviation : new->deviation, 2) / m;
    const double b = pow(new->count > 1 ? new->deviation : base->deviation, 2) / n;

    if (!(a + b > 0))
        return a + b;

    const double freedom =
        m > 1 && n > 1 ? pow(a + b, 2) / (a * a / (m - 1) + b * b / (n - 1)) : m + n - 2;
    return mr_student_quantile(tail, freedom) * sqrt(a + b);
}

/* If the difference stays what it seems. One near the threshold is taken to fall to half of it. */
static size_t count_more_runs(const struct mr_change *change, double worse, double tail)
{
    const bool is_material = worse > change->threshold;
    const double wanted =
        is_material ? worse : fmax(change->threshold - worse, change->threshold / 2);

    for (size_t more = 1; more < MORE_RUNS_MAX; more += 1 + more / 16) {
        if (margin_of(change, is_material ? tail : TAIL_OF_UNCHANGED, more) < wanted)
            return more;
    }
    return 0;
}

static void decide(struct mr_change *change, double tail)
{
    const double margin = margin_of(change, tail, 0);
    const double doubt = isnan(margin) ? 0 : margin; /* one run a side is taken as it is */
    const double difference = change->new.mean - change->base.mean;
    const double worse = change->figure.subject == MR_SUBJECT_SCORE ? -difference : difference;

    change->difference = difference;
    change->low = difference - margin;
    change->high = difference + margin;
    if (worse > change->threshold && worse > doubt)
        change->verdict = MR_REGRESSED;
    else if (-worse > change->threshold && -worse > doubt)
        change->verdict = MR_IMPROVED;
    else if (worse + (doubt > 0 ? margin_of(change, TAIL_OF_UNCHANGED, 0) : 0) <= change->threshold)
        change->verdict = MR_UNCHANGED;
    else
        change->verdict = MR_INCONCLUSIVE;
    if (change->verdict == MR_INCONCLUSIVE && !isnan(margin) && !isnan(difference))
        change->more_runs = count_more_runs(change, worse, tail);
}

static bool is_named(const struct mr_compare_options *options, const struct mr_figure *figure)
{
    for (size_t i = 0; i < options->gate_count; i++) {
        if (mr_figure_equals(&options->gates[i], figure))
            return true;
    }
    return false;
}

/* A category gates by default only when it has clearly grown: a Java heap is never conclusive. */
static bool is_default_category(const struct judge *judge, const struct mr_change *change)
{
    return change->figure.subject == MR_SUBJECT_CATEGORY &&
           !is_named(judge->options, &change->figure);
}

static double threshold_of(const struct judge *judge, const struct mr_change *change)
{
    const struct mr_compare_options *options = judge->options;
    const double relative = options->relative * fabs(change->base.mean);
    double absolute = (double)options->absolute;

    if (is_default_category(judge, change))
        absolute = fmax(absolute,
                        fmax(CATEGORY_FLOOR, CATEGORY_SHARE * options->relative * judge->base_rss));
    switch (mr_figure_unit(&change->figure)) {
    case MR_UNIT_SCORE:
        return (options->relative > 0 || absolute == 0 ? options->relative
                                                       : MR_THRESHOLD_RELATIVE) *
               fabs(change->base.mean);
    case MR_UNIT_BYTE_SECONDS:
        return fmax(relative, absolute * judge->base_seconds);
    case MR_UNIT_BYTES_A_SECOND:
        return fmax(relative, absolute / judge->base_seconds);
    default:
        return fmax(relative, absolute);
    }
}

static double tail_of(const struct judge *judge, const struct mr_change *change)
{
    if (!change->gates)
        return WIDEST_TAIL;
    if (judge->options->gate_count > 0)
        return fmin(WIDEST_TAIL, FALSE_ALARMS / (double)judge->options->gate_count);
    if (change->figure.subject == MR_SUBJECT_CATEGORY)
        return TAIL_OF_CATEGORIES / (double)judge->category_count;
    return change->figure.index == MR_ANON_SWAP ? TAIL_OF_ANON_SWAP : TAIL_OF_RSS;
}

/* A figure that is not a gate, and that neither side has, is left out. */
static bool add(struct judge *judge, struct mr_figure figure, bool gates_by_default)
{
    struct mr_comparison *comparison = judge->comparison;
    const bool named = is_named(judge->options, &figure);
    const struct mr_change change = {
        .figure = figure,
        .base = mr_runs_spread(comparison->base, &figure),
        .new = mr_runs_spread(comparison->new, &figure),
        .gates = judge->options->gate_count > 0 ? named : gates_by_default,
    };
    const bool is_measured = change.base.count > 0 && change.new.count > 0;

    MR_FOR_EACH(known, &comparison->changes) {
        if (mr_figure_equals(&known->figure, &figure))
            return true;
    }
    if (change.gates && !is_measured && figure.subject != MR_SUBJECT_CATEGORY && !named)
        mr_warnings_add(&comparison->warnings, "gate_skipped",
                        "%s was not measured on both sides, so it is not used as a gate",
                        mr_figure_name(&figure).text);
    if (!named && (!is_measured || (change.base.max == 0 && change.new.max == 0)))
        return true;
    if (!MR_RESERVE(&comparison->changes, comparison->changes.count + 1))
        return false;
    comparison->changes.items[comparison->changes.count++] = change;
    judge->category_count += figure.subject == MR_SUBJECT_CATEGORY;
    return true;
}

static bool add_figures(struct judge *judge)
{
    bool fits = true;

    for (size_t i = 0; i < MR_COUNT_OF(totals); i++)
        fits &= add(judge, totals[i], i < DEFAULT_GATES);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        fits &= add(
            judge,
            (struct mr_figure){.subject = MR_SUBJECT_CATEGORY, .index = i, .statistic = MR_MEAN},
            true);
    fits &= add(judge, (struct mr_figure){.subject = MR_SUBJECT_SCORE}, false);
    for (size_t i = 0; i < judge->options->gate_count; i++)
        fits &= add(judge, judge->options->gates[i], true);
    return fits;
}

static bool comes_before(const struct mr_change *a, const struct mr_change *b)
{
    if (a->figure.subject != b->figure.subject)
        return a->figure.subject < b->figure.subject;
    return a->figure.subject == MR_SUBJECT_CATEGORY && fabs(a->difference) > fabs(b->difference);
}

/* By insertion, since totals keep their order. */
static void sort(struct mr_changes *changes)
{
    for (size_t i = 1; i < changes->count; i++) {
        const struct mr_change moved = changes->items[i];
        size_t at = i;

        for (; at > 0 && comes_before(&moved, &changes->items[at - 1]); at--)
            changes->items[at] = changes->items[at - 1];
        changes->items[at] = moved;
    }
}

/* False if a run failed. */
static bool check_side(const struct mr_runs *runs, const char *side, struct mr_warnings *warnings)
{
    size_t failed = 0;

    MR_FOR_EACH(report, runs)
        failed += !mr_run_is_sound(report);
    if (failed > 0)
        mr_warnings_add(warnings, "failed_run",
                        "%zu of %zu %s runs failed or were cut off. They are left out of the "
                        "figures, and the comparison does not pass",
                        failed, runs->count, side);
    if (runs->count - failed == 1)
        mr_warnings_add(
            warnings, "single_run",
            "the %s side has one run, which cannot show its own noise: a change may be chance. "
            "'memrecorder bench' repeats a run",
            side);
    return failed == 0;
}

static void check_alike(const struct mr_start *first, const struct mr_runs *runs,
                        struct mr_warnings *warnings)
{
    MR_FOR_EACH(report, runs) {
        const struct mr_start *start = &report->start;

        if (first->kernel[0] && start->kernel[0] && strcmp(first->kernel, start->kernel) != 0)
            mr_warnings_add(
                warnings, "different_kernels",
                "the runs come from Linux %s and %s, which may map and count pages differently",
                first->kernel, start->kernel);
        if (first->page_size && start->page_size && first->page_size != start->page_size)
            mr_warnings_add(warnings, "different_page_sizes",
                            "the runs come from machines with pages of %s and of %s, and larger "
                            "pages hold more",
                            mr_units_size(first->page_size).text,
                            mr_units_size(start->page_size).text);
        if (first->interval && start->interval && first->interval != start->interval)
            mr_warnings_add(
                warnings, "different_intervals",
                "the runs were sampled every %s and every %s, and the shorter sees more",
                mr_units_duration(first->interval).text, mr_units_duration(start->interval).text);
    }
}

/* False if a gate has nothing to go on. */
static bool sum_up(const struct judge *judge)
{
    struct mr_comparison *comparison = judge->comparison;
    bool has_gate = false, lacks_gate = false;

    MR_FOR_EACH(change, &comparison->changes) {
        if (!change->gates ||
            (is_default_category(judge, change) && change->verdict == MR_INCONCLUSIVE))
            continue;
        has_gate = true;
        comparison->verdict = MR_MAX(comparison->verdict, change->verdict);
        comparison->more_runs = MR_MAX(comparison->more_runs, change->more_runs);
        if (isnan(change->difference)) {
            lacks_gate = true;
            mr_warnings_add(&comparison->warnings, "not_measured",
                            "%s was not measured on both sides, so it cannot pass",
                            mr_figure_name(&change->figure).text);
        }
    }
    if (!has_gate)
        mr_warnings_add(&comparison->warnings, "not_measured",
                        "no figure was measured on both sides, so nothing can pass");
    return has_gate && !lacks_gate;
}

static double mean_seconds(const struct mr_runs *runs)
{
    double sum = 0;

    MR_FOR_EACH(report, runs)
        sum += mr_clock_seconds(report->duration);
    return sum / (double)runs->count;
}

int mr_compare(struct mr_comparison *comparison, const struct mr_runs *base,
               const struct mr_runs *new, const struct mr_compare_options *options)
{
    struct judge judge = {
        .comparison = comparison,
        .options = options,
        .base_rss =
            mr_runs_spread(base, &(struct mr_figure){.index = MR_RSS, .statistic = MR_MEAN}).mean,
        .base_seconds = mean_seconds(base),
    };

    mr_comparison_free(comparison);
    *comparison = (struct mr_comparison){.base = base, .new = new};

    if (base->count == 1 && new->count == 1 && mr_run_is_sound(base->items) &&
        mr_run_is_sound(new->items))
        mr_warnings_add(&comparison->warnings, "single_run",
                        "each side has one run, so the threshold alone decides, and a change may "
                        "be chance. 'memrecorder bench' repeats a run");

    bool is_sound = check_side(base, "base", &comparison->warnings);
    is_sound &= check_side(new, "new", &comparison->warnings);
    if (base->count > 0) {
        check_alike(&base->items->start, base, &comparison->warnings);
        check_alike(&base->items->start, new, &comparison->warnings);
    }

    const int tracked = mr_difference_of_libraries(&comparison->libraries, base, new);
    if (tracked < 0 || !add_figures(&judge))
        return -ENOMEM;
    comparison->tracked = tracked > 0;
    MR_FOR_EACH(change, &comparison->changes) {
        change->threshold = threshold_of(&judge, change);
        decide(change, tail_of(&judge, change));
    }
    sort(&comparison->changes);

    is_sound &= sum_up(&judge);
    if (!is_sound)
        comparison->verdict = MR_MAX(comparison->verdict, MR_INCONCLUSIVE);
    if (!is_sound || comparison->verdict != MR_INCONCLUSIVE)
        comparison->more_runs = 0;
    comparison->passes =
        is_sound &&
        comparison->verdict < (options->fail_inconclusive ? MR_INCONCLUSIVE : MR_REGRESSED);
    return 0;
}
