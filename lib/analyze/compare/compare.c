#include "analyze/compare/compare.h"

#include <assert.h>
#include <errno.h>
#include <math.h>

#include "analyze/compare/sides.h"
#include "analyze/compare/student.h"
#include "analyze/headline.h"
#include "base/array.h"
#include "base/buffer.h"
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
#define TAIL_OF_OPTIONAL 0.005 /* each, from the categories' share, where it is not zero */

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

/* The totals that are compared. The first DEFAULT_GATES of them gate by default. */
enum {
    DEFAULT_GATES = 5
};
static const struct mr_figure totals[] = {
    {.index = MR_ANON_SWAP, .statistic = MR_MEAN},
    {.index = MR_RSS, .statistic = MR_MEAN},
    {.index = MR_RSS, .statistic = MR_PEAK},
    {.index = MR_HUGETLB, .statistic = MR_MEAN},
    {.index = MR_UNMAPPED_SHMEM, .statistic = MR_MEAN},
    {.index = MR_PSS, .statistic = MR_MEAN},
    {.index = MR_USS, .statistic = MR_MEAN},
    {.index = MR_SWAP, .statistic = MR_MEAN},
    {.index = MR_HUGE_PAGES, .statistic = MR_MEAN},
    {.index = MR_LAZY_FREE, .statistic = MR_MEAN},
};

struct judge {
    struct mr_comparison *comparison;
    const struct mr_compare_options *options;
    double base_rss, base_seconds;
    size_t category_count, optional_gate_count;
    bool both_sides_ran; /* each has a sound run */
    bool forbids_improved;
    uint64_t null_in_any_run, null_in_all_runs; /* a bit for each category */
    struct mr_buffer unmeasured, skipped;       /* lists of gates, for the warnings */
};

static_assert(MR_CATEGORY_COUNT <= 64, "a category has a bit of a uint64_t");

/* A metric that most programs never use, and that results of release 0.1.0 do not have. */
static bool is_optional(const struct mr_figure *figure)
{
    return figure->subject == MR_SUBJECT_METRIC && mr_metrics[figure->index].hidden_if_zero;
}

void mr_comparison_free(struct mr_comparison *comparison)
{
    free(comparison->changes.items);
    free(comparison->libraries.items);
    mr_warnings_free(&comparison->warnings);
    *comparison = (struct mr_comparison){0};
}

const struct mr_change *mr_comparison_tree_pss(const struct mr_comparison *comparison)
{
    const struct mr_figure pss = {.index = MR_PSS, .statistic = MR_MEAN};

    if (mr_headline_metric_of_sides(comparison->base, comparison->new) != MR_PSS)
        return NULL;
    MR_FOR_EACH(change, &comparison->changes) {
        if (mr_figure_equals(&change->figure, &pss))
            return change;
    }
    return NULL;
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

/* No base run has any and every new run has some: how much the new runs vary does not matter. */
static bool has_appeared(const struct mr_change *change)
{
    return is_optional(&change->figure) && change->base.max == 0 && change->new.min > 0 &&
           change->new.mean > change->threshold;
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
    if (change->incomparable) {
        change->verdict = MR_INCONCLUSIVE;
        return;
    }
    if ((worse > change->threshold && worse > doubt) || has_appeared(change))
        change->verdict = MR_REGRESSED;
    else if (-worse > change->threshold && -worse > doubt)
        change->verdict = MR_IMPROVED;
    else if (worse + (doubt > 0 ? margin_of(change, TAIL_OF_UNCHANGED, 0) : 0) <= change->threshold)
        change->verdict = MR_UNCHANGED;
    else
        change->verdict = MR_INCONCLUSIVE;
    if (change->verdict == MR_INCONCLUSIVE && !isnan(margin + difference))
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
        return (TAIL_OF_CATEGORIES - TAIL_OF_OPTIONAL * (double)judge->optional_gate_count) /
               (double)judge->category_count;
    if (is_optional(&change->figure))
        return TAIL_OF_OPTIONAL;
    return change->figure.index == MR_ANON_SWAP ? TAIL_OF_ANON_SWAP : TAIL_OF_RSS;
}

/* A run that lacks a figure for one of these reasons is left out of it, and fails no gate. */
static bool may_lack(const struct mr_report *report, const struct mr_figure *figure)
{
    const bool is_metric = figure->subject == MR_SUBJECT_METRIC;

    if (figure->subject == MR_SUBJECT_SCORE ||
        (is_metric && report->footprint.metrics[figure->index].measured &&
         !mr_run_has_warning(report, "too_short")))
        return false;
    return (report->start.detail == MR_DETAIL_LIGHT && !(is_metric && figure->index == MR_RSS)) ||
           mr_run_has_warning(report, "too_short") || is_optional(figure);
}

/* Did a run fail to measure the figure? Then the mean of the other runs is not the side's. */
static bool has_blind_run(const struct mr_runs *runs, const struct mr_figure *figure)
{
    MR_FOR_EACH(report, runs) {
        if (mr_run_is_sound(report) && isnan(mr_report_figure(report, figure)) &&
            !may_lack(report, figure))
            return true;
    }
    return false;
}

static struct mr_spread spread_of(const struct mr_runs *runs, const struct mr_figure *figure)
{
    return mr_runs_spread(has_blind_run(runs, figure) ? &(struct mr_runs){0} : runs, figure);
}

/* A bit for each category that is null in the run, whose memory then counts as `unknown`. */
static uint64_t null_categories(const struct mr_report *report)
{
    uint64_t bits = 0;

    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_figure figure = {.subject = MR_SUBJECT_CATEGORY, .index = i};

        if (report->footprint.categories[i].present && isnan(mr_report_figure(report, &figure)))
            bits |= UINT64_C(1) << i;
    }
    return bits;
}

