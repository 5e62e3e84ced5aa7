#include "census.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/array.h"
#include "base/text.h"
#include "config.h"
#include "proc/counters.h"
#include "proc/list.h"

#define PROBES_MAX 2048
#define LISTING_PERIOD 15 /* scans; for a process that hidepid has kept from us, say */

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

/* Notes whether it has run, and that it is still there. */
static void clock_in(struct daemon_resident *resident, uint32_t scan)
{
    struct timespec time;

    if (!resident->has_clock)
        resident->has_clock = clock_getcpuclockid(resident->pid, &resident->clock) == 0;
    const bool is_there = resident->has_clock && clock_gettime(resident->clock, &time) == 0;
    const int64_t cpu = is_there ? time.tv_sec * MR_SECOND + time.tv_nsec : -1;

    if (!is_there || cpu != resident->cpu) {
        resident->is_unread = true;
        resident->has_status = false;
    }
    resident->cpu = cpu;
    if (is_there)
        resident->last_seen = scan;
}

/*
 * A newcomer goes after the `known`, which are sorted. A pid's folder gets a new inode with each
 * process, and also when the kernel has shed its caches.
 */
static int enrol(struct daemon_census *census, size_t known, pid_t pid, uint64_t inode)
{
    struct daemon_resident *resident = find_among(census->items, known, pid);

    if (!resident) {
        resident = MR_PUSH(census);
        if (!resident)
            return -ENOMEM;
        *resident = (struct daemon_resident){.pid = pid, .image.start_ticks = UINT64_MAX};
    }
    if (inode != resident->inode) {
        resident->inode = inode;
        resident->first_seen = census->scan;
        resident->parent_seen = 0;
        resident->cpu = -1;
    }
    clock_in(resident, census->scan);
    resident->last_seen = census->scan;
    return 0;
}

/* libproc2 would open each folder, and does not give the inode. */
static int list(struct daemon_census *census)
{
    const size_t known = census->count;
    DIR *proc = opendir("/proc");
    int result = 0;

    if (!proc)
        return -errno;
    for (const struct dirent *entry; result == 0 && (entry = readdir(proc));) {
        const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

        if (pid > 0)
            result = enrol(census, known, pid, entry->d_ino);
    }
    closedir(proc);
    return result;
}

static int stat_folder(pid_t pid, struct stat *folder)
{
    char path[32];

    (void)snprintf(path, sizeof(path), "/proc/%d", pid);
    return stat(path, folder);
}

/* Tries the ids from after `from` up to `to`. A thread's has no process clock. */
static int probe(struct daemon_census *census, pid_t from, pid_t to)
{
    const size_t known = census->count;
    int result = 0;

    MR_FOR_EACH(resident, census)
        clock_in(resident, census->scan);
    for (pid_t pid = from + 1; result == 0 && pid <= to; pid++) {
        struct stat folder;
        clockid_t clock;

        if (clock_getcpuclockid(pid, &clock) == 0 && stat_folder(pid, &folder) == 0)
            result = enrol(census, known, pid, folder.st_ino);
    }
    return result;
}

/* "processes 86031" counts the forks since boot, of threads too. 0 if it is not known. */
static uint64_t count_forks(void)
{
    static const char key[] = "processes ";
    FILE *file = fopen("/proc/stat", "re");
    uint64_t forks = 0;
    char line[256];

    if (!file)
        return 0;
    while (!forks && fgets(line, sizeof(line), file)) {
        if (mr_text_starts_with(line, key))
            forks = strtoull(line + strlen(key), NULL, 10);
    }
    (void)fclose(file);
    return forks;
}

/*
 * To list /proc is most of a scan's cost. Ids are given out in order, so it is enough to try those
 * since the last but one scan, as a fork may have been half done at the last. More forks than ids
 * mean that they have wrapped or were chosen, or that we are in a pid namespace.
 */
static int look_around(struct daemon_census *census)
{
    const uint64_t forks = count_forks();
    const pid_t last = mr_list_last_pid(), from = census->earlier_pid;
    const bool is_orderly = forks > 0 && from > 0 && from <= census->last_pid &&
                            census->last_pid <= last && last - from <= PROBES_MAX &&
                            forks - census->forks <= (uint64_t)(last - census->last_pid);
    const int result =
        is_orderly && census->scan % LISTING_PERIOD != 0 ? probe(census, from, last) : list(census);

    census->earlier_pid = census->last_pid;
    census->last_pid = result == 0 ? last : 0;
    census->forks = forks;
    return result;
}

int daemon_census_take(struct daemon_census *census)
{
    size_t kept = 0;
    bool is_sorted = true;

    census->scan++;
    const int result = look_around(census);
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
    const int result = mr_counters_peek(resident->pid, &counters);

    resident->has_status =
        (result == 0 || result == -ESRCH) && stat_folder(resident->pid, &folder) == 0;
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
