/* Looks up a name that the user typed, and words the error for a mistyped one. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* The index of the name that mr_text_same_name() takes `typed` for, or -ENOENT. */
int mr_names_find(const char *typed, const char *const names[], size_t count);

/* The name that `typed` is a slip of the keyboard away from, or is a part of; or NULL. */
const char *mr_names_nearest(const char *typed, const char *const names[], size_t count);

/*
 * Sets the message "unknown WHAT 'TYPED': did you mean 'NEAREST'?", and returns -EINVAL. If no name
 * is near, the message ends with `advice`, or with the list of names if `advice` is NULL.
 */
int mr_names_refuse(const char *typed, const char *what, const char *const names[], size_t count,
                    const char *advice, struct mr_error *error);

/* mr_names_find(), and mr_names_refuse() with the list of names if that finds none. */
int mr_names_choose(const char *typed, const char *what, const char *const names[], size_t count,
                    struct mr_error *error);