static void find_null_categories(struct judge *judge, const struct mr_runs *runs)
{
    MR_FOR_EACH(report, runs) {
        if (mr_run_is_sound(report) && report->footprint.classified) {
            const uint64_t bits = null_categories(report);

            judge->null_in_any_run |= bits;
            judge->null_in_all_runs &= bits;
        }
    }
}

static void list_figure(struct mr_buffer *list, const struct mr_figure *figure, const char *where)
{
    mr_buffer_printf(list, "%s%s%s", list->length > 0 ? ", " : "", mr_figure_name(figure).text,
                     where);
}

/* For a gate that a side lacks: either it fails the comparison, or it stops being a gate. */
static void settle_missing_gate(struct judge *judge, struct mr_change *change, bool named)
{
    const struct mr_figure *figure = &change->figure;
    const bool is_category = figure->subject == MR_SUBJECT_CATEGORY;
    const bool in_base =
        named ? change->base.count == 0 : has_blind_run(judge->comparison->base, figure);
    const bool in_new =
        named ? change->new.count == 0 : has_blind_run(judge->comparison->new, figure);

    /* The totals contain every category, so they can stand in for one that gates by default. */
    if ((in_base || in_new) && (named || !is_category)) {
        if (judge->both_sides_ran)
            list_figure(&judge->unmeasured, figure,
                        !in_new    ? " (base)"
                        : !in_base ? " (new)"
                                   : " (both sides)");
        return;
    }
    change->gates = false;
    if (!is_category && (!is_optional(figure) || change->base.max > 0 || change->new.max > 0))
        list_figure(&judge->skipped, figure, "");
    judge->forbids_improved |= is_optional(figure) && change->new.mean > MR_THRESHOLD_ABSOLUTE;
}

/* A figure that is not a gate gets no row if both sides have 0, or if it was never measured. */
static bool has_row(const struct judge *judge, const struct mr_change *change)
{
    const struct mr_figure *figure = &change->figure;

    if (change->base.count > 0 && change->new.count > 0)
        return change->base.max != 0 || change->new.max != 0;
    if (figure->subject == MR_SUBJECT_CATEGORY)
        return judge->null_in_any_run >> figure->index & 1;
    return change->gates || (is_optional(figure) && (change->base.max > 0 || change->new.max > 0));
}

