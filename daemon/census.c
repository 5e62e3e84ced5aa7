#include "census.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/array.h"
#include "config.h"
#include "proc/counters.h"

static int compare_pids(const void *a, const void *b)
{
    return ((const struct daemon_resident *)a)->pid - ((const struct daemon_resident *)b)->pid;
}

static struct daemon_resident *find_among(struct daemon_resident *items, size_t count, pid_t pid)
{
    const struct daemon_resident key = {.pid = pid};

    return count ? bsearch(&key, items, count, sizeof(key), compare_pids) : NULL;
}

struct daemon_resident *daemon_census_find(const struct daemon_census *census, pid_t pid)
{
    return find_among(census->items, census->count, pid);
}

/* A pid's folder gets a new inode with each process, and when the kernel has shed its caches. */
static void note(struct daemon_resident *resident, uint64_t inode, uint32_t scan)
{
    const int64_t cpu = mr_process_cpu_time(&(struct mr_process){.pid = resident->pid});

    if (inode != resident->inode) {
        resident->first_seen = scan;
        resident->parent_seen = 0;
    }
    if (inode != resident->inode || cpu != resident->cpu || cpu < 0) {
        resident->is_unread = true;
        resident->has_status = false;
    }
    resident->inode = inode;
    resident->cpu = cpu;
    resident->last_seen = scan;
}

/* Newcomers go at the end. libproc2 would open each folder, and does not give the inode. */
static int list(struct daemon_census *census)
{
    const size_t known = census->count;
    DIR *proc = opendir("/proc");
    int result = 0;

    if (!proc)
        return -errno;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 0)
            continue;

        struct daemon_resident *resident = find_among(census->items, known, pid);
        if (!resident) {
            resident = MR_PUSH(census);
            if (!resident) {
                result = -ENOMEM;
                break;
            }
            *resident = (struct daemon_resident){.pid = pid, .image.start_ticks = UINT64_MAX};
        }
        note(resident, entry->d_ino, census->scan);
    }
    closedir(proc);
    return result;
}

int daemon_census_take(struct daemon_census *census)
{
    size_t kept = 0;
    bool is_sorted = true;

    census->scan++;
    const int result = list(census);
    MR_FOR_EACH(resident, census) {
        if (result == 0 && resident->last_seen != census->scan) {
            free(resident->matches.items);
            continue;
        }
        is_sorted &= kept == 0 || census->items[kept - 1].pid < resident->pid;
        census->items[kept++] = *resident;
    }
    census->count = kept;
    if (!is_sorted)
        qsort(census->items, kept, sizeof(*census->items), compare_pids);
    return result == 0 && kept == 0 ? -ENOENT : result;
}

void daemon_census_free(struct daemon_census *census)
{
    MR_FOR_EACH(resident, census)
        free(resident->matches.items);
    free(census->items);
    *census = (struct daemon_census){0};
}

/* Unlike `stat` and `cmdline`, `status` waits for none of the process's locks. */
static void read_status(const struct daemon_census *census, struct daemon_resident *resident)
{
    struct mr_counters counters;
    struct stat folder;
    char path[32];
    const int result = mr_counters_peek(resident->pid, &counters);

    (void)snprintf(path, sizeof(path), "/proc/%d", resident->pid);
    resident->has_status = (result == 0 || result == -ESRCH) && stat(path, &folder) == 0;
    /* A main thread that has exited has no memory, while the others go on. */
    resident->is_live = resident->has_status && (result == 0 || counters.threads > 1);
    if (resident->has_status) {
        resident->user = folder.st_uid;
        resident->parent = counters.ppid;
        resident->parent_seen = census->scan;
    }
}

struct daemon_resident *daemon_census_parent(const struct daemon_census *census,
                                             struct daemon_resident *resident)
{
    if (resident->parent_seen && resident->parent == 0)
        return NULL;

    /* A process gets another parent only when its own exits. */
    struct daemon_resident *parent = daemon_census_find(census, resident->parent);
    if (parent && parent->first_seen <= resident->parent_seen &&
        (!parent->has_status || parent->is_live))
        return parent;
    read_status(census, resident);
    return resident->has_status ? daemon_census_find(census, resident->parent) : NULL;
}

bool daemon_census_runs_as(const struct daemon_census *census, struct daemon_resident *resident,
                           uid_t user)
{
    if (!resident->has_status)
        read_status(census, resident);
    return resident->is_live && (user == DAEMON_ANY_USER || user == resident->user);
}
