/*
 * What `memrecorder tune` tries, and how it decides. A candidate is a set of environment variables
 * from a run's findings. Each of its runs is paired with a run of the command as it is, from the
 * same round, so that a machine that drifts moves both alike. All candidates are screened, and the
 * smallest are then confirmed on fresh runs, which the choice among them has not biased.
 */
#pragma once

#include "analyze/report.h"

/* What a run's throughput is. */
enum mr_speed {
    MR_SPEED_NONE,
    MR_SPEED_SCORE,
    MR_SPEED_LOAD_TIME, /* 1 divided by the time that the load took */
    MR_SPEED_RUN_TIME,  /* likewise, of the command */
};

struct mr_measurement {
    double memory, speed; /* NaN if not measured */
};

struct mr_pair {
    struct mr_measurement base, tuned;
};

/* The mean ratio to the base, less 1, with its confidence interval. NaN where there is none. */
struct mr_estimate {
    double change, low, high;
};

struct mr_trial {
    struct mr_pair *items;
    size_t count, capacity;
    struct mr_pair mean;
    struct mr_estimate memory, speed;
};

enum mr_candidate_state {
    MR_CANDIDATE_OPEN, /* nothing speaks against it, and it was not confirmed */
    MR_CANDIDATE_FAILED,
    MR_CANDIDATE_NO_SAVING,
    MR_CANDIDATE_TOO_SLOW,
    MR_CANDIDATE_UNSETTLED, /* the most runs that were allowed did not decide it */
    MR_CANDIDATE_CONFIRMED,
    MR_CANDIDATE_STATE_COUNT,
};

extern const char *const mr_candidate_state_names[MR_CANDIDATE_STATE_COUNT];

#define MR_CANDIDATES_MAX 16

struct mr_candidate {
    /* Each is owned, and is NAME=VALUE with the value that the variable already had in front. */
    char *environment[MR_FINDINGS_MAX + 1];
    uint64_t saves;                 /* as the findings predict; or MR_ABSENT */
    uint64_t heap_limit, heap_live; /* as in mr_variable */
    struct mr_trial screening, confirmation;
    enum mr_candidate_state state;
    char failure[256]; /* raw text */
};

/* Zero it, and set the first group, to start. */
struct mr_tuning {
    const char *command; /* as it was typed; not owned */
    struct mr_figure figure;
    bool has_figure; /* if not, the first run decides it */
    enum mr_speed speed;
    double max_slowdown;
    size_t runs, max_runs; /* a confirmation has the first at least, and the second at most */

    struct mr_findings findings;
    struct mr_measurement first; /* of the run that gave the findings */
    struct mr_candidate items[MR_CANDIDATES_MAX];
    size_t count;
    bool complete;
    struct mr_warnings warnings;
};

/*
 * Takes the findings of a first run, and lists their variables alone, and then each finding's first
 * together. Returns 0 or -ENOMEM.
 */
int mr_tuning_begin(struct mr_tuning *tuning, const struct mr_report *first);

struct mr_measurement mr_tuning_measure(const struct mr_tuning *tuning,
                                        const struct mr_report *report);

/* These add a pair to the trial, update its estimates, and return 0 or -ENOMEM. */
int mr_tuning_screen(struct mr_candidate *candidate, struct mr_pair pair);
int mr_tuning_confirm(const struct mr_tuning *tuning, struct mr_candidate *candidate,
                      struct mr_pair pair); /* which may also decide the candidate's state */

/* Rules out what the screening shows to be no smaller, or too slow. */
void mr_tuning_end_screening(struct mr_tuning *tuning);

/* Returns the smallest open candidate, or NULL if there is none, or enough were tried. */
struct mr_candidate *mr_tuning_next(struct mr_tuning *tuning);

const struct mr_candidate *mr_tuning_recommended(const struct mr_tuning *tuning); /* or NULL */

/* Returns the letter by which people know the candidate. */
static inline char mr_tuning_letter(const struct mr_tuning *tuning,
                                    const struct mr_candidate *candidate)
{
    return (char)('A' + (candidate - tuning->items));
}

void mr_tuning_free(struct mr_tuning *tuning);
