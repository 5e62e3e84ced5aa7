/* What keeps a process's pages from being paged out. `disclaim` and `doctor` both report these. */
#pragma once

#include "proc/pages/advise.h"
#include "proc/pages/swap.h"
#include "proc/process.h"

/* Why a selected page stays. */
enum mr_skip {
    MR_SKIP_NOT_PERMITTED,
    MR_SKIP_UNSUPPORTED,
    MR_SKIP_NO_SWAP,
    MR_SKIP_SHARED,
    MR_SKIP_NOT_OWNER,
    MR_SKIP_LOCKED,
    MR_SKIP_HUGETLB,
    MR_SKIP_SPECIAL,
    MR_SKIP_UNMAPPED,
    MR_SKIP_REFUSED,
    MR_SKIP_IN_USE,
    MR_SKIP_NOT_IDLE,
    MR_SKIP_COUNT,
    MR_SKIP_NONE = MR_SKIP_COUNT,
};

struct mr_skip_info {
    const char *name; /* stable, for scripts */
    const char *help;
};

extern const struct mr_skip_info mr_skips[MR_SKIP_COUNT];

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

extern const struct mr_obstacle mr_obstacle_of_foreign_files;

/* Each returns NULL if there is no obstacle. */
const struct mr_obstacle *mr_obstacle_to_advice(enum mr_advise_access access);
const struct mr_obstacle *mr_obstacle_to_swapping(const struct mr_swap *swap, uint64_t bytes);

/* Less free swap than this counts as none, as the kernel holds back a cluster for each CPU. */
#define MR_SWAP_USEFUL_ROOM (UINT64_C(1) << 20)
