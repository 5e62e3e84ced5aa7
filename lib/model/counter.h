/*
 * A counter is a size that a runtime or an allocator keeps itself, such as the used part of its
 * heap. It explains a category and is never added to it, as its bytes need not be resident.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "model/category.h"

#define MR_COUNTER_NAME_BYTES 80
#define MR_COUNTER_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_."

/* The collection that a figure of the live heap comes from. A sum has the last of its parts'. */
enum mr_basis {
    MR_BASIS_NONE,         /* any other counter, or one that is absent */
    MR_BASIS_REQUESTED,    /* a full collection that we asked for */
    MR_BASIS_FULL,         /* a full collection, and the heap has not grown since */
    MR_BASIS_EARLIER_FULL, /* a full collection, and more may have become live since */
    MR_BASIS_PARTIAL,      /* a partial collection, so the figure may include old garbage */
    MR_BASIS_COUNT,
};

extern const char *const mr_basis_names[MR_BASIS_COUNT]; /* "" for MR_BASIS_NONE */

/* Completes "heap_live is measured after ...", within one line. */
const char *mr_basis_text(enum mr_basis basis);

/* A name that a later version has added counts as MR_BASIS_PARTIAL. `name` may be NULL. */
enum mr_basis mr_basis_find(const char *name);

/* The counters that mean the same under every runtime, and so can be budgets and gates. */
enum mr_common_counter {
    MR_HEAP_LIVE,
    MR_HEAP_USED,
    MR_METASPACE_USED,
    MR_MALLOC_IN_USE,
    MR_MALLOC_FREE,
    MR_COMMON_COUNTER_COUNT,
};

extern const char *const mr_common_counter_names[MR_COMMON_COUNTER_COUNT];

struct mr_counter {
    char name[MR_COUNTER_NAME_BYTES]; /* a dot separates a family from its members */
    enum mr_category category;        /* the one that it explains */
    enum mr_basis basis;
    uint64_t bytes; /* whole KiB; MR_ABSENT if it exists and could not be read */
};

/* Zero it to start. It holds MR_COUNTERS_MAX names at most, in the order in which they came. */
#define MR_COUNTERS_MAX 128
struct mr_counter_list {
    struct mr_counter *items;
    size_t count, capacity;
};

/*
 * Adds to the counter of that name, making it if there is room. The name may be the target's text:
 * "nmt.Arena Chunk" becomes "nmt.arena_chunk". The bytes are rounded to KiB.
 */
void mr_counter_add(struct mr_counter_list *counters, const char *name, enum mr_category category,
                    uint64_t bytes);

/* The same for a counter that has a basis. */
void mr_counter_put(struct mr_counter_list *counters, struct mr_counter counter);

/*
 * Adds one heap to `heap_live`, given its bytes in use after the last full collection and after the
 * last collection of any kind. Either may be MR_ABSENT. The second is also a counter of its own.
 */
void mr_counter_add_heap_live(struct mr_counter_list *counters, uint64_t after_full,
                              uint64_t after_any);

struct mr_counter *mr_counter_find(const struct mr_counter_list *counters,
                                   const char *name); /* or NULL */

/*
 * Returns the counter with the name of `like`, and adds it as absent if it is new. Returns NULL if
 * there is no room.
 */
struct mr_counter *mr_counter_find_or_add(struct mr_counter_list *counters,
                                          const struct mr_counter *like);

/* Adds each of `more` to the counter of its name. */
void mr_counter_list_merge(struct mr_counter_list *counters, const struct mr_counter_list *more);

void mr_counter_list_free(struct mr_counter_list *counters);

/* Findings read these counters besides the common ones. memrecorder-json(5) defines them. */
#define MR_BUFFERS_COUNTER "off_heap_buffers"
#define MR_BEFORE_COLLECTION_COUNTER "gc.used_before"
#define MR_AFTER_COLLECTION_COUNTER "gc.used_after"
#define MR_YOUNG_COUNTER "v8.new_space"
#define MR_MOST_IN_USE_COUNTER "glibc.most_in_use"
#define MR_DIRTY_COUNTER "jemalloc.dirty"
#define MR_PYMALLOC_IN_USE_COUNTER "pymalloc_in_use"
#define MR_PYMALLOC_FREE_COUNTER "pymalloc_free"
#define MR_ZEROS_COUNTER "huge_page_zeros"
#define MR_UNSHARED_COUNTER "unshared_after_fork"

/* This counter is the part of malloc's memory that the tracker did not see. */
#define MR_UNSEEN_COUNTER "malloc_unseen"

/* From this size on, reports show that counter even if only a few samples measured it. */
#define MR_UNSEEN_NOTABLE (UINT64_C(1) << 20)

/* Returns all that one process's malloc has in use if it has no tracker, and otherwise 0. */
uint64_t mr_unseen_if_untracked(const struct mr_counter_list *counters);

/* Adds `bytes`, the sum of those results over a tree, if any of the tree's processes is tracked. */
void mr_unseen_add_untracked(struct mr_counter_list *counters, uint64_t bytes);
