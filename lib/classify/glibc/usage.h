/* For a recording: malloc's bytes in use and free, in the samples that can afford them. */
#pragma once

#include "classify/glibc/params.h"
#include "classify/glibc/ring.h"

/* What the last walk of an arena found. */
struct mr_glibc_reading {
    uint64_t mark; /* of the arena then; 0 if the walk is of no further use */
    uint64_t top, system_mem;
    uint64_t listed;
    uint64_t sample;
};

/* Zero it to start. */
struct mr_glibc_usage {
    struct {
        struct mr_glibc_reading *items; /* in the order of the ring */
        size_t count, capacity;
    } readings;
    size_t turn; /* the one arena that may be walked again though it looks unchanged */
    uint64_t samples;
    uint64_t peak_resident;
    uint64_t debt; /* reads made beyond the allowance */
};

/* Fills `in_use` and `free` of layout->malloc with figures of this moment, or leaves them. */
void mr_glibc_usage_read(struct mr_scene *scene, struct mr_glibc_usage *usage,
                         struct mr_glibc_ring *ring, const struct mr_glibc_totals *totals);
void mr_glibc_usage_free(struct mr_glibc_usage *usage);
