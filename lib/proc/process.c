#include "proc/process.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/io.h"
#include "base/macros.h"

#define NAME_PERIOD_MAX 64

static int fail_without_pidfd(pid_t pid, int code, struct mr_error *error)
{
    /* For a thread's id, pidfd_open gives EINVAL or ENOENT, depending on the kernel. */
    struct mr_status status;
    if (code != -ESRCH && mr_status_peek(pid, &status) == 0 && status.tgid != pid)
        return mr_error_set(error, -EINVAL, "%d is a thread of process %d: use that pid", pid,
                            status.tgid);
    if (code == -ESRCH || code == -EINVAL || code == -ENOENT)
        return mr_error_set(error, -ESRCH, "no such process: %d", pid);
    if (code == -ENOSYS || code == -EPERM)
        return mr_error_set_errno(error, code,
                                  "cannot follow process %d without pidfd_open, which needs Linux "
                                  "5.3 and a seccomp filter that allows it",
                                  pid);
    return mr_error_set_errno(error, code, "cannot open process %d", pid);
}

/* A /proc that was mounted for another pid namespace uses our ids for other processes. */
static bool is_proc_foreign(void)
{
    char self[16] = {0};
    return readlink("/proc/self", self, sizeof self - 1) < 0 || strtol(self, NULL, 10) != getpid();
}

static int open_handles(struct mr_process *process, pid_t pid, struct mr_error *error)
{
    if (is_proc_foreign())
        return mr_error_set(
            error, -ENOENT,
            "/proc is not that of this pid namespace: mount it with 'mount -t proc proc /proc'");
    process->pid = pid;
    process->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (process->pidfd < 0)
        return fail_without_pidfd(pid, -errno, error);

    /* This fails only for a process that has been reaped, which the test below finds. */
    (void)clock_getcpuclockid(pid, &process->cpu_clock);

    char path[32];
    snprintf(path, sizeof path, "/proc/%d", pid);
    process->dir_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct mr_stat stat = {0};
    int result = process->dir_fd < 0 ? -errno : mr_stat_read(process, &stat);

    /* If the process lives now, its pid was not reused while we opened the directory. */
    if (mr_process_is_gone(process))
        return mr_error_set(error, -ESRCH, "process %d has exited%s", pid,
                            stat.state == 'Z' ? ": it is a zombie, which has no memory" : "");
    if (result == -ENOENT || result == -EACCES || result == -EPERM)
        return mr_error_set(error, -EACCES,
                            "not permitted to see process %d: /proc hides it (hidepid). "
                            "Run as its user or as root",
                            pid);
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot read %s", path);
    if (stat.flags & MR_TASK_KERNEL)
        return mr_error_set(error, -EINVAL, "%d is a kernel thread, which has no memory of its own",
                            pid);
    return 0;
}

int mr_process_open(struct mr_process *process, pid_t pid, struct mr_error *error)
{
    *process = MR_PROCESS_NONE;
    int result = open_handles(process, pid, error);
    if (result < 0)
        mr_process_close(process);
    return result;
}

int mr_process_copy(struct mr_process *copy, const struct mr_process *process)
{
    *copy = MR_PROCESS_NONE;
    copy->pid = process->pid;
    copy->cpu_clock = process->cpu_clock;
    copy->pidfd = fcntl(process->pidfd, F_DUPFD_CLOEXEC, 0);
    if (copy->pidfd >= 0)
        copy->dir_fd = fcntl(process->dir_fd, F_DUPFD_CLOEXEC, 0);
    if (copy->dir_fd >= 0)
        return 0;
    int result = -errno;
    mr_process_close(copy);
    return result;
}

void mr_process_close(struct mr_process *process)
{
    if (process->pid != 0) {
        mr_closep(&process->pidfd);
        mr_closep(&process->dir_fd);
    }
    *process = MR_PROCESS_NONE;
}

bool mr_process_is_gone(const struct mr_process *process)
{
    struct pollfd exited = {.fd = process->pidfd, .events = POLLIN};
    return poll(&exited, 1, 0) > 0;
}

/* The first version of struct pidfd_info, which older headers lack. */
struct exit_info {
    uint64_t mask, cgroup_id;
    uint32_t ids[11];
    int32_t status;
};

#define GET_INFO _IOWR(0xFF, 11, struct exit_info)
#define INFO_HAS_EXIT (1U << 3)

