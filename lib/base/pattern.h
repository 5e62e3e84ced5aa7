/* A POSIX extended expression that is tried on every command line of the machine. */
#pragma once

#include <regex.h>
#include <stdbool.h>

#include "base/error.h"

struct mr_pattern {
    const char *text; /* borrowed */
    char literal[48]; /* what every match contains; it may be empty */
    bool compiled;
    regex_t regex;
};

int mr_pattern_check(const char *text, struct mr_error *error);

/* For a text that has passed the check. */
void mr_pattern_init(struct mr_pattern *pattern, const char *text);

/* 1, 0 or -ENOMEM. */
int mr_pattern_matches(struct mr_pattern *pattern, const char *line);

/* Frees the automaton, which grows with each line that it sees. The pattern stays usable. */
void mr_pattern_rest(struct mr_pattern *pattern);
