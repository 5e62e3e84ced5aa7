/*
 * Reads a user's INI file, as it was saved (see lines.h):
 *
 *     [rule block cache]      ; a kind and a title
 *     path = /data/blocks     # in quotes, a value may hold " ;" and " #"
 *
 * Indentation means nothing, and kinds and keys may be in any letter case.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "base/file_kind.h"

#define MR_INI_LINES_MAX 65536
#define MR_INI_KEYS_MAX 64

/* The callbacks return 0, or a negative errno and a message, to which the place is added. */
struct mr_ini_section {
    const char *kind;
    const char *const *keys; /* each may be given once in a section */
    size_t key_count;
    int (*begin)(void *context, const char *title, struct mr_error *error);
    int (*take)(void *context, size_t key, const char *value, struct mr_error *error);
    int (*end)(void *context, struct mr_error *error); /* its errors point at the heading */
};

/* Stops at the first error, whose message starts with "PATH:LINE: ". "-" is standard input. */
int mr_ini_read(const char *path, enum mr_file_kind kind, const struct mr_ini_section *sections,
                size_t count, void *context, struct mr_error *error);

/* The index of `typed` among `names`; or -EBADMSG and "unknown WHAT", with the nearest name. */
int mr_ini_choose(const char *typed, const char *what, const char *const names[], size_t count,
                  struct mr_error *error);

/* Yes or no, in any of the usual words. */
int mr_ini_switch(const char *typed, bool *on, struct mr_error *error);
