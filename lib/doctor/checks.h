/* The checks of `memrecorder doctor`. Each tries one feature, and changes nothing. */
#pragma once

#include "base/error.h"
#include "disclaim/swap_survey.h"
#include "model/event.h"
#include "model/warning.h"

enum mr_health {
    MR_HEALTH_OK,
    MR_HEALTH_LIMITED,
    MR_HEALTH_MISSING,
    MR_HEALTH_COUNT,
};

extern const char *const mr_health_names[MR_HEALTH_COUNT];

struct mr_check {
    const char *name; /* stable, for scripts */
    enum mr_health health;
    char finding[640];
    const char *remedy; /* NULL if all is well */
};

#define MR_CHECKS_MAX 16

/* Zero it to start. */
struct mr_checks {
    char kernel[65];
    struct mr_target target; /* its pid is 0 if the host is checked */
    struct mr_check items[MR_CHECKS_MAX];
    size_t count;
    struct mr_swap_survey swap;
    struct mr_warnings warnings; /* under the codes that the other commands would use */
};

/* Runs the checks for one process or, with a pid of 0, for an ordinary one of this user. */
int mr_checks_run(struct mr_checks *checks, pid_t pid, struct mr_error *error);
void mr_checks_free(struct mr_checks *checks);
