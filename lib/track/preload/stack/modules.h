/*
 * The program and its libraries. A module is a file, known by its name and build id: it gets a
 * number when it is first seen, and keeps it wherever and however often it is loaded. So a frame,
 * which is a module and an offset, means the same after dlclose.
 *
 * Nothing here allocates, takes a lock of the loader's or changes errno, and all of it may run in a
 * signal handler.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "track/preload/stack/loader.h"
#include "track/shared.h"

/*
 * Starts an empty table, to be published in `fresh`. Call it before anything else here or in
 * unwind.h, and again in the child of a fork, while there is one thread.
 */
void mr_modules_start(struct mr_counts_file *fresh);

struct mr_module {
    uint32_t id;     /* in the counts file's table; MR_TRACK_NO_MODULE if that is full */
    bool is_support; /* libc and the like, which allocate for their callers; the tracker too */
    bool is_tracker;
    uintptr_t bias;                     /* an address, less the file's own address for it */
    uintptr_t frames_start, frames_end; /* the readable segment that holds the unwind tables */
    uintptr_t frames_index;             /* .eh_frame_hdr, or 0 */
};

/* False if no file's code is at `pc`. Not cached: a few hundred ns. */
bool mr_modules_find(uintptr_t pc, struct mr_module *module);
