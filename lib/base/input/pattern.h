/* A POSIX extended regular expression that is tried on every command line of the machine. */
#pragma once

#include <regex.h>
#include <stdbool.h>

#include "base/error.h"

#define MR_PATTERN_BYTES_MAX 4096

struct mr_pattern {
    const char *text; /* borrowed */
    bool compiled;
    regex_t regex;
};

/* Returns 0, or -EINVAL with the cause. */
int mr_pattern_check(const char *text, struct mr_error *error);

/* `text` must have passed mr_pattern_check(). It is compiled when it is first tried. */
void mr_pattern_init(struct mr_pattern *pattern, const char *text);

/* Returns 1, 0 or -ENOMEM, in time that is linear in the line's length. */
int mr_pattern_matches(struct mr_pattern *pattern, const char *line);

/* Frees the automaton, which grows with each line that it sees. The pattern stays usable. */
void mr_pattern_release(struct mr_pattern *pattern);
