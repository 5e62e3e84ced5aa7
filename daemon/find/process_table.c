#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#include "base/containers.h"
#include "daemon/config/config.h"
#include "daemon/find/scan.h"
#include "proc/status.h"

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

static int stat_folder(pid_t pid, struct stat *folder)
{
    char path[32];

    (void)snprintf(path, sizeof(path), "/proc/%d", pid);
    return stat(path, folder);
}

/* Records whether the process has run or its pid was reused. Returns false if it has exited. */
static bool refresh_process(struct daemon_process *process, uint32_t scan)
{
    struct timespec time;
    struct stat folder;

    if (clock_gettime(process->clock, &time) < 0)
        return false;
    if (mr_clock_from_timespec(time) == process->cpu)
        return true;
    if (stat_folder(process->pid, &folder) < 0)
        return false;
    process->cpu = mr_clock_from_timespec(time);
    process->is_unread = true;
    process->has_status = false;

    /* A pid's folder gets a new inode with each process, and when the kernel drops its caches. */
    if (folder.st_ino != process->inode) {
        process->inode = folder.st_ino;
        process->first_seen = scan;
        process->parent_seen = 0;
    }
    return true;
}

int daemon_process_table_add_new(struct daemon_process_table *table,
                                 const struct mr_scanner *scanner)
{
    const struct mr_list *list = &scanner->list;
    const size_t known = table->count;

    for (size_t i = mr_scanner_take_new(scanner, &table->position); i < list->count; i++) {
        struct daemon_process process = {
            .pid = list->items[i].pid, .cpu = -1, .image.start_ticks = UINT64_MAX};

        if (find_among(table->items, known, process.pid) ||
            clock_getcpuclockid(process.pid, &process.clock) != 0)
            continue;
        if (!MR_RESERVE(table, table->count + 1))
            return -ENOMEM;
        table->items[table->count++] = process;
    }
    return scanner->failure;
}

void daemon_process_table_refresh(struct daemon_process_table *table)
{
    size_t kept = 0;
    bool is_sorted = true;

    for (size_t i = 1; i < table->count; i++)
        is_sorted &= table->items[i - 1].pid <= table->items[i].pid;
    if (!is_sorted)
        qsort(table->items, table->count, sizeof(*table->items), compare_pids);
    table->scan++;
    MR_FOR_EACH(process, table) {
        /* The scanner lists a new process twice if it gets another parent. */
        const bool is_repeat = kept > 0 && table->items[kept - 1].pid == process->pid;

        if (!is_repeat && refresh_process(process, table->scan))
            table->items[kept++] = *process;
        else
            free(process->matches.items);
    }
    table->count = kept;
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
    struct mr_status status;
    struct stat folder;
    const int result = mr_status_peek(process->pid, &status);

    process->has_status =
        (result == 0 || result == -ESRCH) && stat_folder(process->pid, &folder) == 0;
    /* A main thread that has exited has no memory, while the others go on. */
    process->is_live = process->has_status && (result == 0 || status.threads > 1);
    if (process->has_status) {
        process->user = folder.st_uid;
        process->parent = status.ppid;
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
