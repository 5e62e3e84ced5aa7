/* The process that a result is about. */
#pragma once

#include <sys/types.h>

#include "model/category.h"

struct mr_target {
    pid_t pid;      /* 0 for a saved file, or a command that could not start */
    char **command; /* owned; ends with NULL; NULL if it is not known */
    enum mr_runtime runtime;
    int exit_code; /* -1 unless we saw it exit */
    int signal;    /* 0 unless we saw it killed */
};

/* Replaces the command by a copy of `argv`, which may be NULL. 0 or -ENOMEM. */
int mr_target_set_command(struct mr_target *target, char *const argv[]);
void mr_target_free(struct mr_target *target);
