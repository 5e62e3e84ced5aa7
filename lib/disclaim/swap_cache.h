/*
 * A page that is paged out to a disk stays in the swap cache, still charged to its cgroup, until
 * the kernel is short of memory. No call drops it from there. But a read maps it again, clean, and
 * a second page-out then frees it without another write. That does not work for a page of tmpfs,
 * which a read makes dirty again.
 */
#pragma once

#include "proc/pages/pagemap.h"

/* Opens /proc/PID/mem. Returns it, or -EACCES without the right to ptrace. */
int mr_memory_open(const struct mr_process *process);

/* Gives MADV_PAGEOUT on each span, and passes over those that are refused. -ESRCH after an exit. */
int mr_page_out_spans(const struct mr_process *process, const struct mr_spans *spans);

/*
 * Frees the pages of `spans`, which must have been found swapped just now. They are all
 * mapped for a moment, so give a batch of a few MiB. A page that is still being written stays
 * mapped. Returns -ESRCH after an exit or an exec.
 */
int mr_swap_cache_drop(const struct mr_process *process, const struct mr_pagemap *pagemap,
                       int memory_fd, const struct mr_spans *spans);
