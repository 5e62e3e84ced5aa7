#include "disclaim/conditions.h"

#include "base/units.h"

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

const struct mr_obstacle mr_obstacle_of_slow_device = {
    MR_SKIP_SLOW_DEVICE,
    "They would come back from a device so slow that the faults would hurt, so 'auto' refuses it.",
    "Swap to zram or an SSD, or name the categories. 'memrecorder doctor' times the swap."};

const struct mr_obstacle mr_obstacle_of_crowded_swap = {
    MR_SKIP_NONE, "Swap is over half full, and the kernel then keeps pages in the swap cache.",
    "Add swap, or raise memory.swap.max, to twice what is in use."};

const struct mr_obstacle mr_obstacle_of_unreadable_memory = {
    MR_SKIP_NONE, "Emptying the swap cache needs the right to read the process's memory.",
    "Run with sudo, or with CAP_SYS_PTRACE."};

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

void mr_obstacle_warn(struct mr_warnings *warnings, const struct mr_obstacle *obstacle)
{
    if (obstacle)
        mr_warnings_add(warnings, mr_skips[obstacle->skip].name, "%s %s", obstacle->cause,
                        obstacle->remedy);
}
