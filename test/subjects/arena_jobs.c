/*
 * arena_jobs THREADS JOBS MIB: a pool of threads that take jobs in turn. A job builds a table of
 * small blocks, sums it, frees it, and keeps one result, which pins the top of its thread's arena.
 * At the end it prints "ready", and with WAIT set it waits.
 */
#include <pthread.h>

#include "subject.h"

#define BLOCK_BYTES 2000

struct block {
    struct block *next;
    unsigned char bytes[BLOCK_BYTES];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_changed = PTHREAD_COND_INITIALIZER;
static size_t threads, jobs, job_bytes, next_job;
static struct block *results;

static void do_job(void)
{
    struct block *table = NULL;
    unsigned sum = 0;

    for (size_t i = 0; i <= job_bytes / sizeof(*table); i++) {
        struct block *block = malloc(sizeof(*block));

        if (!block)
            exit(1);
        memset(block->bytes, (int)i, sizeof(block->bytes));
        block->next = table;
        table = block;
    }

    struct block *result = table;

    for (struct block *block = table->next, *next; block; block = next) {
        next = block->next;
        for (size_t i = 0; i < sizeof(block->bytes); i++)
            sum = 31 * sum + block->bytes[i];
        free(block);
    }
    result->bytes[0] = (unsigned char)sum;
    result->next = results;
    results = result;
}

static void *work(void *number)
{
    pthread_mutex_lock(&lock);
    while (next_job < jobs) {
        if (next_job % threads != *(size_t *)number) {
            pthread_cond_wait(&turn_changed, &lock);
            continue;
        }
        do_job();
        next_job++;
        pthread_cond_broadcast(&turn_changed);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

int main(int argc, char **argv)
{
    static pthread_t pool[64];
    static size_t numbers[64];

    if (argc != 4)
        return 2;
    threads = strtoul(argv[1], NULL, 10) % 64;
    jobs = strtoul(argv[2], NULL, 10);
    job_bytes = strtoul(argv[3], NULL, 10) << 20;
    for (size_t i = 0; i < threads; i++) {
        numbers[i] = i;
        if (pthread_create(&pool[i], NULL, work, &numbers[i]) != 0)
            return 1;
    }
    for (size_t i = 0; i < threads; i++)
        pthread_join(pool[i], NULL);
    puts("ready");
    fflush(stdout);
    while (getenv("WAIT"))
        pause();
    return 0;
}
