/*
 * Makes one of each thing that glibc lays out: arenas of several heaps, mapped blocks, and the
 * stacks of running and ended threads, with mappings of its own among them. It prints where each
 * lies, malloc's figures and "ready". With an argument, it first puts a mapping in the break's way.
 */
#include <gnu/libc-version.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

#include "malloc_info.h"
#include "subject.h"

#define MIB ((size_t)1 << 20)

struct job {
    const char *name;
    size_t arena_bytes;
    bool ends;
    long tid;
};

static sem_t prepared;

static void say(const char *kind, const char *start, size_t size)
{
    printf("%s %p-%p\n", kind, (const void *)start, (const void *)(start + size));
}

static char *fill(char *block, size_t size)
{
    if (!block)
        err(1, "malloc");
    touch(block, size);
    return block;
}

/* It has the flags of malloc's mappings, and so merges with them. */
static void map_own(void)
{
    const size_t size = 300 * page_size();

    say("own", fill(map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1), size),
        size);
}

static void fill_arena(size_t bytes)
{
    const size_t size = 20000;

    for (size_t i = 0; i < bytes / size; i++) {
        char *block = fill(malloc(size), size);

        if (i % 100 == 0)
            say("small", block, size);
        if (i % 1000 == 500)
            map_own();
    }
}

static void map_blocks(void)
{
    void *aligned = NULL;

    say("large", fill(malloc(3 * MIB), 3 * MIB), 3 * MIB);
    map_own();
    if (posix_memalign(&aligned, page_size(), 5 * MIB) != 0)
        errx(1, "posix_memalign failed");
    say("large", fill(aligned, 5 * MIB), 5 * MIB);
    map_own();
    say("large", fill(realloc(fill(malloc(4 * MIB), 4 * MIB), 9 * MIB), 9 * MIB), 9 * MIB);
    map_own();
    say("large", fill(realloc(fill(memalign(64, MIB), MIB), 2 * MIB), 2 * MIB), 2 * MIB);
}

static void *work(void *opaque)
{
    struct job *job = opaque;
    pthread_attr_t attributes;
    void *stack;
    size_t size;

    job->tid = syscall(SYS_gettid);
    pthread_setname_np(pthread_self(), job->name);
    if (pthread_getattr_np(pthread_self(), &attributes) != 0 ||
        pthread_attr_getstack(&attributes, &stack, &size) != 0)
        errx(1, "cannot find a thread's stack");
    say(job->name, stack, size);
    fill_arena(job->arena_bytes);
    sem_post(&prepared);
    if (!job->ends)
        sleep(LIFETIME_SECONDS);
    return NULL;
}

static pthread_t run(struct job job, const pthread_attr_t *attributes)
{
    static struct job jobs[8];
    static size_t count;
    pthread_t thread;

    jobs[count] = job;
    if (pthread_create(&thread, attributes, work, &jobs[count]) != 0)
        errx(1, "cannot start a thread");
    sem_wait(&prepared);
    while (job.ends && syscall(SYS_tgkill, getpid(), jobs[count].tid, 0) == 0)
        usleep(1000);
    count++;
    return thread;
}

static void block_break(void)
{
    char *address = (char *)sbrk(0) + 2 * MIB;

    address -= (uintptr_t)address % page_size();
    if (mmap(address, page_size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != address)
        errx(1, "cannot map a page above the break");
}

int main(int argc, char **argv)
{
    static char output[BUFSIZ];
    pthread_attr_t attributes;

    setvbuf(stdout, output, _IOLBF, sizeof(output));
    sem_init(&prepared, 0, 0);
    if (argc > 1 && argv[1][0])
        block_break();
    fill_arena(12 * MIB);
    map_blocks();
    run((struct job){.name = "guarded", .arena_bytes = 72 * MIB}, NULL);

    pthread_attr_init(&attributes);
    pthread_attr_setguardsize(&attributes, 0);
    run((struct job){.name = "unguarded", .arena_bytes = 4 * MIB}, &attributes);
    pthread_attr_setstack(&attributes, map_anonymous(MIB), MIB);
    run((struct job){.name = "supplied"}, &attributes);

    run((struct job){.name = "unjoined", .ends = true}, NULL);
    pthread_join(run((struct job){.name = "joined", .ends = true}, NULL), NULL);

    /* A buffer with the guard page, the size and the flags of a stack, and a hole above it. */
    char *buffer = map_anonymous(8 * MIB + 2 * page_size());
    if (mprotect(buffer, page_size(), PROT_NONE) != 0 ||
        munmap(buffer + page_size() + 8 * MIB, page_size()) != 0)
        err(1, "cannot shape the buffer");
    say("own", fill(buffer + page_size(), 8 * MIB), 8 * MIB);

    printf("version %s\n", gnu_get_libc_version());
    print_malloc_info();
    puts("ready");
    sleep(LIFETIME_SECONDS);
    return 0;
}
