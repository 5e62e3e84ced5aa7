/* The second step: which of the selected pages are resident, and which of those can go. */
#pragma once

#include "base/units.h"
#include "disclaim/conditions.h"
#include "disclaim/frames.h"
#include "disclaim/select.h"
#include "proc/pages/pagemap.h"

/* The target's mmap, munmap and brk wait for a whole batch of steps. */
#define MR_PLAN_BATCH_BYTES (2 * MR_MIB)

enum mr_backing {
    MR_BACKING_ANONYMOUS,
    MR_BACKING_TMPFS, /* a file whose only store is swap */
    MR_BACKING_FILE,
};

/* Resident pages to advise. No step crosses a huge-page boundary, so a batch splits no THP. */
struct mr_step {
    struct mr_span span;
    const struct mr_mapping *mapping;
    enum mr_category category;
    enum mr_backing backing;
    int refusal; /* set by apply: 0, or the kernel's negative errno */
};

/* Zero it to start. It points into the mr_space behind the picks. */
struct mr_plan {
    struct {
        struct mr_step *items; /* by address */
        size_t count, capacity;
    } steps;
    size_t applied; /* steps */
    int advice;     /* MADV_PAGEOUT, unless the caller changes it */

    struct mr_conditions conditions;
    uint64_t selected[MR_CATEGORY_COUNT]; /* resident */
    uint64_t expected[MR_CATEGORY_COUNT]; /* should leave */
    uint64_t skipped[MR_SKIP_COUNT];      /* in no step */
    uint64_t long_shots;  /* in steps for the sake of lazily freed pages among them, but no swap */
    uint64_t swap_wanted; /* by all that is selected, whether or not there is room */

    struct mr_frame_samples frames; /* by address */
};

/*
 * Replaces `plan`, and changes nothing in the process. Open `pagemap` before reading the space that
 * the picks come from: an exec at any later time then gives -ESRCH, here and in the later steps.
 */
int mr_plan_make(struct mr_plan *plan, const struct mr_picks *picks,
                 const struct mr_conditions *conditions, const struct mr_process *process,
                 const struct mr_pagemap *pagemap);

void mr_plan_free(struct mr_plan *plan);
