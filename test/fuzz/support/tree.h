/*
 * A folder that stands for the root of a machine. The input has its files, with form feeds between,
 * and the first line of each is its path. A path that the harness does not list is left out.
 */
#pragma once

#include "fuzz.h"

/* Replaces the files, and returns the folder. `paths` are absolute, and never change. */
const char *tree_write(const char *const *paths, size_t count, const uint8_t *data, size_t size);

/* Returns where an absolute path is in the folder. The result lasts until the next call. */
const char *tree_path(const char *path);
