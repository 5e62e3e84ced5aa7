/*
 * A handle on one process. It never refers to a later process that gets the same pid. The handle
 * does not change once it is open, so threads may share it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "proc/status.h"

#define MR_NAME_BYTES 16 /* of a thread, with the terminator */

struct mr_process {
    pid_t pid;
    int pidfd;  /* polls readable once the last thread has exited */
    int dir_fd; /* /proc/PID */
    clockid_t cpu_clock;
};

#define MR_PROCESS_NONE ((struct mr_process){.pidfd = -1, .dir_fd = -1})

/*
 * Fails with -ESRCH if there is no such process or it is a zombie, -EINVAL for a thread's id or a
 * kernel thread, and -EACCES if /proc hides it. On failure `process` is MR_PROCESS_NONE.
 */
int mr_process_open(struct mr_process *process, pid_t pid, struct mr_error *error);

/* Makes a second handle, for an owner that may outlive the first. */
int mr_process_copy(struct mr_process *copy, const struct mr_process *process);

/* Accepts a zeroed process too. */
void mr_process_close(struct mr_process *process);

/* This is the only sure test for an exit: a file of /proc also fails during an exec. */
bool mr_process_is_gone(const struct mr_process *process);

/* Returns what waitpid gave its parent, or a negative errno. It needs Linux 6.15. */
int mr_process_exit_status(const struct mr_process *process);

/* Sleeps for that long, but returns -ESRCH as soon as the process exits. */
int mr_process_sleep(const struct mr_process *process, int64_t duration);

/*
 * Opens a file of /proc/PID, close-on-exec, through a live thread if the main one has exited.
 * Returns the descriptor, -EACCES, -ENOENT, or -ESRCH if the process has no address space.
 */
int mr_process_open_file(const struct mr_process *process, const char *name, int flags);

/* Calls `visit` for each thread until it returns nonzero. Returns that value, 0 or -errno. */
int mr_process_each_thread(const struct mr_process *process, int (*visit)(void *context, pid_t tid),
                           void *context);

/* Reads the name of one of its threads. Returns false, and leaves `name` alone, on a failure. */
bool mr_process_read_name(const struct mr_process *process, pid_t tid, char name[MR_NAME_BYTES]);

/* Returns 1 if both use one address space, as after vfork; 0 if not; or -errno. */
int mr_process_shares_space(pid_t a, pid_t b);

/* Returns the nanoseconds that all its threads have run, or -errno. It may lag by a tick. */
int64_t mr_process_cpu_time(const struct mr_process *process);

/* These return -ESRCH once the process has gone. */
int mr_status_read(const struct mr_process *process, struct mr_status *status);
int mr_stat_read(const struct mr_process *process, struct mr_stat *stat);

/* `*fd` keeps the file open between calls: start it at -1, and close it with mr_closep(). */
int mr_status_reread(const struct mr_process *process, int *fd, struct mr_status *status);

/* The process decides how long its files in /proc are, and their lines. */
#define MR_PROC_LINE_BYTES 32767    /* a longer line is cut to this */
#define MR_PROC_LINES_MAX (1 << 25) /* the smaps of a million mappings */

/* Reads a file of /proc/PID line by line, and allocates nothing. */
struct mr_proc_lines {
    int fd;
    size_t start, end; /* the part of `buffer` that has not been returned yet */
    size_t count;
    bool in_long_line; /* what comes next is the rest of a line that was cut */
    char buffer[MR_PROC_LINE_BYTES + 1];
};

/* Returns 0, or fails as mr_process_open_file() does. Close `lines` in either case. */
int mr_proc_lines_open(struct mr_proc_lines *lines, const struct mr_process *process,
                       const char *name);
void mr_proc_lines_close(struct mr_proc_lines *lines);

/*
 * Returns 1 with a line, which has no newline and lasts until the next call; 0 at the end; -ESRCH
 * if the file is empty; -E2BIG past the limit on lines; or another negative errno.
 */
int mr_proc_lines_next(struct mr_proc_lines *lines, char **line);

/* Calls `visit` for each line until it returns nonzero. Returns that value, 0 or -errno. */
int mr_process_each_line(const struct mr_process *process, const char *name,
                         int (*visit)(void *context, char *line), void *context);

/*
 * A reference to one address space. A pidfd does not show an exec, and smaps only ends early. But
 * an open `maps` belongs to one address space, and reads as empty once that has gone.
 */
struct mr_space_ref {
    int fd;
    bool forked;                           /* it had not called exec since its fork */
    uint64_t break_start, arguments_start; /* as in mr_stat */
};

#define MR_SPACE_REF_NONE ((struct mr_space_ref){.fd = -1})

/* Fails as mr_process_open_file() does. */
int mr_space_ref_open(struct mr_space_ref *ref, const struct mr_process *process);

/* Returns true if the process has not exited, called exec or been restored since the open. */
bool mr_space_ref_is_current(const struct mr_space_ref *ref, const struct mr_process *process);

void mr_space_ref_close(struct mr_space_ref *ref);

struct mr_task {
    pid_t tid;
    unsigned age; /* refreshes since it was first seen */
    char name[MR_NAME_BYTES];
    uint64_t robust_list; /* 0 if it has none, or if get_robust_list is refused */
};

struct mr_tasks {
    struct mr_task *items;
    size_t count, capacity;
};

/* The threads of a process, followed from one sample to the next. Zero it to start. */
struct mr_thread_list {
    struct mr_tasks tasks; /* by tid */
    struct mr_tasks earlier;
};

/* An older thread's name is read less often, so a change of name may show 64 calls late. */
int mr_thread_list_refresh(struct mr_thread_list *list, const struct mr_process *process);
void mr_thread_list_free(struct mr_thread_list *list);
