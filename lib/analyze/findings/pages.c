/* The rules for what the kernel holds for a program: huge, lazily freed, stack and copied pages. */
#include <inttypes.h>

#include "analyze/findings/rules.h"

#define DEEP_STACK (256 * MR_KIB) /* on average */

bool mr_rule_huge_page_bloat(const struct mr_observation *seen, struct mr_finding *finding)
{
    const struct mr_counter *zeros = mr_counter_find(&seen->counters, MR_ZEROS_COUNTER);

    /* With this option, a JVM writes zeros to all of its heap. */
    if (!zeros || seen->traits.touches_whole_heap)
        return false;

    const uint64_t bytes = mr_seen_once(seen, zeros->category, zeros->bytes);
    const bool is_heap = zeros->category == MR_HEAP;
    const bool is_malloc =
        zeros->category == MR_MALLOC_ARENAS || zeros->category == MR_MALLOC_LARGE;

    if (!mr_seen_is_notable(seen, bytes))
        return false;
    finding->bytes = finding->saves = bytes;
    MR_SAY(finding->message,
           "Of %s in transparent huge pages, %s was never written, or holds only zeros. One write "
           "makes a whole huge page resident.",
           MR_SIZE(mr_seen_once(seen, zeros->category, seen->metrics[MR_HUGE_PAGES])),
           MR_SIZE(bytes));
    MR_SAY(finding->advice, "Without huge pages, only what is written is resident, and the TLB "
                            "misses more often.");
    if (is_heap && seen->traits.heap_in_huge_pages) {
        mr_offer(finding, bytes, "_JAVA_OPTIONS", "-XX:-UseTransparentHugePages");
    } else if (is_heap && seen->target->runtime == MR_RUNTIME_GO) {
        mr_offer(finding, bytes, "GODEBUG", "disablethp=1");
    } else if (is_malloc && seen->traits.malloc_in_huge_pages) {
        mr_offer(finding, bytes, "GLIBC_TUNABLES", "glibc.malloc.hugetlb=0");
    } else if (is_malloc && mr_seen_uses(seen, "jemalloc")) {
        mr_offer(finding, bytes, "MALLOC_CONF", "thp:never");
    } else {
        MR_SAY(finding->advice, "Remove the program's MADV_HUGEPAGE, or make this call in it or in "
                                "what starts it.");
        MR_SAY(finding->remedy, "prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);");
    }
    return true;
}

bool mr_rule_lazy_free(const struct mr_observation *seen, struct mr_finding *finding)
{
    const uint64_t bytes = seen->metrics[MR_LAZY_FREE];

    if (!mr_seen_is_notable(seen, bytes))
        return false;
    finding->bytes = finding->saves = bytes;
    MR_SAY(
        finding->message,
        "%s was given up with MADV_FREE. It stays in RSS until the kernel needs memory, and then "
        "goes at no cost.",
        MR_SIZE(bytes));
    MR_SAY(finding->advice,
           "If RSS itself matters, return pages at once. Using one again then costs a page fault.");
    if (seen->target->runtime == MR_RUNTIME_GO)
        mr_offer(finding, bytes, "GODEBUG", "madvdontneed=1");
    else if (mr_seen_uses(seen, "jemalloc"))
        mr_offer(finding, bytes, "MALLOC_CONF", "muzzy_decay_ms:0");
    else if (mr_seen_uses(seen, "mimalloc"))
        mr_offer(finding, bytes, "MIMALLOC_PURGE_DECOMMITS", "1");
    else
        MR_SAY(finding->remedy, "madvise(address, length, MADV_DONTNEED);");
    return true;
}

static void advise_on_goroutines(struct mr_finding *finding)
{
    MR_SAY(finding->message, "The stacks of goroutines have %s resident.", MR_SIZE(finding->bytes));
    MR_SAY(finding->advice, "Start fewer at a time. This line in the program counts them by where "
                            "they wait.");
    MR_SAY(finding->remedy, "pprof.Lookup(\"goroutine\").WriteTo(os.Stderr, 1)");
}

