/* Gives each figure of a comparison its verdict, by a threshold and Welch's interval. */
#include "analyze/compare/compare.h"

#include <math.h>

#include "base/clock.h"
#include "base/containers.h"

/*
 * The chance that a gate fails between equal builds is at most its interval's lower tail. The gates
 * share one allowance, so together they stay within it however they are correlated.
 */
#define FALSE_ALARMS 0.05
#define WIDEST_TAIL 0.025 /* no interval is narrower than one of 95% */

/* The default gates' shares. The gates of each kind divide theirs equally. */
#define TAIL_OF_FIRST 0.025 /* MR_GATE_FIRST, in which most real changes show best */
#define TAIL_OF_OTHERS 0.010
#define TAIL_OF_PARTS 0.015

/* These are taken from the parts' share, where there is such a gate. */
#define TAIL_OF_OPTIONAL 0.010  /* the metrics that are usually 0 */
#define TAIL_OF_LIVE_HEAP 0.003 /* it varies so little that it needs no more */

/*
 * With --max-runs, the looks share this allowance in the same way. The last has half of it, so that
 * it is nearly as sensitive as a fixed number of runs.
 */
#define FALSE_ALARMS_OF_LOOKS 0.015
#define FIRST_LOOK 3

/* A part must also grow by this part of the threshold on the whole RSS, and by this much. */
#define PART_SHARE 0.2
#define PART_FLOOR MR_MIB

#define MORE_RUNS_MAX 10000

/*
 * Returns half of Welch's interval with `more_runs` on each side. A side with one run is assumed to
 * vary as the other does.
 */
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

/*
 * Returns how many more runs would decide the change if its difference stayed the same, or 0. A
 * difference near the threshold is assumed to fall to half of the threshold.
 */
static size_t count_more_runs(const struct mr_change *change, double tail)
{
    const double size = fabs(change->difference);
    const double wanted =
        size > change->threshold ? size : fmax(change->threshold - size, change->threshold / 2);

    for (size_t more = 1; more < MORE_RUNS_MAX; more += 1 + more / 16) {
        if (margin_of(change, tail, more) < wanted)
            return more;
    }
    return 0;
}

/* No base run has any and every new run has some: how much the new runs vary does not matter. */
static bool has_appeared(const struct mr_change *change)
{
    return mr_figure_is_optional(&change->figure) && change->base.max == 0 && change->new.min > 0 &&
           change->new.mean > change->threshold;
}

static void set_verdict(struct mr_change *change, double tail)
{
    const double margin = margin_of(change, tail, 0);
    const double noise = isnan(margin) ? 0 : margin; /* one run a side is taken as it is */
    const double difference = change->difference;
    const double worse = change->figure.subject == MR_SUBJECT_SCORE ? -difference : difference;

    change->low = difference - margin;
    change->high = difference + margin;
    if (change->incomparable) {
        change->verdict = MR_INCONCLUSIVE;
        return;
    }
    if ((worse > change->threshold && worse > noise) || has_appeared(change))
        change->verdict = MR_REGRESSED;
    else if (-worse > change->threshold && -worse > noise)
        change->verdict = MR_IMPROVED;
    else if (fabs(difference) + noise <= change->threshold)
        change->verdict = MR_UNCHANGED;
    else
        change->verdict = MR_INCONCLUSIVE;
    if (change->verdict == MR_INCONCLUSIVE && !isnan(margin + difference))
        change->more_runs = count_more_runs(change, tail);
}

static double mean_seconds(const struct mr_runs *runs)
{
    double sum = 0;

    MR_FOR_EACH(report, runs)
        sum += mr_clock_seconds(report->duration);
    return sum / (double)runs->count;
}

static double threshold_of(const struct mr_runs *base, const struct mr_compare_options *options,
                           const struct mr_change *change)
{
    const struct mr_figure rss = {.index = MR_RSS, .statistic = MR_MEAN};
    const double relative = options->relative * fabs(change->base.mean);
    double absolute =
        (double)(mr_figure_is_live_heap(&change->figure) ? options->absolute_of_live_heap
                                                         : options->absolute);

    if (mr_change_is_part(change)) {
        const double share = PART_SHARE * options->relative * mr_runs_spread(base, &rss).mean;

        absolute = fmax(absolute, fmax(PART_FLOOR, share));
    }
    switch (mr_figure_unit(&change->figure)) {
    case MR_UNIT_SCORE:
        return (options->relative > 0 || absolute == 0 ? options->relative
                                                       : MR_THRESHOLD_RELATIVE) *
               fabs(change->base.mean);
    case MR_UNIT_BYTE_SECONDS:
        return fmax(relative, absolute * mean_seconds(base));
    case MR_UNIT_BYTES_A_SECOND:
        return fmax(relative, absolute / mean_seconds(base));
    default:
        return fmax(relative, absolute);
    }
}

