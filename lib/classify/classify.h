/* Says what every byte of an address space is. See classifier.h for how to teach it more. */
#pragma once

#include "classify/rules.h"
#include "classify/view.h"
#include "model/layout.h"

/* What has been learnt of one address space: symbols, offsets, addresses. One thread at a time. */
struct mr_classify_state;

struct mr_classify_options {
    /*
     * For a single look: search to the end, and give every range its own figures. Otherwise a
     * search goes on at the next call, and only the categories' figures are exact.
     */
    bool thorough;
    /*
     * Saves memory where a heap is thousands of mappings: ranges of the heap that follow each other
     * under one label become one, holes included, whose `mapping` is the first.
     */
    bool join_heap;
    const struct mr_rules *rules;       /* or NULL */
    const struct mr_javacore *javacore; /* or NULL; it has passed mr_javacore_match() */
};

struct mr_classify_state *mr_classify_new(void);          /* NULL when memory is out */
void mr_classify_forget(struct mr_classify_state *state); /* call it when the process has exec'd */
void mr_classify_freep(struct mr_classify_state **state);

/*
 * Replaces `layout`, which then points into `space`. `view` is NULL for a saved smaps. A target
 * that cannot be read gives a coarser layout with a warning, and no error. 0 or -ENOMEM.
 */
int mr_classify(struct mr_classify_state *state, const struct mr_space *space,
                const struct mr_view *view, const struct mr_classify_options *options,
                struct mr_layout *layout);
