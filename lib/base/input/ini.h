/*
 * Reads an INI file:
 *
 *     [rule block cache]      ; a kind and a title
 *     path = /data/blocks     # in quotes, a value may hold " ;" and " #"
 *
 * Indentation means nothing, and kinds and keys may be in any letter case. Any other line is an
 * error.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "base/input/names.h"

#define MR_INI_LINES_MAX 65536
#define MR_INI_KEYS_MAX 64

/* The callbacks return 0, or a negative errno and a message, to which the line is added. */
struct mr_ini_section {
    const char *kind;
    const char *const *keys; /* each may be given once in a section */
    size_t key_count;        /* at most MR_INI_KEYS_MAX */
    int (*begin)(void *context, const char *title, struct mr_error *error);
    int (*take)(void *context, size_t key, const char *value, struct mr_error *error);
    int (*end)(void *context, struct mr_error *error); /* its errors point at the heading */
};

/* Stops at the first error, whose message starts with "PATH:LINE: ". "-" is standard input. */
int mr_ini_load(const char *path, const struct mr_ini_section *sections, size_t count,
                void *context, struct mr_error *error);

/* Parses yes or no, in any of the usual words. Returns 0 or -EINVAL. */
int mr_ini_switch(const char *typed, bool *on, struct mr_error *error);
