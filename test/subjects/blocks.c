/*
 * blocks MODE...
 *
 * Each mode runs in a thread of its own, the first in the main thread. Most take a step every
 * millisecond, and those that leak add about 4 MB a second. On SIGUSR1 the steps end, and it prints
 * how many blocks have leaked. See the table at the end.
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "subject.h"

#define NOINLINE __attribute__((noinline))
#define SIZE 4000
#define SECRET "password=correct-horse-battery-staple"

static void *volatile sink;
static atomic_ulong leaked;
static volatile sig_atomic_t is_stopped;

struct timer {
    struct timer *next;
    void (*callback)(void);
    char padding[184];
};

static NOINLINE void on_timeout(void)
{
    sink = NULL;
}

static void keep(void *block)
{
    sink = block;
    leaked++;
}

static NOINLINE void leak_plain(unsigned long step)
{
    (void)step;
    keep(memset(malloc(SIZE), 1, SIZE)); /* line: plain */
}

static NOINLINE void leak_text(unsigned long step)
{
    char *text = calloc(1, SIZE); /* line: text */

    (void)snprintf(text, SIZE, SECRET "\n\x1b%lu", step);
    keep(text);
}

static NOINLINE void leak_timers(unsigned long step)
{
    (void)step;
    for (int i = 0; i < 20; i++) {
        struct timer *timer = calloc(1, sizeof(*timer));

        timer->callback = on_timeout;
        keep(timer);
    }
}

static NOINLINE void leak_small(unsigned long step)
{
    (void)step;
    for (int i = 0; i < 100; i++)
        keep(calloc(1, 40));
}

static NOINLINE void leak_mapped(unsigned long step)
{
    if (step % 50 == 0)
        keep(memset(malloc(200000), 1, 200000)); /* line: mapped */
}

static NOINLINE void leak_aligned(unsigned long step)
{
    void *block;

    (void)step;
    if (posix_memalign(&block, 64, SIZE) == 0) /* line: aligned */
        keep(memset(block, 1, SIZE));
}

static NOINLINE void leak_spread(unsigned long step)
{
    const size_t size = 1000 + step * 7919 % 6000;

    keep(memset(malloc(size), 't', size)); /* line: spread */
}

static NOINLINE void leak_slowly(unsigned long step)
{
    for (int i = 0; step == 0 && i < 50000; i++)
        keep(malloc(SIZE)); /* what it has leaked in the days before */
    if (step % 25 == 0)
        leak_plain(step);
}

/* One line allocates all, and an error path forgets one block in twenty. */
static NOINLINE void leak_on_error(unsigned long step)
{
    (void)step;
    for (volatile int i = 0; i < 20; i++) {
        keep(memset(malloc(SIZE), 1, SIZE)); /* line: error */
        if (i > 0)
            free(sink);
    }
}

/* Blocks of the leak's size and contents, which live for 100 ms. */
static NOINLINE void churn_alike(unsigned long step)
{
    static void *ring[2000];

    for (size_t i = 0; i < 20; i++) {
        void **slot = &ring[(step * 20 + i) % 2000], *old = *slot;

        *slot = memset(malloc(SIZE), 1, SIZE);
        free(old);
    }
}

static NOINLINE void leak_among_alike(unsigned long step)
{
    churn_alike(step);
    leak_plain(step);
}

/* The leak comes last in each burst, and always gets the block that was freed at its start. */
static NOINLINE void leak_from_cache(unsigned long step)
{
    static void *ring[100];
    void *old = ring[step % 100];

    if (step % 2 != 0)
        return;
    ring[step % 100] = memset(malloc(1000), 1, 1000);
    free(old);
    for (int i = 0; i < 2000; i++)
        free(sink = malloc(64));
    keep(memset(malloc(1000), 1, 1000)); /* line: cached */
}

/* Splits and merges chunks as fast as it can. */
static NOINLINE void churn_busily(unsigned long step)
{
    static _Thread_local void *slots[4096];
    unsigned seed = (unsigned)step;

    for (int i = 0; i < 5000; i++) {
        void **slot = &slots[(size_t)rand_r(&seed) % 4096];
        const size_t size = 16 + (size_t)rand_r(&seed) % (i % 2 ? 200 : 3000);

        free(*slot);
        *slot = memset(malloc(size), rand_r(&seed), size);
    }
}

static NOINLINE void leak_among_busy(unsigned long step)
{
    leak_plain(step);
    churn_busily(step);
}

