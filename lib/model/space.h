/* An address space, as smaps describes it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/containers.h"

/* These are a mapping's permissions, followed by the VmFlags that the classifier uses. */
enum mr_mapping_flag {
    MR_MAP_READ = 1 << 0,
    MR_MAP_WRITE = 1 << 1,
    MR_MAP_EXEC = 1 << 2,
    MR_MAP_SHARED = 1 << 3,
    MR_MAP_DELETED = 1 << 4,        /* the path ended in " (deleted)" */
    MR_MAP_HAS_VMFLAGS = 1 << 5,    /* without it, the flags below are not known */
    MR_MAP_LOCKED = 1 << 6,         /* lo */
    MR_MAP_DEVICE = 1 << 7,         /* io or pf */
    MR_MAP_HUGETLB = 1 << 8,        /* ht */
    MR_MAP_NORESERVE = 1 << 9,      /* nr */
    MR_MAP_ACCOUNTED = 1 << 10,     /* ac */
    MR_MAP_DONTFORK = 1 << 11,      /* dc */
    MR_MAP_HUGEPAGE = 1 << 12,      /* hg */
    MR_MAP_NOHUGEPAGE = 1 << 13,    /* nh */
    MR_MAP_RANDOM = 1 << 14,        /* rr */
    MR_MAP_SHARES_ANON = 1 << 15,   /* its sizes show that an anonymous page may be shared */
    MR_MAP_HAS_HUGE = 1 << 16,      /* its sizes show that it has an anonymous huge page */
    MR_MAP_INEXACT = 1 << 17,       /* some of `rss` was inferred: see proc/maps/rescan.h */
    MR_MAP_GUARD_REGIONS = 1 << 18, /* gu: it may have pages of MADV_GUARD_INSTALL */
    MR_MAP_FROM_PMAP = 1 << 19,     /* a path may lack its folder, and [heap] its name */
    MR_MAP_IMAGE = 1 << 20,         /* a private mapping of the pages of a checkpoint image */
    MR_MAP_FROM_IMAGE = 1 << 21, /* it stands in for such mappings: see classify/target/image.h */
    MR_MAP_USERFAULT = 1 << 22,  /* um: userfaultfd supplies its missing pages */
    MR_MAP_MERGEABLE = 1 << 23,  /* mg: KSM may merge its pages */
    MR_MAP_ASSUMED = 1 << 24,    /* its VmFlags are assumed: see struct mr_chunk_kind */
    MR_MAP_HUGE_ELIGIBLE = 1 << 25, /* THPeligible, or hg, which makes it so once it is large */
};

#define MR_MAP_ACCESS ((unsigned)(MR_MAP_READ | MR_MAP_WRITE | MR_MAP_EXEC))
/* These are the flags that /proc/PID/maps gives. */
#define MR_MAP_OF_HEADER (MR_MAP_ACCESS | MR_MAP_SHARED | MR_MAP_DELETED | MR_MAP_IMAGE)

/* Keep this struct small, because V8 has 4,096 mappings for each GiB of heap. */
struct mr_mapping {
    uint64_t start, end, offset, inode;
    const char *name; /* path or [name], without " (deleted)"; "" if there is none */
    uint32_t device;  /* a dev_t; the kernel's have no more bits */
    unsigned flags;
    uint64_t rss, pss, uss, swap, swap_pss, anonymous, lazy_free, hugetlb, huge_pages;
};

/*
 * The mappings that a runtime makes and removes all the time, and that it marks with a header. A
 * new mapping that is aligned to `bytes` may be assumed to have these VmFlags, since its header
 * then shows whether it is one of them. All zero means that there are none.
 */
struct mr_chunk_kind {
    uint64_t bytes;
    unsigned flags;
};

/* The mappings are sorted and do not overlap. Zero it to start. */
struct mr_space {
    struct mr_mapping *items;
    size_t count, capacity;
    struct mr_arena names;
    size_t name_bytes; /* the total length of `names` */
    uint64_t page_size;
    uint64_t break_start, arguments_start; /* in [heap] and in [stack]; 0 if they are not known */
};

/*
 * Returns true for private memory with no file: unnamed, [anon:*], [heap] or [stack]. The kernel's
 * own mappings, such as [vdso], do not count.
 */
bool mr_mapping_is_anonymous(const struct mr_mapping *mapping);

/* Returns true if the mapping's name is a path, or what pmap prints of one. */
bool mr_mapping_is_file(const struct mr_mapping *mapping);

/* Returns true if no resident page is mapped anywhere else, and false if that is not known. */
bool mr_mapping_is_unshared(const struct mr_mapping *mapping);

/* Returns the index of the first mapping that ends after `address`, or `count` if there is none. */
size_t mr_space_seek(const struct mr_space *space, uint64_t address);

/* Returns the mapping that holds `address`, or NULL. */
const struct mr_mapping *mr_space_find(const struct mr_space *space, uint64_t address);

uint64_t mr_space_rss(const struct mr_space *space);

/* Returns what VmSwap counts, which leaves out shared memory, or MR_ABSENT. */
uint64_t mr_space_private_swap(const struct mr_space *space);

void mr_space_clear(struct mr_space *space); /* keeps the memory */
void mr_space_free(struct mr_space *space);

/* Addresses from `start` up to, and not including, `end`. */
struct mr_span {
    uint64_t start, end;
};

static inline uint64_t mr_span_bytes(struct mr_span span)
{
    return span.end - span.start;
}

static inline uint64_t mr_mapping_bytes(const struct mr_mapping *mapping)
{
    return mapping->end - mapping->start;
}

static inline struct mr_span mr_mapping_span(const struct mr_mapping *mapping)
{
    return (struct mr_span){mapping->start, mapping->end};
}

/* If the two do not overlap, the result's end may lie before its start. */
static inline struct mr_span mr_span_overlap(struct mr_span a, struct mr_span b)
{
    return (struct mr_span){MR_MAX(a.start, b.start), MR_MIN(a.end, b.end)};
}

/* Returns the pages that the span touches. */
static inline struct mr_span mr_span_round_out(struct mr_span span, uint64_t page_size)
{
    return (struct mr_span){span.start & -page_size, (span.end + page_size - 1) & -page_size};
}

/* Returns the pages that lie wholly in the span. With none, the end may lie before the start. */
static inline struct mr_span mr_span_round_in(struct mr_span span, uint64_t page_size)
{
    return (struct mr_span){(span.start + page_size - 1) & -page_size, span.end & -page_size};
}

struct mr_spans {
    struct mr_span *items;
    size_t count, capacity;
};

/*
 * Appends a span, or extends the last one if they touch. It must start no lower than the last.
 * Returns 0 or -ENOMEM.
 */
int mr_spans_append(struct mr_spans *spans, struct mr_span span);

/* Sorts the spans, and joins those that touch or overlap. */
void mr_spans_merge(struct mr_spans *spans);

/* Returns the first of the sorted, disjoint spans that ends after `address`, or NULL. */
const struct mr_span *mr_spans_seek(const struct mr_spans *spans, uint64_t address);

/*
 * Returns whether the first page of `span` lies wholly in one of `spans`, which are sorted and
 * disjoint. It cuts `span` to pages that all have that answer.
 */
bool mr_spans_hold_first_page(const struct mr_spans *spans, uint64_t page_size,
                              struct mr_span *span);

void mr_spans_free(struct mr_spans *spans);
