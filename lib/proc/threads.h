/* The threads of a process, followed from one sample to the next. */
#pragma once

#include <stdint.h>

#include "proc/process.h"

struct mr_task {
    pid_t tid;
    unsigned age; /* refreshes since it was first seen */
    char name[16];
    uint64_t robust_list; /* 0 if it has none, or we may not ask */
};

struct mr_tasks {
    struct mr_task *items;
    size_t count, capacity;
};

/* Zero it to start. */
struct mr_thread_list {
    struct mr_tasks tasks; /* by tid */
    struct mr_tasks earlier;
};

/* Names are read ever more rarely as a thread ages: a new one may show up to 64 calls late. */
int mr_thread_list_refresh(struct mr_thread_list *list, const struct mr_process *process);
void mr_thread_list_free(struct mr_thread_list *list);
