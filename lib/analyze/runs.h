/* Repeated runs of one thing. */
#pragma once

#include "analyze/report.h"

#define MR_RUNS_MAX 10000

/* A file in a folder of results that held runs. */
struct mr_run_source {
    char *path;
    size_t first_run; /* the index of the first that it gave */
};

/* Zero it to start. It owns the reports and the sources. */
struct mr_runs {
    struct mr_report *items;
    size_t count, capacity;
    const char *name; /* for people: a command or a path; raw text, and not owned */
    struct {
        struct mr_run_source *items;
        size_t count, capacity;
    } sources;
};

void mr_runs_free(struct mr_runs *runs);

/* It ran to its end, and its command did not fail. */
bool mr_run_is_sound(const struct mr_report *report);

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