int mr_process_exit_status(const struct mr_process *process)
{
    struct exit_info info = {.mask = INFO_HAS_EXIT};

    if (syscall(SYS_ioctl, process->pidfd, GET_INFO, &info) < 0)
        return -errno;
    return info.mask & INFO_HAS_EXIT ? info.status : -ENODATA;
}

int mr_process_sleep(const struct mr_process *process, int64_t duration)
{
    const int64_t start = mr_clock_now();

    for (int64_t left = duration; left > 0; left = duration - (mr_clock_now() - start)) {
        const struct timespec timeout = mr_clock_to_timespec(left);
        struct pollfd exit = {.fd = process->pidfd, .events = POLLIN};

        if (ppoll(&exit, 1, &timeout, NULL) < 0 && errno != EINTR)
            return -errno;
        if (exit.revents)
            return -ESRCH;
    }
    return 0;
}

int mr_process_each_thread(const struct mr_process *process, int (*visit)(void *context, pid_t tid),
                           void *context)
{
    MR_CLEANUP(mr_closep)
    int fd = openat(process->dir_fd, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 ? -errno : mr_io_each_number(fd, visit, context);
}

static int open_thread_file(const struct mr_process *process, pid_t tid, const char *name,
                            int flags)
{
    /* Some files, such as map_files, are not under task/. */
    char path[96];
    if (tid != process->pid) {
        snprintf(path, sizeof path, "task/%d/%s", tid, name);
        name = path;
    }
    int fd = openat(process->dir_fd, name, flags | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

/* Returns `tid` if the thread has an address space, 0 if not, or -errno. statm is public. */
static int tid_if_live(void *process, pid_t tid)
{
    MR_CLEANUP(mr_closep) int fd = open_thread_file(process, tid, "statm", O_RDONLY);
    if (fd < 0)
        return fd == -ENOENT || fd == -ESRCH ? 0 : fd;
    char size;
    return read(fd, &size, 1) == 1 && size != '0' ? tid : 0;
}

static pid_t find_live_thread(const struct mr_process *process)
{
    pid_t tid = tid_if_live((void *)process, process->pid);
    if (tid == 0)
        tid = mr_process_each_thread(process, tid_if_live, (void *)process);
    /* Under hidepid, the files of a process that turns undumpable vanish while it lives. */
    if (tid == -ENOENT || tid == -EPERM)
        return mr_process_is_gone(process) ? -ESRCH : -EACCES;
    return tid == 0 ? -ESRCH : tid;
}

int mr_process_open_file(const struct mr_process *process, const char *name, int flags)
{
    pid_t tid = find_live_thread(process);
    if (tid < 0)
        return tid;
    int fd = open_thread_file(process, tid, name, flags);
    if (fd >= 0)
        return fd;
    /* The files of a task that has just exited belong to root, which looks like a refusal. */
    if (tid_if_live((void *)process, tid) == 0)
        return -ESRCH;
    return fd == -EPERM ? -EACCES : fd;
}

bool mr_process_read_name(const struct mr_process *process, pid_t tid, char name[MR_NAME_BYTES])
{
    char path[32], line[MR_NAME_BYTES + 1];

    snprintf(path, sizeof path, "task/%d/comm", tid);
    const ssize_t length = mr_io_read_file(process->dir_fd, path, line, sizeof line);
    if (length <= 0)
        return false;
    line[length - 1] = '\0';
    memcpy(name, line, (size_t)length);
    return true;
}

int mr_process_shares_space(pid_t a, pid_t b)
{
    long order = syscall(SYS_kcmp, a, b, KCMP_VM, 0, 0);
    return order < 0 ? -errno : order == 0;
}

int64_t mr_process_cpu_time(const struct mr_process *process)
{
    struct timespec time;

    if (process->pidfd < 0)
        return -EBADF;
    return clock_gettime(process->cpu_clock, &time) < 0 ? -errno : mr_clock_from_timespec(time);
}

int mr_status_reread(const struct mr_process *process, int *fd, struct mr_status *status)
{
    mr_status_clear(status);
    if (*fd < 0)
        *fd = openat(process->dir_fd, "status", O_RDONLY | O_CLOEXEC);
    int result = *fd < 0 ? -ESRCH : mr_status_read_fd(*fd, status);

    /* The thread that we read through has exited. Another may live. */
    if (result == -ESRCH) {
        mr_closep(fd);
        result = mr_process_open_file(process, "status", O_RDONLY);
        if (result >= 0) {
            *fd = result;
            result = mr_status_read_fd(*fd, status);
        }
    }
    /* A process goes by the name of its main thread, even after that has exited. */
    if (status->tid != status->tgid)
        mr_process_read_name(process, process->pid, status->name);
    return result;
}

int mr_status_read(const struct mr_process *process, struct mr_status *status)
{
    MR_CLEANUP(mr_closep) int fd = -1;

    return mr_status_reread(process, &fd, status);
}

int mr_stat_read(const struct mr_process *process, struct mr_stat *stat)
{
    char text[2048];
    ssize_t length = mr_io_read_file(process->dir_fd, "stat", text, sizeof text);
    if (length < 0)
        return mr_process_is_gone(process) ? -ESRCH : (int)length;
    return mr_stat_parse(text, stat);
}

int mr_proc_lines_open(struct mr_proc_lines *lines, const struct mr_process *process,
                       const char *name)
{
    /* The buffer is not cleared, so that only the pages that a read needs are touched. */
    memset(lines, 0, offsetof(struct mr_proc_lines, buffer));
    lines->fd = mr_process_open_file(process, name, O_RDONLY);
    return MR_MIN(lines->fd, 0);
}

void mr_proc_lines_close(struct mr_proc_lines *lines)
{
    mr_closep(&lines->fd);
}

int mr_proc_lines_next(struct mr_proc_lines *lines, char **line)
{
    while (lines->count < MR_PROC_LINES_MAX) {
        char *text = lines->buffer + lines->start;
        const size_t kept = lines->end - lines->start;
        char *newline = memchr(text, '\n', kept);

        if (newline || kept == MR_PROC_LINE_BYTES) {
            const bool is_rest = lines->in_long_line;

            *(newline ?: text + kept) = '\0';
            lines->start += newline ? (size_t)(newline - text) + 1 : kept;
            lines->in_long_line = !newline;
            lines->count++;
            *line = text;
            if (!is_rest)
                return 1;
            continue;
        }
        memmove(lines->buffer, text, kept);
        const ssize_t got = read(lines->fd, lines->buffer + kept, MR_PROC_LINE_BYTES - kept);
        if (got < 0)
            return -errno;
        lines->start = 0;
        lines->end = kept + (size_t)got;
        if (got == 0)
            return lines->count > 0 ? 0 : -ESRCH;
    }
    return -E2BIG;
}

int mr_process_each_line(const struct mr_process *process, const char *name,
                         int (*visit)(void *context, char *line), void *context)
{
    MR_CLEANUP(mr_proc_lines_close) struct mr_proc_lines lines;
    int result = mr_proc_lines_open(&lines, process, name);

    for (char *line = NULL; result == 0 && (result = mr_proc_lines_next(&lines, &line)) > 0;)
        result = visit(context, line);
    return result;
}

static bool is_forked(const struct mr_process *process, struct mr_stat *stat)
{
    return mr_stat_read(process, stat) == 0 && (stat->flags & MR_TASK_FORKED_NO_EXEC);
}

int mr_space_ref_open(struct mr_space_ref *ref, const struct mr_process *process)
{
    struct mr_stat stat = {0};

    ref->forked = is_forked(process, &stat);
    ref->break_start = stat.break_start;
    ref->arguments_start = stat.arguments_start;
    const int fd = mr_process_open_file(process, "maps", O_RDONLY);

    ref->fd = MR_MAX(fd, -1);
    return MR_MIN(fd, 0);
}

bool mr_space_ref_is_current(const struct mr_space_ref *ref, const struct mr_process *process)
{
    struct mr_stat stat;
    char byte;
    if (ref->fd < 0 || pread(ref->fd, &byte, 1, 0) != 1)
        return false;
    /* The space that a vfork child leaves by its exec lives on, as its parent's. */
    if (!ref->forked || !is_forked(process, &stat))
        return !ref->forked;
    /*
     * A fork of criu replaces all its mappings with no exec, and then sets these addresses. They
     * read as 0 once the main thread has exited.
     */
    return stat.break_start == 0 ||
           (stat.break_start == ref->break_start && stat.arguments_start == ref->arguments_start);
}

void mr_space_ref_close(struct mr_space_ref *ref)
{
    mr_closep(&ref->fd);
}

static int add_task(void *context, pid_t tid)
{
    struct mr_tasks *tasks = context;

    return MR_APPEND(tasks, (struct mr_task){.tid = tid});
}

static int compare_tids(const void *a, const void *b)
{
    return ((const struct mr_task *)a)->tid - ((const struct mr_task *)b)->tid;
}

/* A thread starts under its creator's name, and most rename themselves soon after. */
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
