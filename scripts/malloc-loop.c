/*
 * malloc-loop pair|mixed THREADS ROUNDS
 *
 * Does nothing but malloc and free, and prints the CPU nanoseconds that the threads took for one of
 * each. `pair` frees a block of 64 bytes at once, which is an allocator's quickest case. `mixed`
 * keeps 1,024 blocks of 1 to 1,024 bytes in each thread, and replaces them at random.
 */
#include <err.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    MAX_THREADS = 256,
    KEPT = 1024
};

static long rounds;

static void *pair(void *unused)
{
    for (long left = rounds; left > 0; left--) {
        void *volatile block = malloc(64);

        free(block);
    }
    return unused;
}

static void *mixed(void *unused)
{
    void *kept[KEPT] = {0};
    uint64_t random = 1;

    for (long left = rounds; left > 0; left--) {
        random = random * 6364136223846793005U + 1442695040888963407U;
        free(kept[(random >> 32) % KEPT]);
        kept[(random >> 32) % KEPT] = malloc(1 + (random >> 54));
    }
    for (size_t i = 0; i < KEPT; i++)
        free(kept[i]);
    return unused;
}

static double cpu_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
    pthread_t threads[MAX_THREADS];
    long count = argc == 4 ? strtol(argv[2], NULL, 10) : 0;
    double start = cpu_ns();

    if (count < 1 || count > MAX_THREADS || (rounds = strtol(argv[3], NULL, 10) / count) < 1)
        errx(2, "usage: malloc-loop pair|mixed THREADS ROUNDS");
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, strcmp(argv[1], "pair") == 0 ? pair : mixed, NULL))
            errx(1, "cannot start a thread");
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("%.3f\n", (cpu_ns() - start) / (double)(rounds * count));
    return 0;
}
