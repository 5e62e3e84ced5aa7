#include "daemon/find/process_table.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/array.h"
#include "base/text.h"
#include "daemon/config/config.h"
#include "proc/list.h"
#include "proc/process.h"

#define PROBES_MAX 2048
#define LISTING_PERIOD 15 /* scans; for a process that hidepid has kept from us, say */

static int compare_pids(const void *a, const void *b)
{
    return ((const struct daemon_process *)a)->pid - ((const struct daemon_process *)b)->pid;
}

static struct daemon_process *find_among(struct daemon_process *items, size_t count, pid_t pid)
{
    const struct daemon_process key = {.pid = pid};

    return count ? bsearch(&key, items, count, sizeof(key), compare_pids) : NULL;
}

struct daemon_process *daemon_process_table_find(const struct daemon_process_table *table,
                                                 pid_t pid)
{
    return find_among(table->items, table->count, pid);
}

/* Notes whether it has run, and that it is still there. */
static void check_cpu_time(struct daemon_process *process, uint32_t scan)
{
    struct timespec time;

    if (!process->has_clock)
        process->has_clock = clock_getcpuclockid(process->pid, &process->clock) == 0;
    const bool is_there = process->has_clock && clock_gettime(process->clock, &time) == 0;
    const int64_t cpu = is_there ? mr_clock_from_timespec(time) : -1;

    if (!is_there || cpu != process->cpu) {
        process->is_unread = true;
        process->has_status = false;
    }
    process->cpu = cpu;
    if (is_there)
        process->last_seen = scan;
}

/*
 * A newcomer goes after the `known`, which are sorted. A pid's folder gets a new inode with each
 * process, and also when the kernel has shed its caches.
 */
static int add_process(struct daemon_process_table *table, size_t known, pid_t pid, uint64_t inode)
{
    struct daemon_process *process = find_among(table->items, known, pid);

    if (!process) {
        process = MR_PUSH(table);
        if (!process)
            return -ENOMEM;
        *process = (struct daemon_process){.pid = pid, .image.start_ticks = UINT64_MAX};
    }
    if (inode != process->inode) {
        process->inode = inode;
        process->first_seen = table->scan;
        process->parent_seen = 0;
        process->cpu = -1;
    }
    check_cpu_time(process, table->scan);
    process->last_seen = table->scan;
    return 0;
}

/* libproc2 would open each folder, and does not give the inode. */
static int list(struct daemon_process_table *table)
{
    const size_t known = table->count;
    DIR *proc = opendir("/proc");
    int result = 0;

    if (!proc)
        return -errno;
    for (const struct dirent *entry; result == 0 && (entry = readdir(proc));) {
        const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

        if (pid > 0)
            result = add_process(table, known, pid, entry->d_ino);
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
static int probe(struct daemon_process_table *table, pid_t from, pid_t to)
{
    const size_t known = table->count;
    int result = 0;

    MR_FOR_EACH(process, table)
        check_cpu_time(process, table->scan);
    for (pid_t pid = from + 1; result == 0 && pid <= to; pid++) {
        struct stat folder;
        clockid_t clock;

        if (clock_getcpuclockid(pid, &clock) == 0 && stat_folder(pid, &folder) == 0)
            result = add_process(table, known, pid, folder.st_ino);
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
static int refresh(struct daemon_process_table *table)
{
    const uint64_t forks = count_forks();
    const pid_t last = mr_list_last_pid(), from = table->earlier_pid;
    const bool is_orderly = forks > 0 && from > 0 && from <= table->last_pid &&
                            table->last_pid <= last && last - from <= PROBES_MAX &&
                            forks - table->forks <= (uint64_t)(last - table->last_pid);
    const int result =
        is_orderly && table->scan % LISTING_PERIOD != 0 ? probe(table, from, last) : list(table);

    table->earlier_pid = table->last_pid;
    table->last_pid = result == 0 ? last : 0;
    table->forks = forks;
    return result;
}

int daemon_process_table_scan(struct daemon_process_table *table)
{
    size_t kept = 0;
    bool is_sorted = true;

    table->scan++;
    const int result = refresh(table);
    MR_FOR_EACH(process, table) {
        if (result == 0 && process->last_seen != table->scan) {
            free(process->matches.items);
            continue;
        }
        is_sorted &= kept == 0 || table->items[kept - 1].pid < process->pid;
        table->items[kept++] = *process;
    }
    table->count = kept;
    if (!is_sorted)
        qsort(table->items, kept, sizeof(*table->items), compare_pids);
    return result == 0 && kept == 0 ? -ENOENT : result;
}

void daemon_process_table_free(struct daemon_process_table *table)
{
    MR_FOR_EACH(process, table)
        free(process->matches.items);
    free(table->items);
    *table = (struct daemon_process_table){0};
}

/* Unlike `stat` and `cmdline`, `status` waits for none of the process's locks. */
static void read_status(const struct daemon_process_table *table, struct daemon_process *process)
{
    struct mr_status counters;
    struct stat folder;
    const int result = mr_status_peek(process->pid, &counters);

    process->has_status =
        (result == 0 || result == -ESRCH) && stat_folder(process->pid, &folder) == 0;
    /* A main thread that has exited has no memory, while the others go on. */
    process->is_live = process->has_status && (result == 0 || counters.threads > 1);
    if (process->has_status) {
        process->user = folder.st_uid;
        process->parent = counters.ppid;
        process->parent_seen = table->scan;
    }
}

struct daemon_process *daemon_process_table_parent(const struct daemon_process_table *table,
                                                   struct daemon_process *process)
{
    if (process->parent_seen && process->parent == 0)
        return NULL;

    /* A process gets another parent only when its own exits. */
    struct daemon_process *parent = daemon_process_table_find(table, process->parent);
    if (parent && parent->first_seen <= process->parent_seen &&
        (!parent->has_status || parent->is_live))
        return parent;
    read_status(table, process);
    return process->has_status ? daemon_process_table_find(table, process->parent) : NULL;
}

bool daemon_process_table_runs_as(const struct daemon_process_table *table,
                                  struct daemon_process *process, uid_t user)
{
    if (!process->has_status)
        read_status(table, process);
    return process->is_live && (user == DAEMON_ANY_USER || user == process->user);
}
