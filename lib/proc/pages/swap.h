/* How much swap the host and a process's cgroups have left, and what it costs in RAM. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Sizes that could not be read are MR_ABSENT. */
struct mr_swap {
    uint64_t total, free;
    uint64_t cached;      /* written to swap, and in RAM as well */
    uint64_t cgroup_room; /* what the target's cgroups may still swap; absent without a limit */
    bool crowded;         /* the host or a cgroup has used over half of its swap */
    bool compressed;      /* zram or zswap: what is swapped out may take some RAM */
};

/* `process_dir_fd` is the target's folder in /proc, or -1 for the host's figures alone. */
void mr_swap_read(struct mr_swap *swap, int process_dir_fd);

/* Returns the lesser of the host's and the cgroups' free swap, or MR_ABSENT if both are unknown. */
uint64_t mr_swap_room(const struct mr_swap *swap);

/* Subtracts `bytes` from the free swap of the host and of the cgroups. */
void mr_swap_set_aside(struct mr_swap *swap, uint64_t bytes);

/* Returns the RAM that zswap and the zram swap devices take, or MR_ABSENT. */
uint64_t mr_swap_compressed_ram(void);

/* Returns how many pages the host has read back from swap so far, or MR_ABSENT. */
uint64_t mr_swap_pages_read(void);

/* Narrows `cgroup_room` and `crowded` by the cgroup at `path` below `root`, and those above it. */
void mr_swap_read_cgroups(struct mr_swap *swap, const char *root, const char *path);