static bool add(struct judge *judge, struct mr_figure figure, bool gates_by_default)
{
    struct mr_comparison *comparison = judge->comparison;
    const bool named = is_named(judge->options, &figure);
    struct mr_change change = {
        .figure = figure,
        .base = spread_of(comparison->base, &figure),
        .new = spread_of(comparison->new, &figure),
        .gates = judge->options->gate_count > 0 ? named : gates_by_default,
    };

    MR_FOR_EACH(known, &comparison->changes) {
        if (mr_figure_equals(&known->figure, &figure))
            return true;
    }
    /* It holds the memory of a null category in some runs only, which is no change in memory. */
    if (figure.subject == MR_SUBJECT_CATEGORY && figure.index == MR_UNKNOWN &&
        (judge->null_in_any_run & ~judge->null_in_all_runs) != 0) {
        change.incomparable = true;
        change.gates &= named;
        if (named)
            list_figure(&judge->unmeasured, &figure, " (it holds other categories in some runs)");
    } else if (change.gates && (change.base.count == 0 || change.new.count == 0)) {
        settle_missing_gate(judge, &change, named);
    }
    if (!named && !has_row(judge, &change))
        return true;
    if (!MR_RESERVE(&comparison->changes, comparison->changes.count + 1))
        return false;
    comparison->changes.items[comparison->changes.count++] = change;
    judge->category_count += figure.subject == MR_SUBJECT_CATEGORY && change.gates;
    judge->optional_gate_count += is_optional(&figure) && change.gates;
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
    return a->figure.subject == MR_SUBJECT_CATEGORY && !isnan(a->difference) &&
           !(fabs(a->difference) <= fabs(b->difference));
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

static void sum_up(const struct judge *judge)
{
    struct mr_comparison *comparison = judge->comparison;

    MR_FOR_EACH(change, &comparison->changes) {
        /* Memory may have moved to where it was not measured. */
        if (judge->forbids_improved && change->verdict == MR_IMPROVED)
            change->verdict = MR_INCONCLUSIVE;
        if (!change->gates ||
            (is_default_category(judge, change) && change->verdict == MR_INCONCLUSIVE))
            continue;
        comparison->verdict = MR_MAX(comparison->verdict, change->verdict);
        comparison->more_runs = MR_MAX(comparison->more_runs, change->more_runs);
    }
}

static void warn_of_gates(struct judge *judge)
{
    struct mr_comparison *comparison = judge->comparison;
    bool has_gate = false;
    const bool by_default = judge->options->gate_count == 0;

    MR_FOR_EACH(change, &comparison->changes) {
        has_gate |= change->gates;
        if (by_default && judge->category_count > 0 && !change->gates &&
            change->figure.subject == MR_SUBJECT_CATEGORY)
            list_figure(&judge->skipped, &change->figure, "");
    }
    if (by_default && judge->category_count == 0)
        mr_buffer_printf(&judge->skipped, "%sthe categories", judge->skipped.length ? ", " : "");
    if (judge->unmeasured.length > 0)
        mr_warnings_add(&comparison->warnings, "not_measured",
                        "the comparison cannot pass, since a gate was not measured for all or much "
                        "of a run: %s",
                        mr_buffer_text(&judge->unmeasured));
    else if (!has_gate)
        mr_warnings_add(&comparison->warnings, "not_measured",
                        "no figure was measured on both sides, so nothing can pass");
    if (judge->skipped.length > 0 && judge->both_sides_ran)
        mr_warnings_add(&comparison->warnings, "gate_skipped",
                        "not measured on both sides, and so not used as a gate: %s",
                        mr_buffer_text(&judge->skipped));
    comparison->unmeasured = judge->unmeasured.length > 0 || (!has_gate && judge->both_sides_ran);
    judge->forbids_improved |= comparison->unmeasured;
}

static bool has_sound_run(const struct mr_runs *runs)
{
    MR_FOR_EACH(report, runs) {
        if (mr_run_is_sound(report))
            return true;
    }
    return false;
}

static void judge_free(struct judge *judge)
{
    mr_buffer_free(&judge->unmeasured);
    mr_buffer_free(&judge->skipped);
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
    MR_CLEANUP(judge_free)
    struct judge judge = {
        .comparison = comparison,
        .options = options,
        .base_rss =
            mr_runs_spread(base, &(struct mr_figure){.index = MR_RSS, .statistic = MR_MEAN}).mean,
        .base_seconds = mean_seconds(base),
        .both_sides_ran = has_sound_run(base) && has_sound_run(new),
        .null_in_all_runs = UINT64_MAX,
    };

    mr_comparison_free(comparison);
    *comparison = (struct mr_comparison){.base = base, .new = new};

    bool is_sound = mr_sides_check(base, new, &comparison->warnings);
    const int tracked = mr_difference_of_libraries(&comparison->libraries, base, new);

    find_null_categories(&judge, base);
    find_null_categories(&judge, new);
    if (tracked < 0 || !add_figures(&judge))
        return -ENOMEM;
    comparison->tracked = tracked > 0;
    MR_FOR_EACH(change, &comparison->changes) {
        change->threshold = threshold_of(&judge, change);
        decide(change, tail_of(&judge, change));
    }
    sort(&comparison->changes);
    warn_of_gates(&judge);
    mr_sides_repeat_warnings(base, new, &comparison->warnings);
    sum_up(&judge);

    is_sound &= judge.both_sides_ran && !comparison->unmeasured;
    if (!is_sound)
        comparison->verdict = MR_MAX(comparison->verdict, MR_INCONCLUSIVE);
    if (!is_sound || comparison->verdict != MR_INCONCLUSIVE)
        comparison->more_runs = 0;
    comparison->passes =
        is_sound &&
        comparison->verdict < (options->fail_inconclusive ? MR_INCONCLUSIVE : MR_REGRESSED);
    return judge.unmeasured.failed || judge.skipped.failed ? -ENOMEM : 0;
}
