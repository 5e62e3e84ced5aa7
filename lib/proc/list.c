#include "proc/list.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>

#ifdef MR_PROCPS_3
#include <proc/readproc.h>
#else
#include <libproc2/pids.h>
#endif

#include "base/array.h"
#include "base/io.h"
#include "base/macros.h"

static int compare_pids(const void *a, const void *b)
{
    return ((const struct mr_listed *)a)->pid - ((const struct mr_listed *)b)->pid;
}

static int add_process(struct mr_list *list, pid_t pid, pid_t ppid)
{
    struct mr_listed *listed = MR_PUSH(list);

    if (!listed)
        return -ENOMEM;
    *listed = (struct mr_listed){pid, ppid};
    return 0;
}

#ifdef MR_PROCPS_3

/* libprocps reads into static buffers, so two threads must not use it at once. */
static int read_processes(struct mr_list *list)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&lock);
    PROCTAB *table = openproc(PROC_FILLSTAT);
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
    enum pids_item items[] = {PIDS_ID_PID, PIDS_ID_PPID};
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

bool mr_list_is_us_or_above(const struct mr_list *list, pid_t pid)
{
    struct mr_listed at = {.pid = getpid()};
    for (size_t depth = 0; at.pid != pid && depth < list->count; depth++) {
        const struct mr_listed *found =
            bsearch(&at, list->items, list->count, sizeof at, compare_pids);
        if (!found)
            return false;
        at.pid = found->ppid;
    }
    return at.pid == pid;
}

/* "0.20 0.18 0.12 1/80 11206" */
pid_t mr_list_last_pid(void)
{
    char text[128];
    ssize_t length = mr_io_read_file(AT_FDCWD, "/proc/loadavg", text, sizeof text);
    if (length < 0)
        return (pid_t)length;
    const char *last = strrchr(text, ' ');
    pid_t pid = last ? (pid_t)strtol(last, NULL, 10) : 0;
    return pid > 0 ? pid : -ENODATA;
}

bool mr_list_has(pid_t id)
{
    return getpgid(id) >= 0 || errno != ESRCH;
}
