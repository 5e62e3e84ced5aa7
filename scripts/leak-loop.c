/*
 * leak-loop malloc|switch SECONDS
 *
 * Leaks 1 MiB a second from a loop of nothing but malloc and free, or of messages between two
 * threads on one processor. It prints its rounds a second, and the percentage of its time that it
 * stalled. A shared processor's speed drifts by more than 2%, so the first cannot show such a loss.
 * The second is the time by which batches took longer than the median of their quarter of a second,
 * of those that took more than twice as long.
 */
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define SLICE_SECONDS 0.25
#define BATCHES_MAX 65536
#define LEAK_BYTES 4000
#define PAIRS 4000
#define MESSAGES 10

static int there[2], back[2];
static void *volatile sink;

static double now_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static long call_malloc(void)
{
    for (int i = 0; i < PAIRS; i++) {
        sink = malloc(64);
        free(sink);
    }
    return PAIRS;
}

static void *echo(void *unused)
{
    for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;)
        continue;
    return unused;
}

static long send_messages(void)
{
    char byte = 0;

    for (int i = 0; i < MESSAGES; i++)
        if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
            err(1, "a pipe failed");
    return MESSAGES;
}

static __attribute__((noinline)) void leak(void)
{
    sink = memset(malloc(LEAK_BYTES), 1, LEAK_BYTES);
}

static int compare(const void *left, const void *right)
{
    const double *a = left, *b = right;

    return (*a > *b) - (*a < *b);
}

int main(int argc, char **argv)
{
    static double batches[BATCHES_MAX];
    double rounds = 0, leaked = 0, spent = 0, stalled = 0;
    cpu_set_t here;
    pthread_t thread;

    if (argc != 3)
        errx(2, "usage: leak-loop malloc|switch SECONDS");
    CPU_ZERO(&here);
    CPU_SET((size_t)sched_getcpu(), &here);
    if (strcmp(argv[1], "switch") == 0 && sched_setaffinity(0, sizeof(here), &here) < 0)
        err(1, "cannot stay on one processor");
    if (pipe(there) < 0 || pipe(back) < 0 || pthread_create(&thread, NULL, echo, NULL) != 0)
        err(1, "cannot start the second thread");
    puts("ready");
    (void)fflush(stdout);

    long (*const run_batch)(void) = strcmp(argv[1], "malloc") == 0 ? call_malloc : send_messages;
    const double start = now_seconds();

    while (now_seconds() - start < strtod(argv[2], NULL)) {
        const double first = now_seconds();
        double now = first;
        size_t count = 0;

        for (; now - first < SLICE_SECONDS && count < BATCHES_MAX; count++) {
            rounds += (double)run_batch();
            if (leaked < (now - start) * (1 << 20)) {
                leak();
                leaked += LEAK_BYTES;
            }
            batches[count] = now_seconds() - now;
            now += batches[count];
        }
        qsort(batches, count, sizeof(*batches), compare);
        spent += now - first;
        for (size_t i = 0; i < count; i++)
            stalled += batches[i] > 2 * batches[count / 2] ? batches[i] - batches[count / 2] : 0;
    }
    printf("result %.0f %.3f\n", rounds / spent, 100 * stalled / spent);
    return 0;
}
