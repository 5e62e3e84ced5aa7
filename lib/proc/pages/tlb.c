#include "proc/pages/tlb.h"

#include <errno.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

/* This is eight times the largest TLBs. All are the kernel's zero page, so they take no RAM. */
#define PAGES 32768

/* The kernel refuses a set that is smaller than its own, and one cpu_set_t has 1,024 CPUs. */
#define CPUS_MAX 8192

struct cpus {
    cpu_set_t sets[CPUS_MAX / CPU_SETSIZE];
};

static int add_cpus_of_thread(void *context, pid_t tid)
{
    struct cpus *all = context, allowed;

    if (sched_getaffinity(tid, sizeof allowed, allowed.sets) == 0)
        CPU_OR_S(sizeof allowed, all->sets, all->sets, allowed.sets);
    return 0;
}

static bool move_to_cpu(size_t cpu)
{
    struct cpus one = {0};

    CPU_SET_S(cpu, sizeof one, one.sets);
    return sched_setaffinity(0, sizeof one, one.sets) == 0;
}

int mr_tlb_evict(const struct mr_process *process)
{
    const size_t page_size = (size_t)sysconf(_SC_PAGESIZE), size = PAGES * page_size;
    struct cpus ours, theirs = {0};

    if (sched_getaffinity(0, sizeof ours, ours.sets) < 0)
        return -errno;

    const int result = mr_process_each_thread(process, add_cpus_of_thread, &theirs);

    if (result < 0)
        return result;

    char *pages = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (pages == MAP_FAILED)
        return -errno;
    (void)madvise(pages, size, MADV_NOHUGEPAGE);
    for (size_t cpu = 0; cpu < CPUS_MAX; cpu++)
        if (CPU_ISSET_S(cpu, sizeof theirs, theirs.sets) && move_to_cpu(cpu))
            for (size_t offset = 0; offset < size; offset += page_size)
                (void)*(volatile const char *)(pages + offset);
    munmap(pages, size);
    return sched_setaffinity(0, sizeof ours, ours.sets) < 0 ? -errno : 0;
}
