/*
 * The mappings in which the main arena grows when it cannot use the program break: after brk() has
 * failed, or under the tunable glibc.malloc.hugetlb=2. malloc never unmaps one.
 */
#pragma once

#include "classify/glibc/ring.h"

/* Zero it to start. */
struct mr_glibc_segments {
    struct mr_spans known;
    uint64_t known_bytes;
    uint64_t total_bytes; /* by the arena's own count, in this sample */
    uint64_t top_end;     /* the end of the newest one */
    uint64_t budget;      /* reads left in this sample */
};

/* Starts a sample. `break_bytes` is the part of the main arena that lies in [heap]. */
void mr_glibc_segments_begin(struct mr_scene *scene, struct mr_glibc_segments *segments,
                             const struct mr_glibc_ring *ring, uint64_t break_bytes);

/*
 * Adds the segment that starts at `address` with the two words of `header`, and returns its size.
 * 0 if there is none that ends by `limit`.
 */
uint64_t mr_glibc_segments_try(struct mr_scene *scene, struct mr_glibc_segments *segments,
                               uint64_t address, const uint64_t header[2], uint64_t limit);

/* Claims the known ones, and settles the claims. */
void mr_glibc_segments_claim(struct mr_scene *scene, struct mr_glibc_segments *segments);
