#include "disclaim/skip.h"

const struct mr_skip_info mr_skips[MR_SKIP_COUNT] = {
    [MR_SKIP_NOT_PERMITTED] = {"not_permitted", "a privilege is missing"},
    [MR_SKIP_UNSUPPORTED] = {"unsupported", "the kernel cannot page this process out"},
    [MR_SKIP_NO_SWAP] = {"no_swap", "anonymous or tmpfs, with no swap to go to"},
    [MR_SKIP_SHARED] = {"shared", "mapped more than once"},
    [MR_SKIP_NOT_OWNER] = {"not_owner", "of a file that we neither own nor may write"},
    [MR_SKIP_LOCKED] = {"locked", "held by mlock"},
    [MR_SKIP_HUGETLB] = {"hugetlb", "hugetlbfs pages are never paged out"},
    [MR_SKIP_SPECIAL] = {"special", "the kernel's own, or a device's"},
    [MR_SKIP_UNMAPPED] = {"unmapped", "the process unmapped it meanwhile"},
    [MR_SKIP_REFUSED] = {"refused", "the kernel refused the range"},
    [MR_SKIP_IN_USE] = {"in_use", "kept by the kernel, or touched again at once"},
    [MR_SKIP_NOT_IDLE] = {"not_idle", "used while it was watched"},
};
