/* The stack of a thread in another process, from what the kernel copied at a breakpoint. */
#pragma once

#include "leaks/code.h"
#include "proc/breakpoints.h"

#define MR_LINE_BYTES 512

/* A read of the target takes two system calls, and a walk makes hundreds of small ones. */
struct mr_line_cache {
    struct mr_code *code;
    uint64_t numbers[256]; /* from 1; 0 marks a free line */
    unsigned char lines[256][MR_LINE_BYTES];
};

/* Zero it, and set `code`, to start. */
struct mr_unwinder {
    struct mr_code *code;

    /* The rest is private. */
    const struct mr_hit *hit;
    bool reads_live;
    struct mr_line_cache live, metadata;
};

/* Call this before each window, as methods are unloaded and their memory is used again. */
void mr_unwinder_forget(struct mr_unwinder *unwinder);

/*
 * Walks from a hit at a return address. Python's and Go's frames are not in the copy, and are read
 * from the target only with `reads_live`: they are right only if the thread has not run meanwhile.
 */
size_t mr_unwinder_walk(struct mr_unwinder *unwinder, const struct mr_hit *hit, bool reads_live,
                        uint64_t frames[MR_TRACK_MAX_FRAMES]);

/* Reads a word of the copy. Returns false if it has none at that address. */
bool mr_hit_read_word(void *hit, uintptr_t address, uintptr_t *word);
