/*
 * Whether a program can load the tracker, as far as its file tells. The recorder and the library
 * both use this, the library between vfork and exec: nothing here allocates or takes a lock.
 */
#pragma once

#include "track/shared.h"

/*
 * Both return a descriptor for the file that exec would run, or -1. The second searches `folders`
 * for a name without a slash. That is the value of PATH, or NULL if PATH is not set.
 */
int mr_executable_open(int dir_fd, const char *path);
int mr_executable_find(const char *name, const char *folders);

/* Checks the program, or a script's interpreter. An unreadable file gives MR_UNTRACKED_NONE. */
enum mr_untracked_reason mr_executable_check(int fd);

/* Whether the program's loader would complain of the library, or refuse to start the program. */
static inline bool mr_executable_is_harmed(enum mr_untracked_reason reason)
{
    return reason == MR_UNTRACKED_WORD_SIZE || reason == MR_UNTRACKED_LIBC ||
           reason == MR_UNTRACKED_SANITIZER || reason == MR_UNTRACKED_UNREADABLE;
}
