#include "proc/list.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include <libproc2/pids.h>

#include "base/array.h"
#include "base/io.h"
#include "base/macros.h"

static int compare_pids(const void *a, const void *b)
{
    return ((const struct mr_listed *)a)->pid - ((const struct mr_listed *)b)->pid;
}

int mr_list_all(struct mr_list *list)
{
    enum pids_item items[] = {PIDS_ID_PID, PIDS_ID_PPID};
    struct pids_info *info = NULL;
    list->count = 0;
    int result = procps_pids_new(&info, items, MR_COUNT_OF(items));
    if (result < 0)
        return result;

    /* PIDS_VAL changes its arguments between releases of libproc2; the union does not. */
    for (struct pids_stack *stack; (stack = procps_pids_get(info, PIDS_FETCH_TASKS_ONLY));) {
        struct mr_listed *listed = MR_PUSH(list);
        if (!listed) {
            result = -ENOMEM;
            break;
        }
        *listed = (struct mr_listed){stack->head[0].result.s_int, stack->head[1].result.s_int};
    }
    procps_pids_unref(&info);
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
