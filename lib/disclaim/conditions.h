/* What keeps a process's pages from being paged out. `disclaim` and `doctor` both report these. */
#pragma once

#include "model/skip.h"
#include "model/warning.h"
#include "proc/pages/advise.h"
#include "proc/pages/swap.h"
#include "proc/process.h"

struct mr_conditions {
    enum mr_advise_access access;
    struct mr_swap swap;
};

struct mr_obstacle {
    enum mr_skip skip; /* the reason given for the pages that it keeps in RAM */
    const char *cause, *remedy;
};

/* This changes nothing in the process. */
void mr_conditions_read(struct mr_conditions *conditions, const struct mr_process *process);

extern const struct mr_obstacle mr_obstacle_of_foreign_files, mr_obstacle_of_slow_device;

/* Pages leave the process, and stay in the swap cache. These say why it cannot be emptied. */
#define MR_WARNING_SWAP_CACHE "swap_cache_kept"
extern const struct mr_obstacle mr_obstacle_of_crowded_swap, mr_obstacle_of_unreadable_memory;

/* Each returns NULL if there is no obstacle. */
const struct mr_obstacle *mr_obstacle_to_advice(enum mr_advise_access access);
const struct mr_obstacle *mr_obstacle_to_swapping(const struct mr_swap *swap, uint64_t bytes);

/* Adds its cause and remedy under the name of its skip, or nothing if it is NULL. */
void mr_obstacle_warn(struct mr_warnings *warnings, const struct mr_obstacle *obstacle);

/* Less free swap than this counts as none, as the kernel holds back a cluster for each CPU. */
#define MR_SWAP_USEFUL_ROOM (UINT64_C(1) << 20)
