/*
 * Tells criu's own processes from those that it restores. criu forks each process of the image
 * under its old pid. The fork replaces its own memory and takes the program's name, with no exec.
 */
#pragma once

#include "sample/tree.h"

bool mr_is_criu_name(const char *name); /* of a process, or the base name of a program */

/* Sets the `role` of each member, and the tree's `restore`. It reads nothing without a criu. */
void mr_restore_update(struct mr_tree *tree);

/*
 * A restored process is as full as one that has run for a while, so its first walk searches to the
 * end. This returns true once, and once more if criu had not finished with its address space then.
 * `*searched_break` starts as 0.
 */
bool mr_restore_needs_search(const struct mr_process *process, uint64_t *searched_break);

/*
 * Warns if a part of the process's memory is still in a checkpoint image: mapped from it, or, in a
 * process that `is_restored`, left there by --lazy-pages.
 */
void mr_restore_warn_of_image(struct mr_warnings *warnings, const struct mr_space *space,
                              bool is_restored);