static NOINLINE void *allocate(size_t size)
{
    void *block = malloc(size);

    if (!block)
        abort();
    return block;
}

/* Nothing but calls of a wrapper of malloc, of which one in 100,000 leaks. */
static NOINLINE void leak_in_loop(unsigned long step)
{
    if (step % 8 != 0)
        return;
    for (int i = 0; i < 100000; i++)
        free(sink = allocate(64));
    keep(allocate(SIZE)); /* line: loop */
}

static NOINLINE void fill_cache(unsigned long step)
{
    if (step < 1500)
        leak_plain(step);
}

/*
 * Each tooth takes 700 ms. Its small blocks go to the fastbins, where they look like ones in use.
 */
static NOINLINE void make_sawtooth(unsigned long step)
{
    static void *blocks[700][21];

    for (size_t i = 0; i < 21; i++)
        blocks[step % 700][i] = calloc(1, i > 0 ? 100 : 10000);
    for (size_t k = 0; step % 700 == 699 && k < 700; k++)
        for (size_t i = 0; i < 21; i++)
            free(blocks[k][i]);
}

static NOINLINE void fill_fastbins(unsigned long step)
{
    static void *blocks[100000];

    for (size_t i = 0; step == 0 && i < 100000; i++)
        blocks[i] = malloc(100);
    for (size_t i = 0; step == 0 && i < 100000; i += 2)
        free(blocks[i]);
}

/* Every thousandth block has its header overwritten, as if a walk had met it in mid-change. */
static NOINLINE void damage_headers(unsigned long step)
{
    for (size_t i = 0; step == 0 && i < 50000; i++) {
        keep(calloc(1, 100 + i % 7 * 16));
        if (i % 1000 == 500)
            ((volatile size_t *)sink)[-1] = i % 2000 == 500 ? 0x41414141 : 0;
    }
}

static NOINLINE void leak_mappings(unsigned long step)
{
    (void)step;
    touch(map_anonymous(page_size()), page_size());
}

/* Every 100 ms, all but the last MiB of the main arena goes to swap. */
static NOINLINE void leak_into_swap(unsigned long step)
{
    static char *first;

    leak_plain(step);
    first = first ?: (char *)sink - (uintptr_t)sink % page_size() + page_size();
    if (step % 100 == 0 && (char *)sink > first + (1 << 20))
        madvise(first, ((size_t)((char *)sink - first) - (1 << 20)) & -page_size(), MADV_PAGEOUT);
}

static const struct mode {
    const char *name;
    void (*step)(unsigned long step);
} modes[] = {
    {"plain", leak_plain},       {"text", leak_text},         {"timers", leak_timers},
    {"small", leak_small},       {"mapped", leak_mapped},     {"aligned", leak_aligned},
    {"spread", leak_spread},     {"slow", leak_slowly},       {"error", leak_on_error},
    {"alike", leak_among_alike}, {"busy", leak_among_busy},   {"loop", leak_in_loop},
    {"swap", leak_into_swap},    {"churn", churn_busily},     {"cache", fill_cache},
    {"sawtooth", make_sawtooth}, {"fastbins", fill_fastbins}, {"mappings", leak_mappings},
    {"damaged", damage_headers}, {"cached", leak_from_cache},
};

static void *run(void *name)
{
    const struct mode *mode = modes;
    const double start = now_seconds();

    while (strcmp(mode->name, name) != 0)
        if (++mode == modes + sizeof(modes) / sizeof(*modes))
            errx(2, "no such mode: '%s'", (char *)name);
    for (unsigned long step = 0; !is_stopped; step++) {
        mode->step(step);
        sleep_until(start + (double)step / 1000);
    }
    return NULL;
}

static void stop(int signal)
{
    is_stopped = signal;
}

int main(int argc, char **argv)
{
    pthread_t threads[16];

    if (argc < 2 || argc > 16)
        errx(2, "usage: blocks MODE...");
    alarm(LIFETIME_SECONDS);
    (void)signal(SIGUSR1, stop);
    for (int i = 2; i < argc; i++)
        pthread_create(&threads[i], NULL, run, argv[i]);
    puts("ready");
    (void)fflush(stdout);
    run(argv[1]);
    for (int i = 2; i < argc; i++)
        pthread_join(threads[i], NULL);
    printf("leaked %lu\n", (unsigned long)leaked);
    (void)fflush(stdout);
    pause();
}
