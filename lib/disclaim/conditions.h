/* What stands between us and paging a process out. `disclaim` and `doctor` say it in one voice. */
#pragma once

#include "disclaim/skip.h"
#include "proc/pages/advise.h"
#include "proc/pages/swap.h"
#include "proc/process.h"

struct mr_conditions {
    enum mr_advise_access access;
    struct mr_swap swap;
};

struct mr_obstacle {
    enum mr_skip skip; /* what it makes of the pages behind it */
    const char *cause, *remedy;
};

/* Changes nothing in the process. */
void mr_conditions_read(struct mr_conditions *conditions, const struct mr_process *process);

extern const struct mr_obstacle mr_obstacle_of_foreign_files;

/* Each is NULL if nothing is in the way. */
const struct mr_obstacle *mr_obstacle_to_advice(enum mr_advise_access access);
const struct mr_obstacle *mr_obstacle_to_swapping(const struct mr_swap *swap, uint64_t bytes);

/* Room under this is none: the kernel hands out swap in clusters, and holds some back per CPU. */
#define MR_SWAP_USEFUL_ROOM (UINT64_C(1) << 20)
