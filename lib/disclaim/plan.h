/*
 * The calls that follow select.h. A plan lists the selected pages that are resident and can be
 * paged out. plan.c makes it, and apply.c applies it and measures its effect.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/units.h"
#include "disclaim/conditions.h"
#include "disclaim/select.h"
#include "proc/pages/pagemap.h"

struct mr_frame_sample {
    uint64_t address, frame;
};

/*
 * A uniform sample of anonymous pages, each with its page frame number. Once a page is unmapped,
 * only its frame shows whether it is still in the swap cache. Reading frame numbers takes
 * CAP_SYS_ADMIN. Zero it and set `limit` to start, and free `items`.
 */
struct mr_frame_samples {
    struct mr_frame_sample *items; /* in the order in which they were offered */
    size_t count, capacity, limit;
    unsigned halvings;
};

/* Keeps one page in 2^halvings, and none whose frame is 0. Returns 0 or -ENOMEM. */
int mr_frame_samples_offer(struct mr_frame_samples *frames, struct mr_frame_sample sample);

/* Estimates how many of `pages` pages are in the swap cache. MR_ABSENT if no frame can be read. */
uint64_t mr_frame_samples_in_swap_cache(const struct mr_frame_samples *frames, uint64_t pages);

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
    int refusal; /* set by mr_plan_apply(): 0, or the kernel's negative errno */
};

struct mr_skipped_run {
    struct mr_span span;
    enum mr_skip skip;
};

/* Zero it to start. It points into the mr_space behind the picks. */
struct mr_plan {
    struct {
        struct mr_step *items; /* by address */
        size_t count, capacity;
    } steps;
    struct {
        struct mr_skipped_run *items; /* the resident pages that are in no step, by address */
        size_t count, capacity;
    } skipped_runs;
    int advice; /* MADV_PAGEOUT, unless the caller changes it */

    struct mr_conditions conditions;
    uint64_t selected[MR_CATEGORY_COUNT]; /* resident */
    uint64_t expected[MR_CATEGORY_COUNT]; /* what should leave the process */
    uint64_t skipped[MR_SKIP_COUNT];      /* what is in no step */
    uint64_t maybe_lazy_free; /* advised though swap is short, as some of it is lazily freed */
    uint64_t swap_wanted;     /* by all that is selected, whether or not there is room */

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

/*
 * Pages out the plan. This is the only call that changes the target. It works in batches, between
 * which the target has its mmap lock back. A step that the kernel refuses is marked, and the rest
 * go on. Returns -ESRCH after an exit or an exec.
 */
int mr_plan_apply(struct mr_plan *plan, const struct mr_process *process,
                  const struct mr_pagemap *pagemap);

/*
 * Frees the pages of an applied plan that are in the swap cache, and waits while their writes make
 * progress. -EACCES if we may not read the process's memory; -ESRCH after an exit or an exec.
 */
int mr_plan_drain(const struct mr_plan *plan, const struct mr_process *process,
                  const struct mr_pagemap *pagemap);

/* The plan's selected bytes are `paged_out` plus `skipped`. */
struct mr_effect {
    uint64_t paged_out[MR_CATEGORY_COUNT]; /* left the process */
    uint64_t in_page_cache, in_swap_cache; /* of those, still in RAM; or MR_ABSENT */
    uint64_t skipped[MR_SKIP_COUNT];       /* the plan's, and the applied pages that stayed */
};

/* Finds what became of the pages of a plan that was applied. -ESRCH after an exit or an exec. */
int mr_plan_measure(struct mr_effect *effect, const struct mr_plan *plan,
                    const struct mr_process *process, const struct mr_pagemap *pagemap);
