/*
 * The parts of transparent huge pages that were never written. One write makes a whole huge page
 * resident, and the kernel keeps no record of which base pages were touched. So this counts those
 * that hold only zeros, as the kernel's own shrinker of huge pages does. Reading a page marks it as
 * recently used, so do not call this while cold memory is being looked for.
 */
#pragma once

#include "model/snapshot.h"
#include "proc/process.h"

/* For a snapshot: adds the counter MR_ZEROS_COUNTER to its layout, if it has any huge page. */
void mr_huge_zeros_add(struct mr_snapshot *snapshot, const struct mr_process *process);

/* The last count of one process in a recording. Zero it to start. */
struct mr_huge_zeros {
    uint64_t bytes;      /* or MR_ABSENT */
    uint64_t huge_pages; /* the metric, at that count */
    unsigned walks;      /* since the huge pages last changed much */
};

/* For a recording: adds the counter to `counters`, and reads pages only in some of the walks. */
void mr_huge_zeros_update(struct mr_huge_zeros *last, const struct mr_process *process,
                          const struct mr_space *space, const struct mr_layout *layout,
                          struct mr_counter_list *counters);
