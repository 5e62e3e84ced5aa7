#include "model/skip.h"

#include <errno.h>
#include <string.h>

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
    [MR_SKIP_HUGE_PAGE] = {"huge_page", "in a huge page that is not known to be cold"},
    [MR_SKIP_YOUNG_HEAP] = {"young_heap", "the young generation, which is soon used again"},
    [MR_SKIP_COLLECTOR] = {"collector", "the collector's tables, or heap that it may scan"},
    [MR_SKIP_PAUSE_LIMIT] = {"pause_limit", "more heap would exceed --disclaim-pause"},
    [MR_SKIP_SLOW_DEVICE] = {"slow_device", "it would come back from too slow a device"},
    [MR_SKIP_RUNTIME_TABLES] = {"runtime_tables", "a JVM's own tables, which classification reads"},
    [MR_SKIP_NOT_SELECTED] = {"not_selected", "in a category that was not chosen"},
    [MR_SKIP_MARKED] = {"marked", "marked cold, and left to the kernel"},
    [MR_SKIP_NOT_YET] = {"not_yet", "new, or waiting for the limits of cost, rate or CPU"},
};

int mr_skip_find(const char *name)
{
    for (int i = 0; i < MR_SKIP_COUNT; i++)
        if (strcmp(name, mr_skips[i].name) == 0)
            return i;
    return -ENOENT;
}
