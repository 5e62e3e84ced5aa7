/*
 * Blocks of a suspected size whose stack is known, and what has become of them.
 *
 * Churn has the same sizes, and a window is too short to see a block freed. A freed block is found
 * out later: malloc returns its address again, or its chunk is free at a census. Where neither is
 * seen, a leak has often taken its place. So a stack is judged by all of its blocks together.
 */
#pragma once

#include "leaks/callers.h"

#define MR_SAMPLES_MAX 32768

/* Zero it to start. */
struct mr_samples {
    struct mr_sample *items;
    size_t count, capacity;

    /* The rest is private. */
    struct mr_index addresses, stacks;
    MR_COUNTS_TABLE(uint32_t) latest;               /* the last sample at each of `addresses` */
    MR_COUNTS_TABLE(struct mr_sampled_stack) sites; /* as `stacks` */
    unsigned seed;
    size_t checked; /* the samples before this one have been read once */
};

struct mr_allocation {
    uint64_t address;
    int64_t time;
    uint32_t window;
};

void mr_samples_free(struct mr_samples *samples);

/* Notes that malloc has returned the address. False if it has since returned it once more. */
bool mr_samples_note_reuse(struct mr_samples *samples, struct mr_allocation allocation);

/* Notes that a watchpoint has seen the block freed. */
void mr_samples_note_free(struct mr_samples *samples, uint64_t address);

/* Returns the address of a recent block that is in use, at random; or 0. */
uint64_t mr_samples_pick(struct mr_samples *samples);

/* `is_whole` is false for a stack that may lack its Python or Go frames. Returns 0 or -ENOMEM. */
int mr_samples_add(struct mr_samples *samples, struct mr_allocation allocation, uint64_t size,
                   const uint64_t *frames, size_t depth, const struct mr_caller *caller,
                   bool is_whole);

/* These read blocks that were in use: all, those that are new, or some recent ones at random. */
void mr_samples_check(struct mr_samples *samples, struct mr_types *types, bool all);
void mr_samples_check_some(struct mr_samples *samples, struct mr_types *types, size_t count);

struct mr_ranked_stack {
    const struct mr_key *frames;
    struct mr_leak_site site; /* without its origin */
    double share;             /* of its blocks that stay */
    double score;
};

/* Fills in the stacks that explain the suspect best. Returns their number, or -ENOMEM. */
int mr_samples_rank(const struct mr_samples *samples, const struct mr_suspect *suspect, int64_t now,
                    struct mr_ranked_stack *ranked, size_t most);
