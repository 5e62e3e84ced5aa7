/* The memory of processes at one moment: their totals, and the category of each range. */
#pragma once

#include "model/category.h"
#include "model/counter.h"
#include "model/event.h"
#include "model/finding.h"
#include "model/metric.h"
#include "model/space.h"
#include "model/warning.h"

/* A range is a part of one mapping. Its ends need not be on page boundaries. */
struct mr_range {
    uint64_t start, end;
    enum mr_category category;
    enum mr_evidence evidence;
    const char *label; /* which library, thread or space; "" if there is no more to say */
    const char *owner; /* of an unknown range: the library that the tracker saw map it; or NULL */
    const struct mr_mapping *mapping;
    struct mr_usage usage;
    bool estimated; /* `usage` is a share of the mapping's, and no pages were counted */
};

struct mr_ranges {
    struct mr_range *items;
    size_t count, capacity;
};

/* What the allocator holds beyond the program's blocks. Any figure may be MR_ABSENT. */
struct mr_malloc_summary {
    const char *allocator; /* a literal, such as "glibc"; NULL if none was recognised */
    uint64_t in_use;       /* in the program's blocks */
    uint64_t free;         /* in free blocks, resident or not */
    uint64_t trimmable;    /* resident, and a trim would give it back */
    bool complete;         /* false if the target disturbed the walk, or there was none */
};

/* These flags decide how to use a HotSpot's attach socket. */
struct mr_hotspot_flags {
    bool known;
    bool attach_disabled; /* -XX:+DisableAttachMechanism */
    bool reduced_signals; /* -Xrs */
    bool serial_gc;       /* -XX:+UseSerialGC */
    int version;          /* the VM's: the JDK's own from 9 on, and 25 in JDK 8 */
    char temp_dir[128];   /* -XX:AltTempDir, cut to fit; "" for /tmp */
};

enum mr_generation {
    MR_GENERATION_UNKNOWN,
    MR_GENERATION_YOUNG,
    MR_GENERATION_OLD,
};

/* A place in a runtime's own code, with the live blocks that it allocated. */
struct mr_site {
    const char *name;
    uint64_t bytes, blocks;
};

#define MR_SITES_MAX 20
#define MR_TABLE_PAGES_MAX 512

/*
 * A layout is the classifier's result for one address space at one moment. Zero it to start; it can
 * be reused. It points into the mr_space that it was made from.
 */
struct mr_layout {
    enum mr_runtime runtime;
    struct mr_traits traits;
    struct mr_ranges ranges; /* sorted; unless joined, they tile the mappings */
    struct mr_usage categories[MR_CATEGORY_COUNT]; /* they add up to the space's figures */
    uint64_t reserved[MR_CATEGORY_COUNT];          /* address space */
    uint64_t copied[MR_CATEGORY_COUNT];            /* see struct mr_walked_pss */
    /* the RSS that was guessed from a shape or a share */
    uint64_t estimated[MR_CATEGORY_COUNT];
    /*
     * The category's runtime or allocator is present and its layout was not recognised, so its size
     * is not known: null in every output. It has no ranges and no bytes. Its memory counts as
     * MR_UNKNOWN, so the other categories still add up to RSS. A warning gives the reason.
     */
    bool unrecognised[MR_CATEGORY_COUNT];
    /*
     * The heap by generation, only if the classification was asked for it. Both lists are sorted,
     * disjoint and inside the MR_HEAP ranges, and their ends need not be on page boundaries. The
     * young one also has what holds no live object, and so is not read by a full collection: free
     * regions, and the old generation above its top. Heap in neither is of unknown generation.
     */
    struct mr_spans old_generation, young_generation;
    /*
     * Comes with the generations: the pages of a JVM's own tables, without which a later command
     * could not classify it. Sorted, disjoint, and at most MR_TABLE_PAGES_MAX.
     */
    struct mr_spans vm_tables;
    struct mr_counter_list counters;
    struct mr_malloc_summary malloc;
    struct mr_hotspot_flags hotspot;
    struct mr_site sites[MR_SITES_MAX]; /* the largest first */
    size_t site_count;
    struct mr_chunk_kind chunks;
    /* A runtime's table may be in a newer mapping, or a mapping is not what it was assumed to be.
     */
    bool may_be_outdated;
    struct mr_warnings warnings;
    struct mr_arena labels;
};

void mr_layout_clear(struct mr_layout *layout); /* keeps the memory */
void mr_layout_free(struct mr_layout *layout);

/* Any figure may be MR_ABSENT. */
struct mr_totals {
    uint64_t metrics[MR_METRIC_COUNT];
    uint64_t anonymous; /* the part of RSS, shared pages in full; not summed over a tree */
};

/* A process's anonymous pages in RAM, and those of them that another process maps too. */
struct mr_anonymous {
    uint64_t all, shared;
};

/* Both are MR_ABSENT if the mappings do not tell. */
struct mr_anonymous mr_anonymous_of_space(const struct mr_space *space);

/*
 * Adds to MR_UNSHARED_COUNTER the pages that a forked child and its parent no longer share. The
 * child can have inherited no more than both have now, nor than `inherited`, which may be
 * MR_ABSENT.
 */
void mr_count_unshared(struct mr_counter_list *counters, struct mr_anonymous parent,
                       struct mr_anonymous child, uint64_t inherited);

/* The root comes first, and a parent before its children. */
struct mr_process_snapshots {
    struct mr_process_snapshot *items;
    size_t count, capacity;
};

struct mr_cgroup_snapshot {
    struct mr_cgroup_name name;
    struct mr_cgroup_sample sample;
    struct mr_breakdown breakdown;
};

/* One process, or a process and its descendants, at one moment. Zero it to start. */
struct mr_snapshot {
    struct mr_target target;
    struct mr_totals totals;
    uint64_t mapped_shmem; /* see mr_shmem_share() */
    struct mr_space space; /* empty if only /proc/PID/status could be read */
    struct mr_layout layout;
    struct mr_process_snapshots processes; /* for a tree only; the other members are their sum */
    struct mr_cgroup_snapshot *cgroup;     /* owned; or NULL */
    struct mr_findings findings;           /* see analyze/findings/findings.h */
};

struct mr_process_snapshot {
    struct mr_snapshot snapshot;
    pid_t parent;
    bool is_fork;  /* it has not called exec since */
    char name[64]; /* raw bytes */
};

/*
 * Sums the mappings. `anon_swap` is absent where smaps cannot tell it to within 0.5%: a file
 * mapping does not say which of its shared pages are anonymous. Only smaps_rollup knows then.
 * A metric that smaps does not have is absent.
 */
void mr_totals_of_space(struct mr_totals *totals, const struct mr_space *space);

void mr_snapshot_free(struct mr_snapshot *snapshot);
