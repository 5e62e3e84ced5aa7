/* Getting the tracker into a command: the library's file, the environment, and what prevents it. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"
#include "proc/process.h"
#include "track/shared.h"

#define MR_LIBRARY_VARIABLE "MEMRECORDER_TRACK_LIBRARY"

/* What the user asked to have tracked. All zeros means no tracking. */
struct mr_tracking {
    enum mr_track_mode mode;
    uint64_t sample_bytes; /* 0: the library's default */
    bool thread;           /* the tracker starts a thread to serve trims while the target is idle */
    char library[PATH_MAX]; /* for a launch: a path that LD_PRELOAD can hold */
};

/* Finds the absolute path, by MR_LIBRARY_VARIABLE or else near this program. */
int mr_library_find(char path[PATH_MAX], struct mr_error *error);

/*
 * LD_PRELOAD has no way to quote a space, a colon or a dollar sign. A path with one is replaced by
 * that of a link in a temporary folder. The link stays, as the command may outlive us.
 */
int mr_library_make_preloadable(char path[PATH_MAX], struct mr_error *error);

/* Changes this process's environment, so call it between fork and exec. 0 or a negative errno. */
int mr_library_export(const struct mr_tracking *tracking, const char *socket_name);

/* Why a program runs without the tracker, in the words of a warning. */
struct mr_preload_obstacle {
    const char *code;    /* of the warning */
    const char *cause;   /* follows the program's name, and has the remedy */
    const char *summary; /* a few words, for a list */
};

/* Each returns NULL if there is no obstacle. A command is found in PATH. */
const struct mr_preload_obstacle *mr_preload_obstacle_of_reason(uint32_t reason);
const struct mr_preload_obstacle *mr_preload_obstacle_of_command(const char *name);
const struct mr_preload_obstacle *mr_preload_obstacle_of_process(const struct mr_process *process);

/* Whether the command's loader would complain of the library, or refuse to start it. */
bool mr_preload_harms_command(const char *name);
