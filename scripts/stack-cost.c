/* Prints the processor time of calls that make the tracker unwind. Run it with and without. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <wchar.h>

#define CALLS 200000
#define ROUNDS 9

static void *volatile sink;

static void direct(void)
{
    free(sink = malloc(32));
}

static void through_wcsdup(void)
{
    free(sink = wcsdup(L"seven.."));
}

static void through_asprintf(void)
{
    char *text;

    if (asprintf(&text, "%p", sink) >= 0)
        free(text);
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static __attribute__((noinline)) void measure(const char *name, void (*call)(void), int depth)
{
    double best = 0;

    if (depth > 0) {
        measure(name, call, depth - 1);
        sink = NULL;
        return;
    }
    for (int round = 0; round < ROUNDS; round++) {
        const double start = now();
        for (int i = 0; i < CALLS; i++)
            call();
        const double each = (now() - start) / CALLS;
        best = round == 0 || each < best ? each : best;
    }
    printf("%-24s %6.0f ns\n", name, best);
}

int main(void)
{
    measure("malloc", direct, 0);
    measure("wcsdup", through_wcsdup, 0);
    measure("asprintf", through_asprintf, 0);
    measure("malloc, 32 frames deep", direct, 32);
    return 0;
}
