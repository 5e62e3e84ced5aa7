/*
 * The heaps of glibc's thread arenas: 64 MiB each, aligned to that, and opened from the bottom.
 * From 2.35 to 2.41, a heap has four huge pages if the tunable glibc.malloc.hugetlb is 2 or more.
 */
#pragma once

#include "classify/glibc/ring.h"

/*
 * `hugetlb_page` is the size that the tunable chose, or 0. False if there are thread arenas and
 * none has a heap header that is recognised.
 */
bool mr_glibc_claim_heaps(struct mr_scene *scene, const struct mr_glibc_ring *ring,
                          uint64_t hugetlb_page);

/* For heaps whose header cannot be read. */
void mr_glibc_claim_likely_heaps(struct mr_scene *scene);
