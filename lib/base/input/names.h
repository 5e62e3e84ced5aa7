/* Looks up a name that the user typed, and makes the error message for a mistyped one. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Returns the index of the name that equals `typed` by mr_text_same_name(), or -ENOENT. */
int mr_names_find(const char *typed, const char *const names[], size_t count);

/* Returns the name that `typed` is a misspelling or a part of, or NULL. */
const char *mr_names_nearest(const char *typed, const char *const names[], size_t count);

/* Appends ": did you mean 'NEAREST'?" if a name is near to `typed`. Returns the buffer's text. */
const char *mr_names_suggest(struct mr_buffer *out, const char *typed, const char *const names[],
                             size_t count);

/*
 * Sets the message "unknown WHAT 'TYPED': did you mean 'NEAREST'?", and returns -EINVAL. If no name
 * is near, the message ends with `advice`, or with the list of names if `advice` is NULL.
 */
int mr_names_refuse(const char *typed, const char *what, const char *const names[], size_t count,
                    const char *advice, struct mr_error *error);

/* Returns the index of the name, or fails as mr_names_refuse() does without advice. */
int mr_names_choose(const char *typed, const char *what, const char *const names[], size_t count,
                    struct mr_error *error);
