/*
 * Holds blocks from malloc, made in three threads, with mappings of its own among them. It prints
 * where each kind lies. Tests preload allocators into it, and link it in other ways.
 */
#include <pthread.h>

#include "subject.h"

#define MIB ((size_t)1 << 20)
#define SMALL_BLOCKS 16000

static pthread_barrier_t done;

static char *hold(size_t size)
{
    char *block = malloc(size);

    if (!block)
        err(1, "malloc");
    touch(block, size);
    return block;
}

static void say(const char *kind, const char *start, size_t size)
{
    printf("%s %p-%p\n", kind, (const void *)start, (const void *)(start + size));
}

/* Such a mapping merges with an allocator's that has the same flags. */
static void map_own(size_t size, int flags)
{
    char *start = map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1);

    touch(start, size);
    say("own", start, size);
}

/* Keeps 18 MiB or so, and frees some 8 MiB from between. */
static void hoard(void)
{
    char **blocks = (char **)hold(SMALL_BLOCKS * sizeof(*blocks));

    for (size_t i = 0; i < SMALL_BLOCKS; i++) {
        const size_t size = 16 + i * 37 % 2000;

        blocks[i] = hold(size);
        /* Not the first ones: musl puts those in the slack after a library's data. */
        if (i % 1000 == 998)
            say("block", blocks[i], size);
    }
    map_own(2 * MIB, MAP_NORESERVE);
    for (size_t size = MIB / 4; size <= 8 * MIB; size *= 3)
        say("block", hold(size), size);
    map_own(2 * MIB, 0);
    for (size_t i = 1; i < SMALL_BLOCKS; i += 2)
        free(blocks[i]);
    free(blocks);
}

static void *use_stack(void *name)
{
    char on_stack[32 * 1024];

    pthread_setname_np(pthread_self(), name);
    touch(on_stack, sizeof(on_stack));
    say(name, on_stack, sizeof(on_stack));
    return NULL;
}

static void *work(void *name)
{
    use_stack(name);
    hoard();
    pthread_barrier_wait(&done);
    sleep(LIFETIME_SECONDS);
    return NULL;
}

int main(void)
{
    static char names[][16] = {"first-worker", "second-worker", "ended"};
    pthread_t thread;

    pthread_barrier_init(&done, NULL, 3);
    for (size_t i = 0; i < 2; i++) {
        if (pthread_create(&thread, NULL, work, names[i]) != 0)
            errx(1, "cannot start a thread");
    }
    hoard();
    say("huge", hold(40 * MIB), 40 * MIB);
    pthread_barrier_wait(&done);
    if (pthread_create(&thread, NULL, use_stack, names[2]) != 0 || pthread_join(thread, NULL) != 0)
        errx(1, "cannot run a thread to its end");
    puts("ready");
    (void)fflush(stdout);
    sleep(LIFETIME_SECONDS);
    return 0;
}
