/* What the kernel counts as it goes: microseconds to read, whatever the process's size. */
#pragma once

#include <stdint.h>

#include "proc/process.h"

/* From `status`. Sizes are bytes; but for `rss`, MR_ABSENT where the kernel does not give them. */
struct mr_counters {
    char name[64]; /* raw bytes */
    pid_t tgid, ppid;
    unsigned threads;
    uint64_t rss, rss_anon, rss_file, rss_shmem, swap, high_water, size, hugetlb;
};

/*
 * Each of these gives -ESRCH for a task that has gone or has no address space, as when it exits.
 * In the second case the name and the ids are still filled in.
 */
int mr_counters_parse(const char *text, struct mr_counters *counters);

/* `*fd` keeps the file open between calls: start it at -1, and close it with mr_closep(). */
int mr_counters_read(const struct mr_process *process, int *fd, struct mr_counters *counters);

/* By number alone, which may be a thread's: `tgid` then differs from `pid`. */
int mr_counters_peek(pid_t pid, struct mr_counters *counters);

/* Does this kernel count to the page? Before Linux 6.16 it mostly sums its counts lazily. */
bool mr_counters_are_exact(void);

enum mr_task_flag {
    MR_TASK_FORKED_NO_EXEC = 0x40,
    MR_TASK_KERNEL = 0x200000,
};

/* From `stat`. The faults are those of all threads. */
struct mr_stat {
    char state;
    pid_t ppid;
    unsigned flags;
    uint64_t minor_faults, major_faults;
    uint64_t child_minor_faults;             /* of the children that it has waited for */
    uint64_t start_ticks;                    /* since boot */
    uint64_t arguments_start, arguments_end; /* 0 if we may not know */
};

int mr_stat_parse(const char *text, struct mr_stat *stat);
int mr_stat_read(const struct mr_process *process, struct mr_stat *stat);
