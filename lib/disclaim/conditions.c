#include "disclaim/conditions.h"

#include "base/units.h"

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

static const struct mr_obstacle advice_obstacles[] = {
    [MR_ADVISE_NO_SYSCALL] = {MR_SKIP_UNSUPPORTED, "This kernel has no process_madvise.",
                              "It needs Linux 5.10 or later with CONFIG_ADVISE_SYSCALLS."},
    [MR_ADVISE_FILTERED] = {MR_SKIP_NOT_PERMITTED,
                            "A seccomp filter or a security module blocks process_madvise.",
                            "In Docker, add --cap-add SYS_PTRACE --cap-add SYS_NICE."},
    [MR_ADVISE_NO_SYS_NICE] = {MR_SKIP_NOT_PERMITTED,
                               "Paging out another process needs CAP_SYS_NICE, even your own.",
                               "Run with sudo; in Docker, add --cap-add SYS_NICE."},
    [MR_ADVISE_USER_NAMESPACE] =
        {MR_SKIP_NOT_PERMITTED,
         "Paging out needs CAP_SYS_NICE on the host, and this is a user namespace.",
         "Run as root on the host, outside the rootless container."},
    [MR_ADVISE_NO_PTRACE] = {MR_SKIP_NOT_PERMITTED,
                             "The process is another user's, more privileged, or not dumpable.",
                             "Run with sudo, or with CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH and "
                             "CAP_SYS_NICE."},
    [MR_ADVISE_NO_MAIN_THREAD] = {MR_SKIP_UNSUPPORTED,
                                  "Its main thread has exited, and process_madvise reaches a "
                                  "process only through that one.",
                                  "Have main() wait for its threads, or write to the cgroup's "
                                  "memory.reclaim."},
};

static const struct mr_obstacle no_swap = {
    MR_SKIP_NO_SWAP, "There is no swap, so anonymous and tmpfs pages cannot leave RAM.",
    "Turn on a swap file or zram with swapon. Pages of files need none."};

static const struct mr_obstacle swap_is_short = {
    MR_SKIP_NO_SWAP, "Too little swap is free for the anonymous and tmpfs pages.",
    "Add a swap file or zram with swapon."};

static const struct mr_obstacle cgroup_is_short = {
    MR_SKIP_NO_SWAP, "Its cgroup may not swap enough for the anonymous and tmpfs pages.",
    "Raise memory.swap.max: MemorySwapMax= in systemd, --memory-swap in Docker."};

const struct mr_obstacle mr_obstacle_of_foreign_files = {
    MR_SKIP_NOT_OWNER,
    "The kernel evicts a file's pages only for its owner or one who may write it.",
    "Run with sudo, or with CAP_FOWNER."};

void mr_conditions_read(struct mr_conditions *conditions, const struct mr_process *process)
{
    conditions->access = mr_advise_test_access(process->pidfd);
    mr_swap_read(&conditions->swap, process->dir_fd);
}

const struct mr_obstacle *mr_obstacle_to_advice(enum mr_advise_access access)
{
    return access == MR_ADVISE_ALLOWED ? NULL : &advice_obstacles[access];
}

const struct mr_obstacle *mr_obstacle_to_swapping(const struct mr_swap *swap, uint64_t bytes)
{
    if (mr_swap_room(swap) >= bytes)
        return NULL;
    if (swap->total == 0)
        return &no_swap;
    return swap->cgroup_room < swap->free ? &cgroup_is_short : &swap_is_short;
}
