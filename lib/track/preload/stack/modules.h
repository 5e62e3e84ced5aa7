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
#include "track/unwind/stack.h"

/*
 * Starts an empty table, to be published in `fresh`. Call it before anything else here or in
 * unwind.h, and again in the child of a fork, while there is one thread.
 */
void mr_modules_start(struct mr_counts_file *fresh);

struct mr_module {
    uint32_t id;     /* in the counts file's table; MR_TRACK_NO_MODULE if that is full */
    bool is_support; /* libc and the like, which allocate for their callers; the tracker too */
    bool is_tracker;
    uintptr_t bias; /* an address, less the file's own address for it */
    struct mr_cfi_tables tables;
};

/* False if no file's code is at `pc`. Not cached: a few hundred ns. */
bool mr_modules_find(uintptr_t pc, struct mr_module *module);

/* The runtimes among the modules that have been seen. Only a tracker that takes stacks looks. */
extern struct mr_runtimes mr_modules_runtimes;

/* Returns the calling thread's PyThreadState, or 0. */
uint64_t mr_modules_find_python_thread(void);

/* Returns the module that stands for /tmp/perf-PID.map, or 0 while there is no such file. */
uint32_t mr_modules_find_perf_map(void);

/*
 * The recorder may have no way to open a library that was deleted, so this adds the names of its
 * exported functions to the table of names. The frames must be on the calling thread's stack.
 */
void mr_modules_name_deleted(const uint64_t *frames, size_t depth);
