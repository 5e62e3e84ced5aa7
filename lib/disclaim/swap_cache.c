#include "disclaim/swap_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "base/containers.h"
#include "proc/pages/advise.h"

/* process_vm_readv would give the target its own copy of each page that a fork shares. */
int mr_memory_open(const struct mr_process *process)
{
    return mr_process_open_file(process, "mem", O_RDONLY);
}

static void touch_pages(int memory_fd, struct mr_span span)
{
    const uint64_t page_size = (uint64_t)sysconf(_SC_PAGESIZE);
    char bytes[2];

    /* One read of two bytes reaches two pages. */
    for (; span.start < span.end; span.start += 2 * page_size) {
        const size_t count = span.end - span.start > page_size ? 2 : 1;

        if (pread(memory_fd, bytes, count, (off_t)(span.start + page_size - 1)) <= 0)
            return;
    }
}

int mr_page_out_spans(const struct mr_process *process, const struct mr_spans *spans)
{
    for (size_t next = 0; next < spans->count;) {
        const int taken = mr_advise(process->pidfd, MADV_PAGEOUT, &spans->items[next],
                                    MR_MIN(spans->count - next, MR_ADVISE_SPANS_MAX));

        if (taken == -ESRCH)
            return taken;
        next += (size_t)MR_MAX(taken, 1);
    }
    return 0;
}

int mr_swap_cache_drop(const struct mr_process *process, const struct mr_pagemap *pagemap,
                       int memory_fd, const struct mr_spans *spans)
{
    MR_FOR_EACH(span, spans)
        touch_pages(memory_fd, *span);

    return mr_pagemap_check_space(pagemap) ?: mr_page_out_spans(process, spans);
}
