#include "proc/threads.h"

#include <errno.h>
#include <sys/syscall.h>

#include "base/array.h"

#define NAME_PERIOD_MAX 64

static int add_task(void *context, pid_t tid)
{
    struct mr_tasks *tasks = context;
    struct mr_task *task = MR_PUSH(tasks);
    if (!task)
        return -ENOMEM;
    *task = (struct mr_task){.tid = tid};
    return 0;
}

static int compare_tids(const void *a, const void *b)
{
    return ((const struct mr_task *)a)->tid - ((const struct mr_task *)b)->tid;
}

/* A thread starts under its creator's name, and most take their own soon after. */
static bool is_name_due(const struct mr_task *task)
{
    return (task->age & (task->age - 1)) == 0 || task->age % NAME_PERIOD_MAX == 0;
}

static uint64_t read_robust_list(pid_t tid)
{
    void *head = NULL;
    size_t size = 0;
    return syscall(SYS_get_robust_list, tid, &head, &size) == 0 ? (uintptr_t)head : 0;
}

int mr_thread_list_refresh(struct mr_thread_list *list, const struct mr_process *process)
{
    struct mr_tasks spare = list->earlier;
    list->earlier = list->tasks;
    list->tasks = spare;

    struct mr_tasks *tasks = &list->tasks;
    tasks->count = 0;
    int result = mr_process_each_thread(process, add_task, tasks);
    if (result < 0 || tasks->count == 0) {
        tasks->count = 0;
        return result < 0 ? result : -ESRCH;
    }
    qsort(tasks->items, tasks->count, sizeof *tasks->items, compare_tids);

    const struct mr_tasks *earlier = &list->earlier;
    size_t at = 0;
    MR_FOR_EACH(task, tasks) {
        while (at < earlier->count && earlier->items[at].tid < task->tid)
            at++;
        if (at < earlier->count && earlier->items[at].tid == task->tid) {
            *task = earlier->items[at];
            task->age++;
        }
        if (is_name_due(task))
            mr_process_read_name(process, task->tid, task->name);
        task->robust_list = read_robust_list(task->tid);
    }
    return 0;
}

void mr_thread_list_free(struct mr_thread_list *list)
{
    free(list->tasks.items);
    free(list->earlier.items);
    *list = (struct mr_thread_list){0};
}
