/* Gives every byte of an address space a category. classifier.h says how to add a runtime. */
#pragma once

#include "classify/rules.h"
#include "classify/target/access.h"
#include "model/snapshot.h"

struct mr_classify_options {
    /* Finishes every search in this call. Otherwise a long search goes on at the next call. */
    bool exhaustive;
    /*
     * For a snapshot. It implies `exhaustive`, gives every range its own figures and not only every
     * category, reads all details, and warns of what a later sample might have put right.
     */
    bool thorough;
    /*
     * Saves memory where a heap has thousands of mappings. Consecutive heap ranges with one label
     * become one range, which includes the holes between them and whose `mapping` is the first.
     */
    bool join_heap;
    /*
     * For a census of malloc's blocks, which follows. Free chunks are not counted, and the sample
     * of a live process stays open until the next begins.
     */
    bool for_census;
    bool generations;             /* fills the layout's generations and `vm_tables` */
    const struct mr_rules *rules; /* or NULL */
    /* This may be NULL. Trust the result only if mr_javacore_match() passes. */
    const struct mr_javacore *javacore;
};

/* The symbols, offsets and addresses found so far in one address space. One thread at a time. */
struct mr_classify_state;

struct mr_classify_state *mr_classify_new(void); /* NULL when memory is out */
void mr_classify_freep(struct mr_classify_state **state);

/*
 * Replaces `layout`, which then points into `space`. `target` is NULL for a saved smaps. A target
 * that cannot be read gives a coarser layout with a warning, and no error. 0 or -ENOMEM.
 */
int mr_classify(struct mr_classify_state *state, const struct mr_space *space,
                const struct mr_target_access *target, const struct mr_classify_options *options,
                struct mr_layout *layout);

/* After mr_classify(), these give what it has found to code that goes on reading the target. */
struct mr_classify_ctx *mr_classify_context(struct mr_classify_state *state);
struct mr_glibc *mr_classify_glibc(const struct mr_classify_state *state);

/* Classifies one live process repeatedly, and starts afresh after an exec. Zero it to start. */
struct mr_live_classifier {
    struct mr_live_target *target;
    struct mr_classify_state *state;
    bool may_rescan; /* a caller that sets this must call mr_rescan_forget() now and then */
    struct mr_rescan rescan;
};

/*
 * Replaces `space` and `layout`. `process` must be the same each time, and outlive the classifier.
 * Fails as mr_smaps_read() does, and with -EAGAIN if the process exits or calls exec meanwhile.
 */
int mr_live_classify(struct mr_live_classifier *classifier, const struct mr_process *process,
                     const struct mr_classify_options *options, struct mr_space *space,
                     struct mr_layout *layout);

void mr_live_classifier_free(struct mr_live_classifier *classifier);
