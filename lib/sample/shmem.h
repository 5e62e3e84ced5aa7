/*
 * Memory in files that RSS leaves out: tmpfs and memfd pages that are not mapped, hugetlbfs pages,
 * and the cached pages of a checkpoint image. Several processes may hold or map one file, so the
 * sums are made file by file.
 */
#pragma once

#include "model/space.h"
#include "proc/files.h"

/* What one process has of one file. */
struct mr_shmem_file {
    uint32_t device;
    uint64_t inode;
    uint64_t allocated; /* the whole file's pages, if it is on tmpfs and the process has it open */
    uint64_t mapped;    /* at least this much is in its RSS or swap */
    uint64_t pss;
    uint64_t hugetlb;
    bool is_image; /* of a checkpoint; `allocated` is then what it has in RAM, or MR_ABSENT */
};

struct mr_shmem_files {
    struct mr_shmem_file *items;
    size_t count, capacity;
};

/* One for each process. Zero it to start. */
struct mr_shmem {
    struct mr_shmem_files open, mapped;
    unsigned descriptors; /* of every kind */
    bool listed;          /* `open` is known */
    bool has_mappings;    /* `mapped` is known */
    struct mr_mounts mounts;
};

/*
 * Lists the tmpfs files that the process holds open, with their sizes. Call it before the page
 * walk, so that pages which are allocated and mapped between the two do not seem unmapped. 0 or
 * -errno.
 */
int mr_shmem_read_open(struct mr_shmem *shmem, const struct mr_process *process);

/* Finds how much of each file the process maps. `space` may be empty. Returns 0 or -ENOMEM. */
int mr_shmem_read_mapped(struct mr_shmem *shmem, const struct mr_process *process,
                         const struct mr_space *space);

void mr_shmem_free(struct mr_shmem *shmem);

/* The files of any number of processes. Zero it to start. */
struct mr_shmem_sum {
    struct mr_shmem_files files;
    bool incomplete, lacks_mappings;
};

void mr_shmem_sum_add(struct mr_shmem_sum *sum, const struct mr_shmem *shmem);

/*
 * Sets MR_UNMAPPED_SHMEM and MR_IMAGE_CACHED among `metrics`. MR_HUGETLB must be the sum over the
 * same processes: what they share is taken off it, so that it counts once. Leaves `sum` empty.
 */
void mr_shmem_sum_finish(struct mr_shmem_sum *sum, uint64_t *metrics);
