/*
 * The end of a command that restores a program with criu. criu exits with 0 once the restore has
 * worked, whatever becomes of the program, so the run takes the program's status in its place.
 */
#pragma once

#include "launch/launch.h"
#include "watch/watch.h"

/* Zero it to start. */
struct mr_restored {
    bool outlived_command; /* as with --restore-detached */
    bool reaped;           /* by us, and then `status` is as waitpid gave it */
    int status;
};

/* As mr_launch_reap(), and keeps what that shows of a restored program. */
void mr_restored_reap(struct mr_restored *restored, struct mr_launch *launch,
                      const struct mr_watch *watch, pid_t pid);

/* Returns true if the command has exited with 0, and the program that it restored runs on. */
bool mr_restored_is_running(const struct mr_launch *launch, const struct mr_watch *watch);

/* After the last exit: gives `launch` the program's status, or warns of a restore that failed. */
void mr_restored_finish(const struct mr_restored *restored, struct mr_launch *launch,
                        struct mr_watch *watch, char *const command[]);
