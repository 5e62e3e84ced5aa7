#include "proc/pages/tlb.h"

#include <errno.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

/* This is eight times the largest TLBs. All are the kernel's zero page, so they take no RAM. */
#define PAGES 32768

static int add_cpus_of_thread(void *context, pid_t tid)
{
    cpu_set_t *all = context, allowed;

    if (sched_getaffinity(tid, sizeof allowed, &allowed) == 0)
        CPU_OR(all, all, &allowed);
    return 0;
}

static bool move_to_cpu(size_t cpu)
{
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    return sched_setaffinity(0, sizeof one, &one) == 0;
}

int mr_tlb_evict(const struct mr_process *process)
{
    const size_t page_size = (size_t)sysconf(_SC_PAGESIZE), size = PAGES * page_size;
    cpu_set_t ours, theirs;

    CPU_ZERO(&theirs);
    if (sched_getaffinity(0, sizeof ours, &ours) < 0)
        return -errno;

    const int result = mr_process_each_thread(process, add_cpus_of_thread, &theirs);

    if (result < 0)
        return result;

    char *pages = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (pages == MAP_FAILED)
        return -errno;
    (void)madvise(pages, size, MADV_NOHUGEPAGE);
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &theirs) && move_to_cpu(cpu))
            for (size_t offset = 0; offset < size; offset += page_size)
                (void)*(volatile const char *)(pages + offset);
    munmap(pages, size);
    return sched_setaffinity(0, sizeof ours, &ours) < 0 ? -errno : 0;
}