/* A smaller limit on the stack's size saves only address space, so it is no remedy. */
bool mr_rule_thread_stacks(const struct mr_observation *seen, struct mr_finding *finding)
{
    const uint64_t threads = seen->traits.threads;

    finding->bytes = mr_seen_resident(seen, MR_THREAD_STACKS);
    if (!mr_seen_is_notable(seen, finding->bytes))
        return false;
    if (seen->target->runtime == MR_RUNTIME_GO) {
        advise_on_goroutines(finding);
        return true;
    }
    if (threads > 0)
        MR_SAY(finding->message, "%" PRIu64 " %s %s of stack resident, or %s each.", threads,
               threads == 1 ? "thread has" : "threads have", MR_SIZE(finding->bytes),
               MR_SIZE(finding->bytes / threads));
    else
        MR_SAY(finding->message, "Stacks have %s resident.", MR_SIZE(finding->bytes));
    if (threads > 0 && finding->bytes / threads >= DEEP_STACK)
        MR_SAY(finding->advice, "A stack stays as deep as it ever was. Recurse less, take large "
                                "buffers off the stack, or let such threads end. This names them.");
    else
        MR_SAY(finding->advice,
               "Make the pools of threads smaller. This names each stack's thread.");
    MR_SAY(finding->remedy, "memrecorder snapshot --pid %s --ranges | grep thread_stacks",
           mr_seen_pid(seen).text);
    return true;
}

bool mr_rule_unshared_after_fork(const struct mr_observation *seen, struct mr_finding *finding)
{
    finding->bytes = mr_seen_counter(seen, MR_UNSHARED_COUNTER);
    if (!mr_seen_is_notable(seen, finding->bytes))
        return false;
    MR_SAY(finding->message,
           "Forked processes have %s of their own where they once shared their parent's pages. One "
           "write copies a whole page.",
           MR_SIZE(finding->bytes));
    if (seen->target->runtime == MR_RUNTIME_CPYTHON) {
        MR_SAY(finding->advice, "Python's collector and reference counts write to objects. Before "
                                "the fork, this call keeps the collector away from them.");
        MR_SAY(finding->remedy, "gc.freeze()");
    } else if (seen->target->runtime == MR_RUNTIME_RUBY) {
        MR_SAY(finding->advice,
               "Before the fork, this call of Ruby 3.3 and later compacts the heap "
               "and ages its objects, so that less is written later.");
        MR_SAY(finding->remedy, "Process.warmup");
    } else {
        MR_SAY(finding->advice, "Keep what is written apart from what is only read. Data that all "
                                "may write to can be mapped as shared before the fork.");
        MR_SAY(finding->remedy,
               "mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);");
    }
    return true;
}

bool mr_rule_unmapped_shmem(const struct mr_observation *seen, struct mr_finding *finding)
{
    /* ZGC's heap is a memfd, and what it has not touched of that is idle heap. */
    const uint64_t of_heap = mr_bytes_less(mr_bytes_or_zero(mr_seen_counter(seen, "heap_real")),
                                           mr_bytes_or_zero(seen->categories[MR_HEAP].pss));
    const uint64_t open = mr_bytes_or_zero(seen->metrics[MR_UNMAPPED_SHMEM]);
    const uint64_t charged = mr_bytes_or_zero(mr_seen_part(seen, MR_PART_UNMAPPED_SHMEM));

    /* A cgroup is also charged for the files that nobody has open. */
    finding->bytes = mr_bytes_less(charged / 2 > open ? charged : open, of_heap);
    if (!mr_seen_is_notable(seen, finding->bytes))
        return false;
    finding->saves = finding->bytes;
    if (charged / 2 > open) {
        MR_SAY(finding->message,
               "Files in tmpfs, such as /dev/shm or an emptyDir in memory, hold %s that RSS leaves "
               "out. They count toward the cgroup's limit until they are deleted.",
               MR_SIZE(finding->bytes));
        mr_advise_on_tmpfs(finding);
        return true;
    }
    MR_SAY(
        finding->message,
        "Open tmpfs and memfd files hold %s that RSS leaves out. That is RAM or swap, and counts "
        "toward a cgroup's limit.",
        MR_SIZE(finding->bytes));
    MR_SAY(finding->advice, "Close and delete them sooner, or keep them on a disk. This lists the "
                            "open files, the largest first.");
    MR_SAY(finding->remedy,
           "find /proc/%s/fd -type l -exec stat -Lc '%%s ' {} \\; -printf '%%l\\n' | paste - - | "
           "sort -rn",
           mr_seen_pid(seen).text);
    return true;
}
