/*
 * Finds the stacks that allocate a suspect's blocks. Some windows search for malloc's callers. The
 * others have breakpoints where malloc returns to those: the block is known there, and no other
 * call pays.
 */
#pragma once

#include "classify/classify.h"
#include "leaks/samples.h"
#include "leaks/unwinder.h"

/* Zero it, and then call mr_stacks_start(). */
struct mr_stacks {
    struct mr_windows windows;
    struct mr_callers callers;
    struct mr_samples samples;

    /* The rest is private. */
    struct mr_types *types;
    struct mr_live_target *target;
    struct mr_unwinder unwinder;
    bool has_answers;         /* each suspect has a certain stack */
    int64_t owed_to_sampling; /* such a window is due unless this is negative */
    uint32_t sampling_windows;
    int64_t checked_at;
    int failure;
};

/*
 * Call this after the first census. Fails as mr_windows_start(), or with -ENOEXEC if malloc has no
 * symbol.
 */
int mr_stacks_start(struct mr_stacks *stacks, struct mr_types *types,
                    const struct mr_live_classifier *classifier, int64_t start, int64_t duration);
void mr_stacks_free(struct mr_stacks *stacks);

/* Call this after each census. Returns 0 or -ENOMEM. */
int mr_stacks_update(struct mr_stacks *stacks, const struct mr_suspects *suspects);

/*
 * Call this each millisecond between windows, as a block may be free for only a moment before it is
 * reused. `context` is the struct mr_stacks.
 */
void mr_stacks_check_some(void *context);

/* Returns the time of the next window, or INT64_MAX if none is needed. */
int64_t mr_stacks_ready_at(const struct mr_stacks *stacks);

/* Opens one window. Fails as mr_windows_run() does, or with -ENOMEM. */
int mr_stacks_run_window(struct mr_stacks *stacks, int64_t deadline);

/* Fills in the suspect's sites, whose origins go into the store. Returns 0 or -ENOMEM. */
int mr_stacks_explain(struct mr_stacks *stacks, struct mr_suspect *suspect,
                      struct mr_origins **origins);
