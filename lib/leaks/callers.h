/*
 * Finds the places that malloc returns to with blocks of a suspected size. Two kinds of window take
 * turns. One has breakpoints on malloc and its like: it sees every size, but every call pays. The
 * other watches the bin of a suspected size. A leak empties malloc's caches, so that a call for its
 * size has to look there, and this finds it among any number of other calls.
 */
#pragma once

#include "leaks/suspects.h"
#include "leaks/windows.h"

#define MR_MALLOC_FUNCTIONS 7
#define MR_SUSPECTED_SIZES_MAX 64
#define MR_CALLERS_MAX 256
#define MR_WRAPPERS_MAX 3
#define MR_CALLERS_STACK_BYTES 2048 /* enough to get out of malloc and its wrappers */

struct mr_caller {
    uint64_t address; /* the return address */

    /*
     * Those of the functions between it and malloc, which pass the block on; the innermost first.
     */
    uint64_t wrappers[MR_WRAPPERS_MAX];
    size_t wrapper_count;
    int64_t result_slot; /* where posix_memalign leaves the block, from sp; else negative */
    bool is_confirmed;   /* it was seen to ask for a suspected size */
    int64_t found_at;

    /* Of the windows with a breakpoint on it. */
    unsigned windows;
    int64_t open_time;
    uint64_t hits, suspected_hits;
};

struct mr_suspected_sizes {
    uint64_t fastest, smallest, largest;
    int64_t since;
};

/* Zero it, and then call mr_callers_start(). */
struct mr_callers {
    struct mr_caller items[MR_CALLERS_MAX];
    size_t count;
    size_t size_count; /* of suspected ranges */

    /* The rest is private. */
    struct mr_code *code;
    const struct mr_glibc *glibc;
    struct mr_elf_symbol functions[MR_MALLOC_FUNCTIONS];
    struct mr_code_range allocator;
    struct mr_suspected_sizes sizes[MR_SUSPECTED_SIZES_MAX];
    unsigned turn, seed;
};

/* Returns false if malloc has no symbol. */
bool mr_callers_start(struct mr_callers *callers, struct mr_code *code,
                      const struct mr_glibc *glibc);

/* A size stays suspected. */
void mr_callers_suspect(struct mr_callers *callers, const struct mr_suspect *suspect);

/* Returns the first suspected range that has a size from `least` to `most`, or NULL. */
const struct mr_suspected_sizes *mr_callers_find_sizes(const struct mr_callers *callers,
                                                       uint64_t least, uint64_t most);

/*
 * Opens one window. Some size must be suspected. A wide search finds more callers that are of no
 * use. Fails as mr_windows_run() does.
 */
int mr_callers_search(struct mr_callers *callers, struct mr_windows *windows, bool is_wide,
                      int64_t deadline);

/*
 * For a hit of a watched word. If malloc made the access, its caller is added. Returns true if that
 * is sure, or if free made it.
 */
bool mr_callers_visit_access(struct mr_callers *callers, const struct mr_hit *hit);

/* Returns the caller with that address, or NULL. */
struct mr_caller *mr_callers_find(struct mr_callers *callers, uint64_t address);

/*
 * Returns true if nearly all of its blocks have other sizes. It is then a wrapper such as operator
 * new, and the search goes on to its own callers; or it was taken for a caller by mistake.
 */
bool mr_caller_is_wasteful(const struct mr_caller *caller);
