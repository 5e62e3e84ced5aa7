/* One page walk of one member. */
#pragma once

#include "model/layout.h"
#include "sample/member.h"

/* Memory that all walks share, so that a steady one allocates nothing. Zero it to start. */
struct mr_walk_scratch {
    const struct mr_rules *rules; /* borrowed; may be NULL */
    struct mr_space space;
    struct mr_layout layout;
    struct mr_regions regions;
    struct mr_shifts shifts; /* each walk adds to them; the caller empties them */
};

/*
 * Fills the `result`, `anonymous` and `correction` of `walked`, and adds the classifiers' warnings.
 * A pass that an exec cuts short is tried again. -ESRCH: the process is exiting, or never stays one
 * program for long enough.
 */
int mr_walk(struct mr_walked *walked, const struct mr_process *process, enum mr_detail detail,
            struct mr_walk_scratch *scratch, struct mr_warnings *warnings);

void mr_walk_scratch_free(struct mr_walk_scratch *scratch);
