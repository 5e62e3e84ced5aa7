/*
 * partly_hot merged|merged-huge|huge|growing SIZE
 *
 * Keeps reading a known part of its memory, and prints the ranges "hot" and "cold", then "ready".
 *
 * - merged: one mapping holds a block of malloc's, a quarter of it hot, and below that a plain
 *   mapping of the same size, three quarters hot.
 * - merged-huge: the same with huge pages. It reads its hot parts once, on SIGUSR1, and prints
 *   "read".
 * - huge: transparent huge pages, half of them hot. It never sleeps, and keeps to one CPU, so their
 *   entries stay in the TLB.
 * - growing: a mapping whose first half is cold. SIGUSR1 makes it touch the second half, which was
 *   not resident, and print "grown".
 */
#include "subject.h"

#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>

#define HUGE_SIZE ((size_t)2 << 20)

static void announce(const char *start, size_t hot, size_t size)
{
    const unsigned long at = (unsigned long)start;

    printf("hot %lx-%lx\ncold %lx-%lx\n", at, at + hot, at + hot, at + size);
}

static void wait_for_signal(void)
{
    sigset_t go;

    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go, NULL);
    puts("ready");
    while (sigwaitinfo(&go, NULL) < 0)
        continue;
}

static void run_merged(size_t size, bool huge)
{
    char *block = malloc(size);

    if (!block)
        err(1, "malloc");

    char *plain = block - (uintptr_t)block % page_size() - size;

    if (mmap(plain, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
             -1, 0) != plain)
        err(1, "mmap below the block");
    if (huge)
        (void)madvise(plain, 2 * size + page_size(), MADV_HUGEPAGE);
    touch(block, size);
    touch(plain, size);
    /* The page with the block's header was touched too early, and khugepaged would make it huge. */
    (void)prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    announce(plain, size / 4 * 3, size);
    announce(block, size / 4, size);
    if (huge)
        wait_for_signal();
    else
        puts("ready");
    for (;;) {
        read_pages(block, size / 4);
        read_pages(plain, size / 4 * 3);
        if (huge)
            break;
        sleep_until(now_seconds() + 0.005);
    }
    puts("read");
    for (;;)
        pause();
}

static void run_huge(size_t size)
{
    char *start = map(size + HUGE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    (void)sched_setaffinity(0, sizeof one, &one);
    start += -(uintptr_t)start % HUGE_SIZE;
    (void)madvise(start, size, MADV_HUGEPAGE); /* the test looks at what it got */
    touch(start, size);
    announce(start, size / 2, size);
    puts("ready");
    for (;;)
        read_pages(start, size / 2);
}

static void run_growing(size_t size)
{
    char *start = map_anonymous(size);

    touch(start, size / 2);
    wait_for_signal();
    touch(start + size / 2, size / 2);
    puts("grown");
    for (;;)
        pause();
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: partly_hot merged|merged-huge|huge|growing SIZE");
    alarm(LIFETIME_SECONDS);
    setlinebuf(stdout);
    if (strcmp(argv[1], "huge") == 0)
        run_huge(number(argv[2]));
    if (strcmp(argv[1], "merged-huge") == 0)
        run_merged(number(argv[2]), true);
    (void)prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    if (strcmp(argv[1], "merged") == 0)
        run_merged(number(argv[2]), false);
    run_growing(number(argv[2]));
}
