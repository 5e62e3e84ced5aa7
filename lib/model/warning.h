/* What the user should know about a result. Only the first warning of each code is kept. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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

/* The code of the warning that most of the memory has no category. */
#define MR_LARGE_UNKNOWN "large_unknown"

/*
 * Adds the warning if `unknown` is half of `whole` or more. `whole_name` is a figure such as "mean
 * RSS". What it says to try depends on the other warnings, so add those first.
 */
void mr_unknown_warn(struct mr_warnings *warnings, uint64_t unknown, uint64_t whole,
                     const char *whole_name, bool from_saved_file);

/*
 * Text for people begins with MR_LARGE_UNKNOWN and the warnings that name a cause of it. This adds
 * those to `first`, and the others to `rest`.
 */
void mr_unknown_split_warnings(const struct mr_warnings *all, struct mr_warnings *first,
                               struct mr_warnings *rest);
