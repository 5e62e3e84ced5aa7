/* What the kernel charges to a cgroup, and its parts. docs/containers.md has the formulas. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "model/metric.h"

/* All text is raw, and "" where it does not apply. */
struct mr_cgroup_name {
    char path[512]; /* as in /proc/PID/cgroup, or the folder that the user gave */
    char id[65];    /* of a container */
    char container[128], pod[256], pod_namespace[64];
    bool is_target; /* If not, the target is some of its processes, and it is under a limit. */
};

/* Returned by value, for use within one expression. */
struct mr_cgroup_title {
    char text[512];
};

/* Returns NAMESPACE/POD/CONTAINER, a container's name or short id, or else the path. */
struct mr_cgroup_title mr_cgroup_title(const struct mr_cgroup_name *name);

enum mr_cgroup_size {
    MR_CGROUP_CURRENT,
    MR_CGROUP_WORKING_SET,
    MR_CGROUP_RECLAIMABLE,
    MR_CGROUP_LIMIT,
    MR_CGROUP_HIGH,
    MR_CGROUP_SWAP,
    MR_CGROUP_MAPPED, /* the pages of files and of shared memory in MR_PART_PROCESSES */

    /* The parts add up to MR_CGROUP_CURRENT. */
    MR_PART_PROCESSES,
    MR_PART_PAGE_CACHE,
    MR_PART_UNMAPPED_SHMEM,
    MR_PART_KERNEL,
    MR_PART_SOCKETS,
    MR_PART_OTHER,
    MR_CGROUP_SIZE_COUNT,
};

struct mr_cgroup_size_info {
    const char *name;
    const char *key; /* in JSON, where the parts have an object of their own */
};

extern const struct mr_cgroup_size_info mr_cgroup_sizes[MR_CGROUP_SIZE_COUNT];

/* Any member may be MR_ABSENT. All sizes are, once the cgroup has been removed. */
struct mr_cgroup_sample {
    uint64_t bytes[MR_CGROUP_SIZE_COUNT]; /* whole KiB */
    uint64_t oom_kills;                   /* since the cgroup was made */
};

struct mr_cgroup_sample mr_cgroup_sample_absent(void);

/* Returns the kills since the count `*last`, and updates that. It starts as MR_ABSENT. */
uint64_t mr_cgroup_new_kills(uint64_t *last, const struct mr_cgroup_sample *sample);

/* Returns what the kernel cannot drop to make room, short of swapping; or MR_ABSENT. */
uint64_t mr_cgroup_unreclaimable(const struct mr_cgroup_sample *sample);

/* Returns how far that is below the limit, or MR_ABSENT. */
uint64_t mr_cgroup_room(const struct mr_cgroup_sample *sample);

/* With this percentage of the limit left, `top` marks a row and a report has a finding. */
#define MR_NEAR_LIMIT_PERCENT 10

/* Returns true if the room is at most this percentage of the limit. */
bool mr_cgroup_is_near_limit(const struct mr_cgroup_sample *sample, unsigned percent);

/*
 * The rows of a breakdown are the categories, then what the processes' part has beyond them, and
 * then the other parts.
 */
enum {
    MR_ROW_UNSEEN = MR_CATEGORY_COUNT,
    MR_ROW_COUNT = MR_ROW_UNSEEN + MR_CGROUP_SIZE_COUNT - MR_PART_PROCESSES,
};

#define MR_ROW_OF(part) (MR_ROW_UNSEEN + (part)-MR_PART_PROCESSES)

/* The rows add up to what is charged. A part that was not measured is MR_ABSENT. */
struct mr_breakdown {
    uint64_t rows[MR_ROW_COUNT];
};

const char *mr_breakdown_row_name(int row);
bool mr_breakdown_row_is_of_disk(int row); /* The kernel drops such pages before it kills. */
uint64_t mr_breakdown_total(const struct mr_breakdown *breakdown);

/* Returns how much of a process's RssShmem counts as its own, by the PSS of its `categories`. */
uint64_t mr_shmem_share(uint64_t rss_shmem, const struct mr_usage categories[MR_CATEGORY_COUNT]);

/* What a walk found in a cgroup's processes. Zeroed, it is nothing. */
struct mr_walked_pss {
    uint64_t categories[MR_CATEGORY_COUNT];
    uint64_t copied[MR_CATEGORY_COUNT]; /* the anonymous part of each that maps files */
    uint64_t anonymous;                 /* of all categories; or MR_ABSENT */
};

struct mr_walked_pss mr_walked_pss_of(const struct mr_usage categories[MR_CATEGORY_COUNT],
                                      const uint64_t copied[MR_CATEGORY_COUNT],
                                      const uint64_t metrics[MR_METRIC_COUNT]);
struct mr_breakdown mr_breakdown_of(const struct mr_cgroup_sample *sample,
                                    const struct mr_walked_pss *walked);
