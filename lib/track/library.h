/* The tracker's library as a file, and the environment that has a command load it. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"
#include "track/shared.h"

#define MR_LIBRARY_VARIABLE "MEMRECORDER_TRACK_LIBRARY"

/* What the user asked to have tracked. Zeroed, it is nothing. */
struct mr_tracking {
    enum mr_track_mode mode;
    uint64_t sample_bytes;  /* 0: the library's default */
    bool thread;            /* it starts one, to serve trims while the target is idle */
    char library[PATH_MAX]; /* for a launch: a path that LD_PRELOAD can hold */
};

/* The absolute path: where MR_LIBRARY_VARIABLE says, or else near this program. */
int mr_library_find(char path[PATH_MAX], struct mr_error *error);

/*
 * LD_PRELOAD has no way to quote a space, a colon or a dollar sign. A path with one is replaced by
 * that of a link in a temporary folder. The link stays, as the command may outlive us.
 */
int mr_library_make_preloadable(char path[PATH_MAX], struct mr_error *error);

/* Changes this process's environment, so call it between fork and exec. 0 or a negative errno. */
int mr_library_export(const struct mr_tracking *tracking, const char *socket_name);
