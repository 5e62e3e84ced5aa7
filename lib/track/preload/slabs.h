/* Each thread's counters. */
#pragma once

#include <stdint.h>

#include "track/shared.h"

void mr_slabs_start(void);

/* Call it, inside the tracker, whenever the thread has no slab. In time it may get one. */
void mr_slabs_claim(void);

/* These work with a slab or without. */
void mr_slabs_count_allocation(uint32_t owner, uint64_t size);
void mr_slabs_count_free(uint32_t owner, uint64_t size);

/* Over all threads and owners. The process must have a region. */
struct mr_track_counts mr_slabs_sum(void);
