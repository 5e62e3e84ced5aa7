/* /proc/PID/status and stat. They take microseconds to read, whatever the process's size. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "model/metric.h"

struct mr_status {
    char name[64]; /* raw bytes */
    pid_t tid, tgid, ppid;
    pid_t inner_pid; /* what getpid() gives in it, as in a container; 0 if the kernel omits it */
    uid_t uid;       /* effective, as we see them */
    gid_t gid;
    unsigned threads;
    bool traced;
    uint64_t pending_signals, caught_signals; /* signal N is bit N - 1 */

    /* The kernel totals, in bytes. Any but `rss` is MR_ABSENT if the kernel omits it. */
    uint64_t rss, rss_anon, rss_file, rss_shmem, swap, high_water, size, hugetlb;
    uint64_t metrics[MR_METRIC_COUNT]; /* those with a `status_key`; the others are MR_ABSENT */
};

void mr_status_clear(struct mr_status *status);

/*
 * Each reader returns -ESRCH for a task that has gone or has no address space, as when it exits. In
 * the second case the name and the ids are still filled in. See also mr_status_read().
 */
int mr_status_parse(const char *text, struct mr_status *status);
int mr_status_read_fd(int fd, struct mr_status *status); /* a failed read leaves `status` alone */

/* Reads the status without a process handle. For a thread's id, `tgid` differs from `pid`. */
int mr_status_peek(pid_t pid, struct mr_status *status);

/* Returns true if the kernel totals are exact. Before Linux 6.16 they are summed lazily. */
bool mr_kernel_totals_are_exact(void);

/*
 * A total that is summed lazily lacks a batch of pages for each thread before Linux 6.2, and for
 * each CPU after that. These return the largest such errors of one total, in bytes.
 */
uint64_t mr_kernel_thread_batches(unsigned threads);
uint64_t mr_kernel_cpu_batches(void);

/* Returns how much the error of one total can change. That is 0 if the totals are exact. */
uint64_t mr_kernel_total_lag_max(unsigned threads);

enum mr_task_flag {
    MR_TASK_FORKED_NO_EXEC = 0x40,
    MR_TASK_KERNEL = 0x200000,
};

/* The fields of /proc/PID/stat that we use. The faults are those of all threads. */
struct mr_stat {
    char state;
    pid_t ppid;
    unsigned flags;
    uint64_t minor_faults, major_faults;
    uint64_t child_minor_faults;             /* of the children that it has waited for */
    uint64_t start_ticks;                    /* since boot */
    uint64_t arguments_start, arguments_end; /* 0 if the kernel hides them from us */
    uint64_t break_start;                    /* likewise */
};

int mr_stat_parse(const char *text, struct mr_stat *stat);
