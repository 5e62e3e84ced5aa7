/* Library code returns a negative errno, and a message where that cannot name the cause. */
#pragma once

#include "base/macros.h"

struct mr_error {
    char message[1024]; /* what failed, why, and what to do next; raw, so escape it to print it */
};

/* Formats the message and returns `code`, a negative errno. `error` may be NULL. */
int mr_error_set(struct mr_error *error, int code, const char *format, ...) MR_PRINTF(3, 4);

/* As mr_error_set(), and appends ": " and the description of `code`. */
int mr_error_set_errno(struct mr_error *error, int code, const char *format, ...) MR_PRINTF(3, 4);
