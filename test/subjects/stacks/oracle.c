/*
 * A library to preload, which compares the tracker's unwinder with libgcc's in malloc. It aborts on
 * a difference, and at exit appends the number of frames that agreed to the file $AGREED.
 */
#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>

#include "track/preload/stack/unwind.h"

#define DEPTH 64

/* libgcc is slow, so after the first calls only a sample is compared. */
#define FIRST_CALLS 3000
#define STRIDE 13

static struct mr_counts_file counts;
static _Atomic unsigned long calls, agreed;
static bool is_started;
static __thread bool is_busy __attribute__((tls_model("initial-exec")));

extern void *real_malloc(size_t size) __asm__("__libc_malloc");

__attribute__((constructor)) static void start(void)
{
    void *first;

    backtrace(&first, 1); /* loads libgcc */
    mr_modules_start(&counts);
    is_started = true;
}

__attribute__((destructor)) static void finish(void)
{
    const char *path = getenv("AGREED");

    is_busy = true; /* our own frames would be left out of one stack */
    FILE *file = path ? fopen(path, "a") : NULL;
    if (file) {
        fprintf(file, "%lu\n", agreed);
        fclose(file);
    }
}

static uintptr_t address_of(uint64_t frame)
{
    return counts.modules[mr_track_frame_module(frame)].bias + mr_track_frame_address(frame);
}

void *malloc(size_t size)
{
    uint64_t ours[DEPTH];
    void *theirs[DEPTH + 1]; /* the first is this function */

    if (!is_started || is_busy)
        return real_malloc(size);
    const unsigned long call = calls++;
    if (call >= FIRST_CALLS && call % STRIDE != 0)
        return real_malloc(size);
    is_busy = true;
    const size_t depth = mr_unwind_stack(ours, DEPTH);
    const int their_depth = backtrace(theirs, DEPTH + 1);
    bool same = (int)depth == their_depth - 1;

    /* Our address is one higher after a signal's frame, and 0 for code that is in no file. */
    for (size_t i = 0; same && i < depth; i++)
        same = ours[i] == 0 || address_of(ours[i]) - (uintptr_t)theirs[i + 1] <= 1;
    if (!same) {
        fprintf(stderr, "%zu frames, where libgcc has:\n", depth);
        backtrace_symbols_fd(theirs + 1, their_depth - 1, 2);
        abort();
    }
    agreed += depth;
    is_busy = false;
    return real_malloc(size);
}
