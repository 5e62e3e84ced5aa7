/* Judges a candidate by its pairs of runs, with Student's interval on the logarithms of ratios. */
#include "analyze/tune/tuning.h"

#include <errno.h>
#include <math.h>

#include "analyze/compare/compare.h"
#include "analyze/compare/runs.h"
#include "base/clock.h"
#include "base/containers.h"

/* The looks at one confirmation share this chance of passing a candidate that is just too slow. */
#define FALSE_PASSES 0.05
#define WIDEST_TAIL 0.025 /* no interval is narrower than one of 95% */

/* Each confirmation takes time, and is one more chance to pass by luck. */
#define CONFIRMATIONS_MAX 3

const char *const mr_candidate_state_names[MR_CANDIDATE_STATE_COUNT] = {
    [MR_CANDIDATE_OPEN] = "not_confirmed",  [MR_CANDIDATE_FAILED] = "failed",
    [MR_CANDIDATE_NO_SAVING] = "no_saving", [MR_CANDIDATE_TOO_SLOW] = "too_slow",
    [MR_CANDIDATE_UNSETTLED] = "unsettled", [MR_CANDIDATE_CONFIRMED] = "confirmed",
};

struct mr_measurement mr_tuning_measure(const struct mr_tuning *tuning,
                                        const struct mr_report *report)
{
    const struct mr_phase *load = mr_phases_find(&report->phases, MR_PHASE_LOAD);
    const int64_t load_time = report->duration - (load ? load->start : 0);
    const double speeds[] = {
        [MR_SPEED_NONE] = NAN,
        [MR_SPEED_SCORE] = report->has_score ? report->score : (double)NAN,
        [MR_SPEED_LOAD_TIME] = 1 / mr_clock_seconds(load_time),
        [MR_SPEED_RUN_TIME] = 1 / mr_clock_seconds(report->duration),
    };

    return (struct mr_measurement){mr_report_figure(report, &tuning->figure),
                                   speeds[tuning->speed]};
}

static double log_ratio(const struct mr_pair *pair, bool of_speed)
{
    return log(of_speed ? pair->tuned.speed / pair->base.speed
                        : pair->tuned.memory / pair->base.memory);
}

static struct mr_estimate estimate(const struct mr_trial *trial, bool of_speed, double tail)
{
    const double count = (double)trial->count;
    double mean = 0, squares = 0, margin = NAN;

    MR_FOR_EACH(pair, trial)
        mean += log_ratio(pair, of_speed) / count;
    MR_FOR_EACH(pair, trial)
        squares += pow(log_ratio(pair, of_speed) - mean, 2);
    if (trial->count > 1)
        margin = mr_student_quantile(tail, count - 1) * sqrt(squares / (count - 1) / count);
    return (struct mr_estimate){expm1(mean), expm1(mean - margin), expm1(mean + margin)};
}

static int add_pair(struct mr_trial *trial, struct mr_pair added, double tail)
{
    struct mr_pair *mean = &trial->mean;

    if (MR_APPEND(trial, added) < 0)
        return -ENOMEM;
    *mean = (struct mr_pair){0};
    MR_FOR_EACH(pair, trial) {
        mean->base.memory += pair->base.memory / (double)trial->count;
        mean->base.speed += pair->base.speed / (double)trial->count;
        mean->tuned.memory += pair->tuned.memory / (double)trial->count;
        mean->tuned.speed += pair->tuned.speed / (double)trial->count;
    }
    trial->memory = estimate(trial, false, tail);
    trial->speed = estimate(trial, true, tail);
    return 0;
}

int mr_tuning_screen(struct mr_candidate *candidate, struct mr_pair pair)
{
    return add_pair(&candidate->screening, pair, WIDEST_TAIL);
}

static enum mr_candidate_state rule_out(const struct mr_tuning *tuning,
                                        const struct mr_trial *trial)
{
    if (!(trial->memory.change <= -MR_THRESHOLD_RELATIVE))
        return MR_CANDIDATE_NO_SAVING;
    return trial->speed.high < -tuning->max_slowdown ? MR_CANDIDATE_TOO_SLOW : MR_CANDIDATE_OPEN;
}

void mr_tuning_end_screening(struct mr_tuning *tuning)
{
    for (struct mr_candidate *at = tuning->items; at < tuning->items + tuning->count; at++)
        if (at->state == MR_CANDIDATE_OPEN)
            at->state = rule_out(tuning, &at->screening);
}

/* The looks come after `runs` pairs, after twice that and so on, and after the last. */
static size_t next_look(const struct mr_tuning *tuning, size_t pairs)
{
    size_t look = tuning->runs;

    while (look < pairs)
        look *= 2;
    return MR_MIN(look, tuning->max_runs);
}

/* The last look has half of the chance, so that it is as sensitive as a fixed number of runs. */
static double tail_of_look(const struct mr_tuning *tuning, size_t look)
{
    double early_looks = 0;

    for (size_t at = tuning->runs; at < tuning->max_runs; at *= 2)
        early_looks++;
    return look == tuning->max_runs ? WIDEST_TAIL : (FALSE_PASSES - WIDEST_TAIL) / early_looks;
}

int mr_tuning_confirm(const struct mr_tuning *tuning, struct mr_candidate *candidate,
                      struct mr_pair pair)
{
    struct mr_trial *trial = &candidate->confirmation;
    const size_t look = next_look(tuning, trial->count + 1);
    const int result = add_pair(trial, pair, tail_of_look(tuning, look));

    if (result < 0 || trial->count < look)
        return result;
    candidate->state = rule_out(tuning, trial);
    if (candidate->state != MR_CANDIDATE_OPEN)
        return 0;
    if (trial->memory.high < 0 &&
        (tuning->speed == MR_SPEED_NONE || trial->speed.low >= -tuning->max_slowdown))
        candidate->state = MR_CANDIDATE_CONFIRMED;
    else if (look == tuning->max_runs)
        candidate->state = MR_CANDIDATE_UNSETTLED;
    return 0;
}

struct mr_candidate *mr_tuning_next(struct mr_tuning *tuning)
{
    struct mr_candidate *smallest = NULL;
    size_t tried = 0;

    for (struct mr_candidate *at = tuning->items; at < tuning->items + tuning->count; at++) {
        tried += at->confirmation.count > 0;
        if (at->state == MR_CANDIDATE_OPEN &&
            (!smallest || at->screening.memory.change < smallest->screening.memory.change))
            smallest = at;
    }
    return tried < CONFIRMATIONS_MAX && !mr_tuning_recommended(tuning) ? smallest : NULL;
}

const struct mr_candidate *mr_tuning_recommended(const struct mr_tuning *tuning)
{
    for (const struct mr_candidate *at = tuning->items; at < tuning->items + tuning->count; at++)
        if (at->state == MR_CANDIDATE_CONFIRMED)
            return at;
    return NULL;
}
