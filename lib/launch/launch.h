/* Starts a command in two steps, so that all is ready to watch it before it runs. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "launch/self.h"
#include "track/library.h"

/* Exit statuses, as a shell gives them. */
#define MR_STATUS_CANNOT_EXECUTE 126
#define MR_STATUS_NOT_FOUND 127
#define MR_STATUS_SIGNALLED 128 /* plus the signal */

struct mr_launch {
    pid_t pid;         /* 0 before the fork */
    int gate_fd;       /* the child waits on this, and says through it why exec failed */
    bool had_children; /* before the fork: a supervisor, or inherited ones */
    bool reaped;
    int exit_code, signal; /* as in mr_target */
};

#define MR_LAUNCH_NONE ((struct mr_launch){.gate_fd = -1, .exit_code = -1})

struct mr_launch_options {
    char *const *command;
    char *const *environment; /* NAME=VALUE to set for it, ending with NULL; may be NULL */
    bool stdout_to_stderr;
    bool adopt; /* make this process the parent of the command's orphans */
    const struct mr_signals *signals;
    const struct mr_tracking *tracking; /* may be NULL */
    const char *inbox; /* the name of the socket that tracked processes connect to */
};

/* Forks a child that waits. */
int mr_launch_prepare(struct mr_launch *launch, const struct mr_launch_options *options,
                      struct mr_error *error);

/* Lets the child execute the command. If it cannot, it is reaped with exit code 126 or 127. */
int mr_launch_release(struct mr_launch *launch, const char *name, struct mr_error *error);

/* A child that is still waiting exits, and is reaped. One that was released is left alone. */
void mr_launch_close(struct mr_launch *launch);

/* Returns an exited child of this thread, still unreaped. 0 if all run; -ECHILD with none. */
pid_t mr_launch_find_exited(void);

/* Reaps a child, and keeps its status if it is the command. Returns that as waitpid gives it. */
int mr_launch_reap(struct mr_launch *launch, pid_t pid);

/* Replaces the command's status by one that waitpid gave. */
void mr_launch_set_status(struct mr_launch *launch, int status);

/* Returns the exit code, or 128 plus the signal, as a shell does. It is 0 until the reaping. */
int mr_launch_status(const struct mr_launch *launch);
