/* Go. Names of structures and fields follow mheap.go and mgcpacer.go in its runtime. */
#pragma once

#include "classify/allocators/allocators.h"

struct mr_go_slice {
    uint64_t address, length, capacity;
};

/* spans.c */

/*
 * Adds to the scan the spans that hold stacks or the collector's work, and for a snapshot also
 * those that hold objects. Returns the bytes of the stacks, or MR_ABSENT if some span could not be
 * read.
 */
uint64_t mr_go_walk_spans(struct mr_alloc_scan *scan, struct mr_go_slice all);

/* counters.c */

/* `detail->variable` is the address of gcController. `stacks` may be MR_ABSENT. */
void mr_go_report_counters(struct mr_alloc_scan *scan, struct mr_alloc_detail *detail,
                           uint64_t stacks);
