/* The categories of memory, the evidence for a category, and the runtimes that are recognised. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum mr_category {
    MR_HEAP,
    MR_CODE_CACHE,
    MR_JIT_DATA,
    MR_CLASS_SEGMENTS,
    MR_SHARED_CLASSES,
    MR_GC_DATA,
    MR_RUNTIME_OTHER,
    MR_MALLOC_ARENAS,
    MR_MALLOC_LARGE,
    MR_THREAD_STACKS,
    MR_LIBRARIES,
    MR_MAPPED_FILES,
    MR_SHARED_MEMORY,
    MR_UNKNOWN,
    MR_CATEGORY_COUNT,
};

struct mr_category_info {
    const char *name; /* in options, JSON and text */
    const char *help;
};

extern const struct mr_category_info mr_categories[MR_CATEGORY_COUNT];

/* Returns the category of that name, in any letter case and with '-' or '_'; or -ENOENT. */
int mr_category_find(const char *name);

/* Returns true if the category is mappings of files, which may hold private copies of pages too. */
static inline bool mr_category_maps_files(enum mr_category category)
{
    return category == MR_LIBRARIES || category == MR_MAPPED_FILES || category == MR_SHARED_CLASSES;
}

/* Returns true if the category is mostly pages of files or of shared memory. */
static inline bool mr_category_is_of_files(enum mr_category category)
{
    return mr_category_maps_files(category) || category == MR_SHARED_MEMORY;
}

/* Fills `order` with the categories by size, largest first. */
void mr_category_rank(enum mr_category order[MR_CATEGORY_COUNT],
                      const uint64_t sizes[MR_CATEGORY_COUNT]);

enum mr_evidence {
    MR_EVIDENCE_NONE,    /* only for MR_UNKNOWN */
    MR_EVIDENCE_SHAPE,   /* size and neighbours only */
    MR_EVIDENCE_NAME,    /* a path or a kernel flag */
    MR_EVIDENCE_HEADER,  /* a checked structure */
    MR_EVIDENCE_RUNTIME, /* the runtime's own tables */
    MR_EVIDENCE_RULE,    /* a rule in the user's file */
};

const char *mr_evidence_name(enum mr_evidence evidence); /* NULL for MR_EVIDENCE_NONE */

/* Where a process or a tree has several, the last in this order names it. */
enum mr_runtime {
    MR_RUNTIME_UNSEEN, /* nothing was classified */
    MR_RUNTIME_NATIVE,
    MR_RUNTIME_CPYTHON,
    MR_RUNTIME_RUBY,
    MR_RUNTIME_GO,
    MR_RUNTIME_DOTNET,
    MR_RUNTIME_V8,
    MR_RUNTIME_HOTSPOT,
    MR_RUNTIME_OPENJ9,
    MR_RUNTIME_COUNT,
};

const char *mr_runtime_name(enum mr_runtime runtime); /* NULL for MR_RUNTIME_UNSEEN */
enum mr_runtime mr_runtime_find(const char *name);    /* MR_RUNTIME_UNSEEN for an unknown name */
