/*
 * A CPU sets a page's accessed bit only when it loads the page's entry into its TLB, and clearing
 * the bits does not flush that. So a busy process's hottest pages can look unused for as long as it
 * keeps its CPU: a few MiB of small pages, or gigabytes of huge ones.
 */
#pragma once

#include "proc/process.h"

/*
 * Pushes the process's entries out of the data TLB of each CPU that it and we may run on, by
 * reading many pages of our own there. That takes about a millisecond for each CPU, and no
 * privilege. The kernel's way to flush, writing 4 to clear_refs, would also clear the soft-dirty
 * bits, on which CRIU and some garbage collectors rely.
 */
int mr_tlb_evict(const struct mr_process *process);
