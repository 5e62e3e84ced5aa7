/* What changed between two moments of tracked runs. Origins are matched by name. */
#pragma once

#include "analyze/compare/runs.h"

enum mr_side {
    MR_BASE,
    MR_NEW,
    MR_SIDE_COUNT
};

struct mr_account_change {
    const struct mr_kept_origin *origin; /* the new side's, if it has one */
    bool present[MR_SIDE_COUNT];
    double held[MR_SIDE_COUNT][MR_HOLDING_COUNT];
};

/* The accounts that changed, ordered by the change in live bytes, up or down, largest first. */
struct mr_account_changes {
    struct mr_account_change *items;
    size_t count, capacity;
};

struct mr_moment {
    const char *name; /* of its file, for people; raw text */
    const struct mr_report *report;
    size_t phase; /* at whose end it is, or MR_RUN_END */
};

/* A difference points into the reports of its moments. Zero it to start. */
struct mr_difference {
    struct mr_moment moments[MR_SIDE_COUNT];
    struct mr_account_change total;
    struct mr_account_changes libraries, sites;
    bool has_sites; /* both sides were tracked in detail */
};

/* Compares moments of two tracked runs, or two moments of one. Returns 0 or -ENOMEM. */
int mr_difference_of_moments(struct mr_difference *difference, struct mr_moment base,
                             struct mr_moment new);

/*
 * Compares the libraries' means at the end of the sound runs that were tracked. Returns 1, or 0 if
 * a side has no such run, or -ENOMEM.
 */
int mr_difference_of_libraries(struct mr_account_changes *libraries, const struct mr_runs *base,
                               const struct mr_runs *new);

/* Returns the new side's figure less the base side's. */
double mr_account_change(const struct mr_account_change *change, enum mr_holding holding);

int64_t mr_moment_time(const struct mr_moment *moment);

void mr_difference_free(struct mr_difference *difference);
