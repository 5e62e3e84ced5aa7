#include "proc/pages/swap.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/containers.h"
#include "base/io.h"
#include "base/macros.h"
#include "base/text.h"
#include "base/units.h"
#include "model/metric.h"
#include "proc/cgroup/cgroup.h"
#include "proc/fields.h"
#include "proc/pages/swap_areas.h"

/* Returns what follows `key` on the line that starts with it, or NULL. */
static char *find_line(char *text, const char *key)
{
    for (char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (mr_text_starts_with(line, key))
            return line + strlen(key);
    }
    return NULL;
}

/* Leaves `bytes` alone if meminfo lacks the line. */
static void find_size(char *meminfo, const char *key, uint64_t *bytes)
{
    mr_field_parse_size(find_line(meminfo, key) ?: "", bytes);
}

static void read_or_empty(int dir_fd, const char *path, char *text, size_t size)
{
    if (mr_io_read_file(dir_fd, path, text, size) < 0)
        text[0] = '\0';
}

void mr_swap_read_cgroups(struct mr_swap *swap, const char *root, const char *path)
{
    char folder[PATH_MAX];

    /* A cgroup outside our namespace shows as "/../x", and its files are out of sight. */
    if (mr_text_starts_with(path, "/..") ||
        (size_t)snprintf(folder, sizeof folder, "%s%s", root, path) >= sizeof folder)
        return;
    for (;;) {
        uint64_t limit = mr_cgroup_number(folder, "memory.swap.max");
        uint64_t used = mr_cgroup_number(folder, "memory.swap.current");
        char *slash = strrchr(folder + strlen(root), '/');

        if (limit != MR_ABSENT && used != MR_ABSENT) {
            swap->cgroup_room = MR_MIN(swap->cgroup_room, limit - MR_MIN(used, limit));
            swap->crowded |= used > limit / 2;
        }
        if (!slash)
            return;
        *slash = '\0';
    }
}

void mr_swap_read(struct mr_swap *swap, int process_dir_fd)
{
    char text[8192], *cgroup;

    read_or_empty(AT_FDCWD, "/proc/meminfo", text, sizeof text);
    *swap = (struct mr_swap){MR_ABSENT, MR_ABSENT, MR_ABSENT, MR_ABSENT, false, false};
    find_size(text, "SwapTotal:", &swap->total);
    find_size(text, "SwapFree:", &swap->free);
    find_size(text, "SwapCached:", &swap->cached);
    swap->crowded = swap->free < swap->total / 2;

    read_or_empty(AT_FDCWD, "/proc/swaps", text, sizeof text);
    swap->compressed = find_line(text, "/dev/zram") != NULL;
    read_or_empty(AT_FDCWD, "/sys/module/zswap/parameters/enabled", text, sizeof text);
    swap->compressed |= text[0] == 'Y';

    /* 0::/system.slice/api.service */
    read_or_empty(process_dir_fd, "cgroup", text, sizeof text);
    cgroup = find_line(text, "0::");
    if (cgroup) {
        cgroup[strcspn(cgroup, "\n")] = '\0';
        mr_swap_read_cgroups(swap, MR_CGROUP_MOUNT, cgroup);
    }
}

uint64_t mr_swap_pages_read(void)
{
    char text[16384];

    read_or_empty(AT_FDCWD, "/proc/vmstat", text, sizeof text);

    const char *from_device = find_line(text, "pswpin "), *from_zswap = find_line(text, "zswpin ");

    return from_device ? strtoull(from_device, NULL, 10) + strtoull(from_zswap ?: "", NULL, 10)
                       : MR_ABSENT;
}

uint64_t mr_swap_room(const struct mr_swap *swap)
{
    return MR_MIN(swap->free, swap->cgroup_room);
}

void mr_swap_set_aside(struct mr_swap *swap, uint64_t bytes)
{
    if (swap->free != MR_ABSENT)
        swap->free -= MR_MIN(swap->free, bytes);
    if (swap->cgroup_room != MR_ABSENT)
        swap->cgroup_room -= MR_MIN(swap->cgroup_room, bytes);
}

uint64_t mr_swap_compressed_ram(void)
{
    struct mr_swap_areas areas;

    mr_swap_areas_read(&areas, "");

    /* zswap keeps its pages after it is turned off. */
    uint64_t bytes = areas.has_zswap ? areas.zswap.ram : mr_bytes_or_zero(areas.zswap.ram);

    MR_FOR_EACH(area, &areas)
        if (area->kind == MR_SWAP_ZRAM)
            bytes = mr_bytes_add(bytes, area->zram.ram);
    return bytes;
}
