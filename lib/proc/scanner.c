#include "proc/scanner.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#ifdef MR_PROCPS_3
#include <proc/readproc.h>
#else
#include <libproc2/pids.h>
#endif

#include "base/clock.h"
#include "base/containers.h"
#include "base/io.h"
#include "base/macros.h"
#include "base/text.h"
#include "proc/status.h"

/* Past this many new ids, a full list is cheaper than trying each. */
#define NEW_IDS_MAX 2048

/* A list may come too early for the forks of the newest ids, so this many are tried after it. */
#define FORKS_UNDER_WAY 32

/* A full list is made now and then, for an id that was given out of turn, as by CRIU. */
#define RELIST_PERIOD (30 * MR_SECOND)
#define RELIST_COST_RATIO 2000

/* The kernel's ids wrap round to this one. */
#define FIRST_REUSED_ID 300

/* No host gives out this many ids between two updates, so /proc/stat need not be read. */
#define PID_MAX_SAFE (1 << 20)

/* On a machine with many processors, /proc/stat takes a millisecond to read. */
#define WRAP_CHECK_PERIOD (900 * MR_MILLISECOND)

/* Where the ids cannot be followed, full lists may take one part in this many of a core. */
#define FALLBACK_COST_RATIO 100

static int compare_pids(const void *a, const void *b)
{
    return ((const struct mr_listed *)a)->pid - ((const struct mr_listed *)b)->pid;
}

static int add_process(struct mr_list *list, pid_t pid, pid_t ppid)
{
    return MR_APPEND(list, (struct mr_listed){pid, ppid});
}

#ifdef MR_PROCPS_3

/* libprocps reads into static buffers, so two threads must not use it at once. */
static int read_processes(struct mr_list *list)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&lock);
    PROCTAB *table = openproc(PROC_FILLSTATUS);
    int result = table ? 0 : -errno;

    for (proc_t *process; result == 0 && (process = readproc(table, NULL)); freeproc(process))
        result = add_process(list, process->tid, process->ppid);
    closeproc(table);
    pthread_mutex_unlock(&lock);
    return result;
}

#else

static int read_processes(struct mr_list *list)
{
    /* Asking for the RSS makes libproc2 read `status`. Its default, `stat`, waits for an exec. */
    enum pids_item items[] = {PIDS_ID_PID, PIDS_ID_PPID, PIDS_VM_RSS};
    struct pids_info *info = NULL;
    struct pids_stack *stack;
    int result = procps_pids_new(&info, items, MR_COUNT_OF(items));

    /* PIDS_VAL changes its arguments between releases of libproc2; the union does not. */
    while (result == 0 && (stack = procps_pids_get(info, PIDS_FETCH_TASKS_ONLY)))
        result = add_process(list, stack->head[0].result.s_int, stack->head[1].result.s_int);
    procps_pids_unref(&info);
    return result;
}

#endif

int mr_list_all(struct mr_list *list)
{
    list->count = 0;
    const int result = read_processes(list);
    if (result < 0)
        return result;
    if (list->count == 0) /* not even ourselves */
        return -ENOENT;
    qsort(list->items, list->count, sizeof *list->items, compare_pids);
    return 0;
}

static int compare_parents(const void *left, const void *right)
{
    const struct mr_listed *a = left, *b = right;

    return a->ppid != b->ppid ? a->ppid - b->ppid : a->pid - b->pid;
}

int mr_list_descendants(struct mr_list *list, pid_t root)
{
    const pid_t self = getpid();
    struct mr_list all = {0};
    int result = mr_list_all(&all);

    list->count = 0;
    if (result == 0 && !MR_RESERVE(list, all.count))
        result = -ENOMEM;
    if (result == 0)
        qsort(all.items, all.count, sizeof(*all.items), compare_parents);
    for (size_t next = 0; result == 0 && next <= list->count; next++) {
        const pid_t parent = next == 0 ? root : list->items[next - 1].pid;

        /* Ids that were reused while the list was read could make the root its own descendant. */
        for (size_t i = MR_SEEK(listed, &all, listed->ppid >= parent);
             i < all.count && all.items[i].ppid == parent; i++)
            if (all.items[i].pid != self && all.items[i].pid != root)
                list->items[list->count++] = all.items[i];
    }
    free(all.items);
    return result;
}

bool mr_list_is_us_or_above(const struct mr_list *all, pid_t pid)
{
    struct mr_listed at = {.pid = getpid()};

    for (size_t depth = 0; at.pid != pid && depth < all->count; depth++) {
        const struct mr_listed *found =
            bsearch(&at, all->items, all->count, sizeof at, compare_pids);
        if (!found)
            return false;
        at.pid = found->ppid;
    }
    return at.pid == pid;
}

/* Returns the number after the last `mark`, or at the start if there is none. */
static int parse_number(const char *text, char mark)
{
    const char *found = strrchr(text, mark);
    const int number = (int)strtol(found ? found + 1 : text, NULL, 10);

    return MR_MAX(number, 0);
}

static int read_number(const char *path, char mark)
{
    char text[128];

    return mr_io_read_file(AT_FDCWD, path, text, sizeof text) > 0 ? parse_number(text, mark) : 0;
}

