/*
 * One process, for as long as it lives: a pid that is used again never leads to the newcomer.
 * Nothing changes it once it is open, so threads may share it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

#define MR_NAME_BYTES 16 /* of a thread, with the terminator */

struct mr_process {
    pid_t pid;
    int pidfd;  /* polls readable once the last thread has exited */
    int dir_fd; /* /proc/PID */
};

#define MR_PROCESS_NONE ((struct mr_process){.pidfd = -1, .dir_fd = -1})

/*
 * -ESRCH: there is none, or it is a zombie. -EINVAL: a thread's id, or a kernel thread. -EACCES:
 * /proc hides it. On failure `process` is MR_PROCESS_NONE.
 */
int mr_process_open(struct mr_process *process, pid_t pid, struct mr_error *error);

/* A second handle, for an owner that may outlive the first. */
int mr_process_copy(struct mr_process *copy, const struct mr_process *process);

/* Accepts a zeroed process too. */
void mr_process_close(struct mr_process *process);

/* Only this declares death: a file of /proc also fails during an exec. */
bool mr_process_is_gone(const struct mr_process *process);

/* Sleeps for that long, but gives -ESRCH as soon as the process exits. */
int mr_process_sleep(const struct mr_process *process, int64_t duration);

/*
 * Opens a file of /proc/PID, close-on-exec, through a live thread if the main one has exited.
 * The descriptor, or: -EACCES not permitted, -ESRCH no address space, -ENOENT no such file.
 */
int mr_process_open_file(const struct mr_process *process, const char *name, int flags);

/* Calls `visit` for each thread until it returns nonzero. That value, 0 or -errno. */
int mr_process_each_thread(const struct mr_process *process, int (*visit)(void *context, pid_t tid),
                           void *context);

/* The name of one of its threads, or with its pid its own. False, and `name` stays, if unknown. */
bool mr_process_read_name(const struct mr_process *process, pid_t tid, char name[MR_NAME_BYTES]);

/* 1 if both use one address space, as after vfork; 0 if not; -errno if the kernel won't say. */
int mr_process_shares_space(pid_t a, pid_t b);

/* Nanoseconds that all its threads have run, as far as the kernel has booked them, or -errno. */
int64_t mr_process_cpu_time(const struct mr_process *process);
