/*
 * sparse_pages huge SIZE PERCENT: writes to that share of each transparent huge page.
 * sparse_pages stacks THREADS DEPTH: starts threads that each use that much of their stack.
 * sparse_pages fork SIZE PERCENT: forks two children that each write to that share of its block,
 * and map as much as the block of their own.
 *
 * Then it prints "ready PID", and waits.
 */
#include "subject.h"

#include <alloca.h>
#include <pthread.h>

#define HUGE_PAGE ((size_t)2 << 20)
#define CHILDREN 2

static pthread_barrier_t all_deep;

static void fill_huge_pages(size_t size, size_t percent)
{
    char *start = map(size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);

    start += -(uintptr_t)start % HUGE_PAGE;
    (void)madvise(start, size, MADV_HUGEPAGE);
    for (size_t at = 0; at < size; at += HUGE_PAGE)
        touch(start + at, HUGE_PAGE * percent / 100);
}

static void *use_stack(void *depth)
{
    touch(alloca(*(size_t *)depth), *(size_t *)depth);
    pthread_barrier_wait(&all_deep);
    sleep(LIFETIME_SECONDS);
    return NULL;
}

static void start_threads(size_t count, size_t *depth)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, *depth + ((size_t)256 << 10));
    pthread_barrier_init(&all_deep, NULL, (unsigned)count + 1);
    for (size_t i = 0; i < count; i++)
        if (pthread_create(&thread, &attributes, use_stack, depth) != 0)
            errx(1, "cannot start a thread");
    pthread_barrier_wait(&all_deep);
}

static void fork_writers(size_t size, size_t percent)
{
    char *block = map_anonymous(size), done;
    int ends[2];

    touch(block, size);
    if (pipe(ends) < 0)
        err(1, "pipe");
    for (int i = 0; i < CHILDREN; i++) {
        if (fork() == 0) {
            touch(block, size / 100 * percent);
            touch(map_anonymous(size), size);
            if (write(ends[1], "", 1) == 1)
                sleep(LIFETIME_SECONDS);
            _exit(0);
        }
        if (read(ends[0], &done, 1) != 1)
            err(1, "read");
    }
}

int main(int argc, char **argv)
{
    static size_t second;

    if (argc != 4)
        errx(2, "usage: sparse_pages huge|stacks|fork NUMBER NUMBER");
    second = number(argv[3]);
    if (strcmp(argv[1], "huge") == 0)
        fill_huge_pages(number(argv[2]), second);
    else if (strcmp(argv[1], "stacks") == 0)
        start_threads(number(argv[2]), &second);
    else
        fork_writers(number(argv[2]), second);
    printf("ready %d\n", (int)getpid());
    fflush(stdout);
    sleep(LIFETIME_SECONDS);
    return 0;
}
