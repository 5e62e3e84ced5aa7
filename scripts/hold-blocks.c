/*
 * hold-blocks MIB BLOCK_BYTES THREADS
 *
 * Fills so many MiB of blocks from malloc, an equal part in each thread. Then it prints "ready" and
 * waits, with the threads still there. The pointers are in a static array, which is where the
 * search for allocators looks.
 */
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_BLOCKS = 1 << 22
};

static void *blocks[MAX_BLOCKS];
static size_t block_bytes, blocks_in_thread;
static pthread_barrier_t filled;

static void *hold(void *first)
{
    void **part = first;

    for (size_t i = 0; i < blocks_in_thread; i++) {
        part[i] = malloc(block_bytes);
        if (!part[i])
            err(1, "malloc");
        memset(part[i], 1, block_bytes);
    }
    pthread_barrier_wait(&filled);
    pause();
    return NULL;
}

int main(int argc, char **argv)
{
    const unsigned threads = argc == 4 ? (unsigned)strtoul(argv[3], NULL, 10) : 0;
    pthread_t thread;

    if (threads == 0 || (block_bytes = strtoul(argv[2], NULL, 10)) == 0)
        errx(2, "usage: hold-blocks MIB BLOCK_BYTES THREADS");
    blocks_in_thread = (strtoul(argv[1], NULL, 10) << 20) / block_bytes / threads;
    if (blocks_in_thread * threads > MAX_BLOCKS)
        errx(2, "too many blocks");
    pthread_barrier_init(&filled, NULL, threads + 1);
    for (unsigned i = 0; i < threads; i++)
        if (pthread_create(&thread, NULL, hold, &blocks[i * blocks_in_thread]))
            errx(1, "cannot start a thread");
    pthread_barrier_wait(&filled);
    if (puts("ready") < 0 || fflush(stdout))
        err(1, "stdout");
    pause();
    return 0;
}
