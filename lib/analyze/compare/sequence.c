#include "analyze/compare/sequence.h"

#include <errno.h>
#include <math.h>

#include "base/containers.h"

/* A live heap of another basis than that of the first and the last step is not comparable. */
static bool is_comparable(const struct mr_comparison *comparison, const struct mr_change *change,
                          const struct mr_runs *runs)
{
    const struct mr_figure *figure = &change->figure;

    return !mr_figure_is_live_heap(figure) || change->inexact ||
           mr_runs_bases(runs, figure) == mr_runs_bases(comparison->base, figure);
}

static void fill_step(struct mr_sequence *sequence, const struct mr_comparison *comparison,
                      size_t step, const struct mr_runs *runs)
{
    sequence->steps[step] = (struct mr_sequence_step){runs->name, runs->count};
    MR_FOR_EACH(series, sequence) {
        const struct mr_spread spread = mr_runs_spread(runs, &series->change->figure);
        const bool is_used = is_comparable(comparison, series->change, runs);

        series->values[step] = is_used ? spread.mean : (double)NAN;
        if (is_used && spread.count > 1) {
            series->squared_errors += pow(spread.deviation, 2) / (double)spread.count;
            series->repeated++;
        }
    }
}

int mr_sequence_begin(struct mr_sequence *sequence, const struct mr_comparison *comparison,
                      size_t step_count)
{
    sequence->steps = calloc(step_count, sizeof(*sequence->steps));
    if (!sequence->steps || !MR_RESERVE(sequence, comparison->changes.count + 1))
        return -ENOMEM;
    sequence->step_count = step_count;
    MR_FOR_EACH(change, &comparison->changes) {
        if (!change->gates || isnan(change->difference))
            continue;

        double *values = calloc(step_count, sizeof(*values));

        if (!values)
            return -ENOMEM;
        sequence->items[sequence->count++] =
            (struct mr_sequence_series){.change = change, .values = values};
    }
    fill_step(sequence, comparison, 0, comparison->base);
    fill_step(sequence, comparison, step_count - 1, comparison->new);
    return 0;
}

void mr_sequence_add(struct mr_sequence *sequence, struct mr_comparison *comparison, size_t step,
                     const struct mr_runs *runs)
{
    fill_step(sequence, comparison, step, runs);
    MR_FOR_EACH(report, runs) {
        if (!mr_run_is_sound(report))
            mr_warnings_add(&comparison->warnings, "failed_step",
                            "step %zu, %s, has runs that failed or were cut off. Such runs are "
                            "left out, so a change may have begun in a step that has no value",
                            step + 1, runs->name);
    }
}

int mr_sequence_finish(struct mr_sequence *sequence, struct mr_comparison *comparison)
{
    MR_FOR_EACH(series, sequence) {
        const double noise = series->repeated > 0
                                 ? sqrt(series->squared_errors / (double)series->repeated)
                                 : (double)NAN;

        if (mr_moves_find(&series->moves, series->values, sequence->step_count, noise,
                          series->change->threshold) < 0)
            return -ENOMEM;
    }
    comparison->sequence = sequence;
    return 0;
}

void mr_sequence_free(struct mr_sequence *sequence)
{
    MR_FOR_EACH(series, sequence) {
        free(series->values);
        free(series->moves.items);
    }
    free(sequence->items);
    free(sequence->steps);
    *sequence = (struct mr_sequence){0};
}

bool mr_sequence_shows(const struct mr_sequence *sequence, const struct mr_sequence_series *series)
{
    return series == sequence->items || series->moves.count > 0 ||
           series->change->verdict == MR_REGRESSED;
}

struct mr_value_range mr_sequence_range(const struct mr_sequence *sequence,
                                        const struct mr_sequence_series *series)
{
    struct mr_value_range range = {INFINITY, -INFINITY};

    for (size_t i = 0; i < sequence->step_count; i++) {
        range.low = fmin(range.low, series->values[i]);
        range.high = fmax(range.high, series->values[i]);
    }
    range.low = fmin(range.low, range.high - fmax(series->change->threshold, 1e-9));
    return range;
}
