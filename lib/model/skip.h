/* The reasons for which disclaim leaves a resident page alone. */
#pragma once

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

    /* Only periodic disclaim has the rest. */
    MR_SKIP_HUGE_PAGE,
    MR_SKIP_YOUNG_HEAP,
    MR_SKIP_COLLECTOR,
    MR_SKIP_PAUSE_LIMIT,
    MR_SKIP_SLOW_DEVICE,
    MR_SKIP_RUNTIME_TABLES,
    MR_SKIP_NOT_SELECTED,
    MR_SKIP_MARKED,
    MR_SKIP_NOT_YET,
    MR_SKIP_COUNT,
    MR_SKIP_NONE = MR_SKIP_COUNT,
};

struct mr_skip_info {
    const char *name; /* stable, for scripts */
    const char *help;
};

extern const struct mr_skip_info mr_skips[MR_SKIP_COUNT];

/* Returns the reason of that name, or -ENOENT. */
int mr_skip_find(const char *name);
