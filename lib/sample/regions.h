/* Compares each walk of a process with the one before, to find where its memory came or went. */
#pragma once

#include "base/buffer.h"
#include "model/event.h"
#include "model/snapshot.h"

/* Zero it to start. */
struct mr_regions {
    struct mr_region *items; /* runs of adjacent ranges of one category and label, if not empty */
    size_t count, capacity;
    struct mr_buffer labels;
};

/*
 * Brings `known` up to date with `layout` and adds the differences to `shifts`; none the first
 * time. A change of under 1/128 of a region waits until more has built up. Returns 0 or -ENOMEM.
 */
int mr_regions_update(struct mr_regions *known, pid_t pid, const struct mr_layout *layout,
                      struct mr_shifts *shifts);

void mr_regions_free(struct mr_regions *regions);