/* Returns the part of its kind's share that a default gate on this metric gets. */
static double tail_of_metric(const struct mr_metric_info *metric)
{
    const bool is_first = metric->gate == MR_GATE_FIRST;
    int gates = 0;

    for (int i = 0; i < MR_METRIC_COUNT; i++) {
        const struct mr_metric_info *other = &mr_metrics[i];

        if (other->gate != MR_GATE_NONE && (other->gate == MR_GATE_FIRST) == is_first &&
            other->hidden_if_zero == metric->hidden_if_zero)
            gates += other->gate == MR_GATE_MEAN_AND_PEAK ? 2 : 1;
    }
    if (metric->hidden_if_zero)
        return TAIL_OF_OPTIONAL / gates;
    return (is_first ? TAIL_OF_FIRST : TAIL_OF_OTHERS) / gates;
}

static double tail_of_part(const struct mr_changes *changes)
{
    double taken = 0;
    int parts = 0;

    MR_FOR_EACH(change, changes) {
        parts += change->gates && mr_change_is_part(change);
        if (change->gates && mr_figure_is_optional(&change->figure))
            taken += tail_of_metric(&mr_metrics[change->figure.index]);
        if (change->gates && mr_figure_is_live_heap(&change->figure))
            taken += TAIL_OF_LIVE_HEAP;
    }
    return (TAIL_OF_PARTS - taken) / parts;
}

static double tail_of(const struct mr_changes *changes, const struct mr_compare_options *options,
                      const struct mr_change *change)
{
    if (!change->gates)
        return WIDEST_TAIL;
    if (options->gate_count > 0)
        return fmin(WIDEST_TAIL, FALSE_ALARMS / (double)options->gate_count);
    if (mr_change_is_part(change))
        return tail_of_part(changes);
    if (mr_figure_is_live_heap(&change->figure))
        return TAIL_OF_LIVE_HEAP;
    return tail_of_metric(&mr_metrics[change->figure.index]);
}

/* The looks come after 3, 5, 8, 12, 18... runs. */
static size_t next_look(size_t runs)
{
    return runs + (runs + 1) / 2;
}

bool mr_runs_are_a_look(size_t runs, size_t max_runs)
{
    size_t look = FIRST_LOOK;

    while (look < runs)
        look = next_look(look);
    return runs == look || runs == max_runs;
}

/* Returns what each gate's tail is multiplied by, if bench chose the number of runs. */
static double share_of_look(const struct mr_runs *base, const struct mr_runs *new)
{
    const size_t max_runs = MR_MIN(base->max_runs, new->max_runs);
    const double share = FALSE_ALARMS_OF_LOOKS / FALSE_ALARMS;
    int early_looks = 0;

    if (max_runs == 0)
        return 1;
    for (size_t look = FIRST_LOOK; look < max_runs; look = next_look(look))
        early_looks++;
    if (early_looks == 0)
        return share;
    return share / 2 / (MR_MIN(base->count, new->count) >= max_runs ? 1 : early_looks);
}

void mr_comparison_decide(struct mr_comparison *comparison,
                          const struct mr_compare_options *options)
{
    const double share = share_of_look(comparison->base, comparison->new);

    MR_FOR_EACH(change, &comparison->changes) {
        change->threshold = threshold_of(comparison->base, options, change);
        set_verdict(change, share * tail_of(&comparison->changes, options, change));
        if (comparison->may_hide_growth && change->verdict == MR_IMPROVED)
            change->verdict = MR_INCONCLUSIVE;
        if (change->gates && !(mr_change_is_part(change) && change->verdict == MR_INCONCLUSIVE)) {
            comparison->verdict = MR_MAX(comparison->verdict, change->verdict);
            comparison->more_runs = MR_MAX(comparison->more_runs, change->more_runs);
        }
    }
}
