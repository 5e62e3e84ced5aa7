/* Repeated runs of one thing, and the statistics over them. */
#pragma once

#include "analyze/report.h"

#define MR_RUNS_MAX 10000

/* Zero it to start. It owns the reports and the sources. */
struct mr_runs {
    struct mr_report *items;
    size_t count, capacity;
    const char *name; /* for people: a command or a path; raw text, and not owned */
    size_t max_runs;  /* --max-runs, if bench chose their number by the verdict; or else 0 */
    struct {
        char **items;
        size_t count, capacity;
    } sources; /* the paths of the files that held the runs, if a directory was read */
};

void mr_runs_free(struct mr_runs *runs);

/* A run is sound if it ran to its end and its command did not fail. */
bool mr_run_is_sound(const struct mr_report *report);

/*
 * If the runs are of several commands, adds the warning `different_commands`, which names two of
 * them and ends with `consequence`, and returns true. `side` is "base", "new" or "".
 */
bool mr_runs_warn_of_commands(const struct mr_runs *runs, struct mr_warnings *warnings,
                              const char *side, const char *consequence);

void mr_runs_sort_by_command(struct mr_runs *runs);

/*
 * Moves `group`, which starts zeroed and owns nothing, to the next runs that have one command.
 * Runs that have a name are one group. False after the last.
 */
bool mr_runs_next_group(const struct mr_runs *runs, struct mr_runs *group);

/* One figure over the sound runs that have it. With none, all is NaN; with one, the spread is. */
struct mr_spread {
    size_t count;
    double mean, deviation, min, max;
    double low, high; /* the mean's 95% confidence interval */
};

struct mr_spread mr_runs_spread(const struct mr_runs *runs, const struct mr_figure *figure);

/* The same for any value, which is NaN where a run lacks it. */
struct mr_spread mr_runs_spread_of(const struct mr_runs *runs,
                                   double (*value_of)(const struct mr_report *report,
                                                      const void *what),
                                   const void *what);

/* For a figure of the live heap: returns a bit for each basis that it has in a sound run. */
unsigned mr_runs_bases(const struct mr_runs *runs, const struct mr_figure *figure);

/* Old garbage comes and goes by chance, and a concurrent collection leaves more than a pause. */
static inline bool mr_bases_are_exact(unsigned bases)
{
    return bases == 1U << MR_BASIS_REQUESTED || bases == 1U << MR_BASIS_FULL;
}

/* Returns the spread of a category's mean PSS, whereas a category's figure is its RSS. */
struct mr_spread mr_runs_category_pss(const struct mr_runs *runs, enum mr_category category);

/* These give the time at which --ready succeeded, and a metric at that moment. */
struct mr_spread mr_runs_first_response_time(const struct mr_runs *runs);
struct mr_spread mr_runs_first_response(const struct mr_runs *runs, enum mr_metric metric);

/* The figures that only some runs have, for summaries over runs. All are bytes. */
enum mr_extra {
    MR_EXTRA_REALLY_FREE, /* its mean */
    MR_EXTRA_PAGED_OUT,
    MR_EXTRA_REFAULTED,
    MR_EXTRA_RELEASED,
    MR_EXTRA_LIVE,
    MR_EXTRA_ALLOCATED,
    MR_EXTRA_COUNT
};

extern const char *const mr_extra_names[MR_EXTRA_COUNT];

struct mr_spread mr_extra_spread(const struct mr_runs *runs, enum mr_extra extra);

/* These return MR_PSS if it is the headline metric of some run and all runs have it, or MR_RSS. */
enum mr_metric mr_headline_metric_of_runs(const struct mr_runs *runs);
enum mr_metric mr_headline_metric_of_sides(const struct mr_runs *base, const struct mr_runs *new);

/*
 * Returns the Student's t that is exceeded with probability `tail`, which is below one half.
 * `freedom` is 1 or more.
 */
double mr_student_quantile(double tail, double freedom);
