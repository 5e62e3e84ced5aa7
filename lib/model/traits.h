/*
 * How a process is set up: its allocator, its collector and the options that size them. A finding
 * needs these to choose a remedy. Zero or "" means that a trait is not known or does not apply.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* It has no padding, so two can be compared as bytes. */
struct mr_traits {
    char allocator[16]; /* as in mr_malloc_summary */
    char collector[16]; /* HotSpot's, such as "G1" */
    uint32_t version;   /* the major version of Java or of V8 */
    uint32_t threads;
    uint32_t arenas;           /* glibc's */
    uint32_t gc_percent;       /* GOGC, or MR_GC_OFF */
    uint32_t initial_heap_mib; /* -Xms, if the user gave it */
    bool heap_size_given;      /* the user gave -Xmx, -Xms or -Xmn */
    bool young_size_given;     /* the user gave -Xmn */
    bool touches_whole_heap;   /* -XX:+AlwaysPreTouch */
    bool heap_in_huge_pages;   /* -XX:+UseTransparentHugePages */
    bool malloc_in_huge_pages; /* glibc.malloc.hugetlb=1 */
    bool malloc_linked_in;     /* the allocator is a part of the program, and not a library */
    bool unused[2];
};

#define MR_GC_OFF UINT32_MAX

/* A tree has the traits of its largest process, and the threads of all. Zero it to start. */
struct mr_tree_traits {
    struct mr_traits traits;
    uint64_t rss; /* of that process */
};

static inline void mr_tree_traits_add(struct mr_tree_traits *tree, const struct mr_traits *process,
                                      uint64_t rss)
{
    const uint32_t threads = tree->traits.threads + process->threads;

    if (rss >= tree->rss)
        *tree = (struct mr_tree_traits){*process, rss};
    tree->traits.threads = threads;
}
