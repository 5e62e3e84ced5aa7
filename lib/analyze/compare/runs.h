/* Repeated runs of one thing. */
#pragma once

#include "analyze/report.h"

#define MR_RUNS_MAX 10000

/* Zero it to start. It owns the reports and the sources. */
struct mr_runs {
    struct mr_report *items;
    size_t count, capacity;
    const char *name; /* for people: a command or a path; raw text, and not owned */
    struct {
        char **items;
        size_t count, capacity;
    } sources; /* the paths of the files that held the runs, if a directory was read */
};

void mr_runs_free(struct mr_runs *runs);

/* It ran to its end, and its command did not fail. */
bool mr_run_is_sound(const struct mr_report *report);

bool mr_run_has_warning(const struct mr_report *report, const char *code);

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

/* Of a category's mean PSS. A category's figure is its RSS. */
struct mr_spread mr_runs_category_pss(const struct mr_runs *runs, enum mr_category category);
