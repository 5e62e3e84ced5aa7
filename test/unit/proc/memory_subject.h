/* A copy of the test program that changes its memory to order. There is one at a time. */
#pragma once

#include "base/units.h"
#include "proc/maps/rescan.h"

#ifdef __SANITIZE_ADDRESS__
#define HEAP (256 * MR_MIB) /* far more than the sanitizer's own memory */
#else
#define HEAP (128 * MR_MIB)
#endif
#define CHUNK MR_MIB
#define CHUNKS (HEAP / CHUNK)
#define ASIDE MR_GIB /* an offset clear of the heap and the chunks */
#define SHARED_AT (ASIDE + 64 * CHUNK)
#define SHARED_BYTES (32 * MR_MIB)

enum verb {
    MAP,
    MAP_MARKED, /* as V8 does */
    MAP_MEMFD,
    UNMAP,
    WRITE,
    READ,
    DISCARD,
    FORK,
    REAP, /* kills the child of FORK */
    MAP_ACCOUNTED,
    MAP_HUGE,
    MAP_SHARED_FILE,
    PROTECT,
    UNPROTECT,
    /* These are given for any range, and may fail. */
    FILL,
    FREE_LAZILY,
    COLLAPSE,
    GUARD,
};

/* The subject's main(). A test program calls it when it has an argument. */
int subject_serve(void);

pid_t subject_start(void);
void subject_stop(void);

/* Returns when the subject has done it. */
void subject_do(enum verb verb, uint64_t offset, uint64_t size);

/* Maps twice HEAP and writes to half of it, and maps a few chunks ASIDE. */
void subject_make_heap(void);

/* Maps the subject's shared file here, which gives each of its pages one more user. */
void *subject_share_file(size_t size);

/*
 * Makes a heap and then many random changes, calls `check` after each, and returns how often that
 * was true. A run with an odd seed ends with MADV_FREE, after which there are no rescans.
 */
unsigned subject_change_at_random(unsigned short number, bool (*check)(void));

/* Returns what a rescan may miss of a loss of pages. That is 0 where the kernel totals are exact.
 */
uint64_t subject_unseen_bytes(void);

/* khugepaged may raise this at any time, and two readings on either side of that then differ. */
uint64_t subject_huge_bytes(void);

/* Whether any process on the machine has got a huge page or called MADV_FREE between the two. */
bool page_events_differ(const struct mr_page_events *before, const struct mr_page_events *after);

void assert_near(uint64_t got, uint64_t wanted, uint64_t tolerance);
