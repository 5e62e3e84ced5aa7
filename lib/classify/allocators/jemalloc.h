/* What jemalloc.c, which finds jemalloc's memory, shares with jemalloc_usage.c, which counts it. */
#pragma once

#include "classify/allocators/allocators.h"

/* An entry of the rtree has a size class above its pointer, and flags below. */
#define MR_JEMALLOC_POINTER_MASK UINT64_C(0x0000ffffffffffc0)

/* The head of edata_t, which was extent_t before 5.3. */
struct mr_jemalloc_extent {
    uint64_t bits, address, size;
};

/* Fills in the layout's malloc figures. The anchor's detail is the shift of jemalloc's pages. */
void mr_jemalloc_measure(struct mr_alloc_scan *scan, const struct mr_alloc_anchor *anchor,
                         struct mr_alloc_detail *detail);
