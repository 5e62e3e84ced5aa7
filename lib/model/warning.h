/* What the user should know about a result. One a code: the first stands. */
#pragma once

#include <stddef.h>

#include "base/macros.h"

struct mr_warning {
    char code[32];     /* stable, for scripts */
    char message[480]; /* the cause and the remedy */
};

/* Zero it to start. It holds MR_WARNINGS_MAX codes at most. */
#define MR_WARNINGS_MAX 64
struct mr_warnings {
    struct mr_warning *items;
    size_t count, capacity;
};

/* Returns the new warning; NULL if the code is there already or there is no room. */
const struct mr_warning *mr_warnings_add(struct mr_warnings *warnings, const char *code,
                                         const char *format, ...) MR_PRINTF(3, 4);
const struct mr_warning *mr_warnings_find(const struct mr_warnings *warnings, const char *code);
void mr_warnings_merge(struct mr_warnings *warnings, const struct mr_warnings *more);
void mr_warnings_free(struct mr_warnings *warnings);
