/* How much of the heap and of metaspace is in use, by the VM's own counters. */
#pragma once

#include "classify/hotspot/vmstructs.h"

/* Where the performance counters that we read are. Zero it to start. */
struct mr_vm_usage {
    uint64_t indexed_to; /* the end of the counters when they were last searched */
    uint64_t spaces[8];
    size_t space_count;
    uint64_t metaspace;
};

/* Adds the gauges heap_used and metaspace_used; the second is given, unless it is 0. */
void mr_vm_usage_read(struct mr_vm_usage *usage, struct mr_chain walk, uint64_t metaspace_used);
