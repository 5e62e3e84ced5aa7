/*
 * Finds the stacks that allocate a suspect's blocks, with windows of two kinds. The first kind has
 * breakpoints on malloc and its like, and learns where calls for a suspected size return to. The
 * second has them on those return addresses, where the block is known, and no other call pays.
 */
#pragma once

#include "leaks/samples.h"
#include "leaks/unwinder.h"
#include "leaks/windows.h"

#define MR_ALLOCATING_FUNCTIONS 6
#define MR_SUSPECTED_SIZES_MAX 64
#define MR_RETURN_SITES_MAX 64

/* Zero it, and then call mr_stacks_start(). */
struct mr_stacks {
    struct mr_windows windows;
    struct mr_samples samples;

    /* The rest is private. */
    struct mr_types *types;
    struct mr_live_target *target;
    struct mr_unwinder unwinder;
    struct mr_elf_symbol functions[MR_ALLOCATING_FUNCTIONS];
    struct mr_suspected_sizes {
        uint64_t smallest, largest;
        int64_t since;
    } sizes[MR_SUSPECTED_SIZES_MAX];
    size_t size_count;
    struct mr_return_site return_sites[MR_RETURN_SITES_MAX];
    size_t return_site_count;
    struct mr_index seen_returns; /* the addresses that have been considered for those */
    bool has_answers;             /* each suspect has a certain stack */
    int64_t owed_to_following;    /* the second kind of window is due unless this is negative */
    uint32_t window_count, finding_windows;
    int failure;
};

/* Call this after the first census. Returns 0, or a negative errno and why there will be no stacks.
 */
int mr_stacks_start(struct mr_stacks *stacks, struct mr_types *types, struct mr_live_target *target,
                    int64_t start, int64_t duration, struct mr_error *error);
void mr_stacks_free(struct mr_stacks *stacks);

/* Call this after each census. A size stays suspected. Returns 0 or -ENOMEM. */
int mr_stacks_update(struct mr_stacks *stacks, const struct mr_suspects *suspects);

/* Returns the time from which the suspect's sizes have been looked for. */
int64_t mr_stacks_sought_since(const struct mr_stacks *stacks, const struct mr_suspect *suspect);

/* Returns the time of the next window, or INT64_MAX if none is needed. */
int64_t mr_stacks_ready_at(const struct mr_stacks *stacks);

/* Opens one window. Fails as mr_windows_run() does, or with -ENOMEM. */
int mr_stacks_run_window(struct mr_stacks *stacks, int64_t deadline);

/* Fills in the suspect's sites, whose origins go into the store. Returns 0 or -ENOMEM. */
int mr_stacks_explain(struct mr_stacks *stacks, struct mr_suspect *suspect,
                      struct mr_origins **origins);