/* /proc/loadavg, "0.20 0.18 0.12 1/80 11206", ends with the number of threads and the newest id. */
static pid_t read_last_id(struct mr_scanner *scanner)
{
    char text[128];

    if (!scanner->is_open) {
        scanner->loadavg_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
        scanner->is_open = scanner->loadavg_fd >= 0;
    }
    const ssize_t length = pread(scanner->loadavg_fd, text, sizeof text - 1, 0);

    text[MR_MAX(length, 0)] = '\0';
    return parse_number(text, ' ');
}

/* Returns how many processes and threads the machine has started, or 0 if that is hidden. */
static uint64_t read_fork_count(void)
{
    static const char key[] = "processes ";
    FILE *file = fopen("/proc/stat", "re");
    uint64_t count = 0;
    char line[256];

    if (!file)
        return 0;
    while (count == 0 && fgets(line, sizeof line, file))
        count = mr_text_starts_with(line, key) ? strtoull(line + strlen(key), NULL, 10) : 0;
    (void)fclose(file);
    return count;
}

/*
 * The newest id does not show a wrap that ends a little above where it began, but the count of
 * forks does. A wrap takes a fork for each free id. Half of that number leaves room for new
 * threads.
 */
static uint64_t find_fork_limit(void)
{
    const int pid_max = read_number("/proc/sys/kernel/pid_max", ' ');

    if (pid_max == 0 || pid_max >= PID_MAX_SAFE)
        return 0;
    const int64_t free_ids = (int64_t)pid_max - FIRST_REUSED_ID - read_number("/proc/loadavg", '/');

    return read_fork_count() + (uint64_t)MR_MAX(free_ids / 2, 1);
}

static bool may_have_wrapped(struct mr_scanner *scanner)
{
    const int64_t now = mr_clock_now();

    if (scanner->fork_limit == 0 || now < scanner->next_wrap_check)
        return false;
    scanner->next_wrap_check = now + WRAP_CHECK_PERIOD;
    return read_fork_count() >= scanner->fork_limit;
}

int mr_scanner_list(struct mr_scanner *scanner)
{
    const int64_t cpu = mr_clock_thread_cpu();

    scanner->fork_limit = find_fork_limit();
    scanner->last_id = read_last_id(scanner);
    scanner->failure = mr_list_all(&scanner->list);
    scanner->wants_list = scanner->failure || scanner->last_id == 0;
    scanner->edition++;
    scanner->tried_twice = MR_MAX(scanner->last_id - FORKS_UNDER_WAY, 0);
    scanner->first_tried_once = scanner->list.count;
    scanner->listed = mr_clock_now();
    scanner->list_cost = mr_clock_thread_cpu() - cpu;
    return scanner->failure;
}

/* Returns false for a thread, a zombie or an unused id. getpgid() is far cheaper than /proc. */
static bool read_parent(pid_t id, pid_t *parent)
{
    struct mr_status status;

    if (getpgid(id) < 0 && errno == ESRCH)
        return false;
    /* A main thread that has exited has no memory, while the other threads go on. */
    if ((mr_status_peek(id, &status) < 0 && status.threads <= 1) || status.tgid != id)
        return false;
    *parent = status.ppid;
    return true;
}

/* Each id is tried twice, since fork takes the id first and shows the process in /proc last. */
static void try_new_ids(struct mr_scanner *scanner, pid_t last_id)
{
    struct mr_list *list = &scanner->list;
    const size_t end = list->count;
    size_t known = scanner->first_tried_once;

    for (pid_t id = scanner->tried_twice + 1, parent; id <= last_id; id++) {
        while (known < end && list->items[known].pid < id)
            known++;
        if (!read_parent(id, &parent) ||
            (known < end && list->items[known].pid == id && list->items[known].ppid == parent))
            continue;
        if (add_process(list, id, parent) < 0)
            scanner->wants_list = true;
    }
    scanner->first_tried_once = end;
    scanner->tried_twice = scanner->last_id;
    scanner->last_id = last_id;
}

static bool is_list_due(const struct mr_scanner *scanner)
{
    const int64_t age = mr_clock_now() - scanner->listed;

    if (scanner->wants_list)
        return age >= scanner->list_cost * FALLBACK_COST_RATIO;
    return scanner->edition == 0 ||
           age >= MR_MAX(RELIST_PERIOD, scanner->list_cost * RELIST_COST_RATIO);
}

void mr_scanner_update(struct mr_scanner *scanner)
{
    const pid_t last_id = read_last_id(scanner);
    const bool has_wrapped = last_id > 0 && last_id < scanner->last_id;

    scanner->wants_list |= last_id == 0 || may_have_wrapped(scanner);
    if (is_list_due(scanner) || has_wrapped || last_id - scanner->last_id > NEW_IDS_MAX)
        mr_scanner_list(scanner);
    else if (last_id > 0)
        try_new_ids(scanner, last_id);

    /* A fork that took one of the highest ids may have finished too late for that list. */
    scanner->wants_list |= has_wrapped;
}

bool mr_scanner_may_skip(const struct mr_scanner *scanner)
{
    return !scanner->wants_list && !is_list_due(scanner);
}

size_t mr_scanner_take_new(const struct mr_scanner *scanner, struct mr_scan_position *position)
{
    const size_t first = position->edition == scanner->edition ? position->count : 0;

    *position = (struct mr_scan_position){scanner->edition, scanner->list.count};
    return first;
}

void mr_scanner_free(struct mr_scanner *scanner)
{
    if (scanner->is_open)
        close(scanner->loadavg_fd);
    free(scanner->list.items);
    *scanner = (struct mr_scanner){0};
}
