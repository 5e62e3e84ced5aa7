/* The machine's own files in /proc and /sys: swap, zram, zswap, counts of events, and sockets. */
#include <fcntl.h>
#include <math.h>
#include <stdio.h>

#include "proc/maps/rescan.h"
#include "proc/pages/swap.h"
#include "proc/pages/swap_areas.h"
#include "support/tree.h"

#define fopen(path, mode) fopen(tree_path(path), mode)
#define stat(path, status) stat(tree_path(path), status)
#include "launch/marks.c" /* NOLINT(bugprone-suspicious-include) */
#include "proc/scanner.c" /* NOLINT(bugprone-suspicious-include) */

static const char *const paths[] = {
    "/proc/swaps",
    "/proc/meminfo",
    "/proc/vmstat",
    "/proc/loadavg",
    "/proc/stat",
    "/proc/net/unix",
    "/proc/sys/kernel/pid_max",
    "/proc/1/cgroup",
    "/sys/block/zram0/comp_algorithm",
    "/sys/block/zram0/mm_stat",
    "/sys/module/zswap/parameters/enabled",
    "/sys/module/zswap/parameters/compressor",
    "/sys/fs/cgroup/a/memory.swap.max",
    "/sys/fs/cgroup/a/memory.swap.current",
};

static void check_areas(void)
{
    struct mr_swap_areas areas;

    mr_swap_areas_read(&areas, "");
    assert(areas.count <= MR_SWAP_AREAS_MAX && (areas.count > 0 || !areas.has_zswap));
    MR_FOR_EACH(area, &areas)
        assert(area == areas.items || area[-1].priority >= area->priority);

    const struct mr_swap_area *next = mr_swap_areas_next(&areas);
    const double share = mr_swap_areas_yield(&areas).freed_share;

    assert(next ? next->used < next->size && share >= 0 && share <= 1 : isnan(share));
    assert(areas.count > 0 || mr_swap_compressed_ram() == mr_bytes_or_zero(areas.zswap.ram));
}

static void check_swap(void)
{
    MR_CLEANUP(mr_closep) int folder = open(tree_path("/proc/1"), O_PATH | O_CLOEXEC);
    struct mr_swap swap;

    mr_swap_read(&swap, folder);
    assert(swap.free == MR_ABSENT || swap.free % MR_KIB == 0);
    assert(mr_swap_room(&swap) <= swap.free && mr_swap_room(&swap) <= swap.cgroup_room);
    (void)mr_swap_compressed_ram();
}

static void check_events(void)
{
    const struct mr_process self = {.pid = getpid(), .pidfd = -1, .dir_fd = -1};
    struct mr_staleness staleness = {.has_anonymous = true};

    mr_staleness_begin(&staleness, &self);
    assert(!staleness.events.is_hidden || mr_swap_pages_read() == MR_ABSENT);
    (void)mr_swap_pages_read();
}

static void check_ids(void)
{
    assert(read_number("/proc/loadavg", ' ') >= 0);
    assert(find_fork_limit() == 0 || find_fork_limit() - read_fork_count() < PID_MAX_SAFE);
}

static void check_listeners(void)
{
    struct mr_listeners all = {0};

    assert(list_listeners(&all) != -ENOMEM);
    MR_FOR_EACH(listener, &all)
        assert(listener->recorder >= 0 && listener->target >= 0);
    free(all.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tree_write(paths, MR_COUNT_OF(paths), data, size);
    check_areas();
    check_swap();
    check_events();
    check_ids();
    check_listeners();
    return 0;
}
