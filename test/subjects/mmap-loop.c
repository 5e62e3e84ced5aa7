/*
 * mmap-loop plain|malloc SIZE SECONDS
 *
 * Holds SIZE, of which a second thread changes a little all the time, and prints "ready". At each
 * SIGUSR1 it maps and unmaps a page for SECONDS, and prints what that lost, in milliseconds:
 *
 *   ASLEEP_A_SECOND LONGEST_SLEEP LATE_A_SECOND LATEST
 *
 * A pair of calls sleeps only for a lock. Its sleep is the time on the clock, less that on a CPU
 * and that in the run queue, so other work on the machine does not count. "Late" is by the clock
 * alone, and has that work in it, but also the waits that are spent spinning.
 */
#include "subject.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

#define MIB ((size_t)1 << 20)
#define CHURN_BYTES (16 * MIB)
#define LATE_SECONDS 20e-6 /* a pair takes about a tenth of this */

struct clocks {
    double wall, on_cpu, queued;
    long sleeps;
};

struct loss {
    double total, worst;
};

static char *map_plain(size_t size)
{
    return map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

/* These return the part that is to change. */
static char *lay_out_plain(size_t size)
{
    char *start = map_anonymous(size);

    touch(start, size);
    return start;
}

/* One mapping of two categories, never wholly resident, so that only pagemap can split it. */
static char *lay_out_malloc(size_t size)
{
    static char *volatile block;
    char *changing = NULL;

    for (size_t held = 0; held < size; held += 48 * MIB) {
        block = malloc(32 * MIB);
        if (!block)
            err(1, "malloc");
        touch(block, 32 * MIB);
        changing = map_plain(17 * MIB);
        touch(changing, 16 * MIB);
    }
    return changing;
}

/* Seven levels, 30 ms each: no usual interval sees the same level twice in a row. */
static void *churn(void *start)
{
    for (size_t round = 0;; round++) {
        if (round % 7 == 0)
            madvise(start, CHURN_BYTES, MADV_DONTNEED);
        touch(start, CHURN_BYTES / 7 * (round % 7 + 1));
        sleep_until(now_seconds() + 0.03);
    }
    return NULL;
}

/* "912345678 23456789 42": nanoseconds on a CPU, nanoseconds queued, and turns taken. */
static double read_queued(int schedstat)
{
    char text[128];
    const ssize_t length = pread(schedstat, text, sizeof(text) - 1, 0);

    if (length <= 0)
        err(1, "schedstat");
    text[length] = '\0';
    return strtod(text + strcspn(text, " "), NULL) / 1e9;
}

/* All of one moment: they are read again if we lost the CPU in between. */
static struct clocks read_clocks(int schedstat)
{
    for (;;) {
        const double queued = read_queued(schedstat);
        struct timespec cpu;
        struct rusage usage;

        getrusage(RUSAGE_THREAD, &usage);
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &cpu);
        const double wall = now_seconds();
        if (read_queued(schedstat) == queued)
            return (struct clocks){wall, (double)cpu.tv_sec + (double)cpu.tv_nsec / 1e9, queued,
                                   usage.ru_nvcsw};
    }
}

static void add(struct loss *loss, double seconds)
{
    loss->total += seconds;
    if (seconds > loss->worst)
        loss->worst = seconds;
}

static void measure(int schedstat, double seconds)
{
    struct clocks before = read_clocks(schedstat);
    const double began = before.wall;
    struct loss asleep = {0}, late = {0};

    while (before.wall < began + seconds) {
        const double start = now_seconds();

        /* It merges with nothing, so the lock of no other mapping is needed. */
        munmap(map(page_size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1),
               page_size());
        const double taken = now_seconds() - start;
        const struct clocks after = read_clocks(schedstat);

        if (taken > LATE_SECONDS)
            add(&late, taken);
        if (after.sleeps > before.sleeps)
            add(&asleep, (after.wall - before.wall) - (after.on_cpu - before.on_cpu) -
                             (after.queued - before.queued));
        before = after;
    }
    seconds = before.wall - began;
    printf("%.3f %.3f %.3f %.3f\n", 1e3 * asleep.total / seconds, 1e3 * asleep.worst,
           1e3 * late.total / seconds, 1e3 * late.worst);
}

int main(int argc, char **argv)
{
    pthread_t thread;
    sigset_t go;

    if (argc != 4 || (strcmp(argv[1], "plain") != 0 && strcmp(argv[1], "malloc") != 0))
        errx(2, "usage: mmap-loop plain|malloc SIZE SECONDS");
    const int schedstat = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    if (schedstat < 0)
        err(1, "/proc/thread-self/schedstat");
    setvbuf(stdout, NULL, _IOLBF, 0);
    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go, NULL);

    const size_t size = number(argv[2]);
    char *changing = argv[1][0] == 'p' ? lay_out_plain(size) : lay_out_malloc(size);
    if (pthread_create(&thread, NULL, churn, changing) != 0)
        errx(1, "cannot start a thread");
    puts("ready");
    for (;;) {
        if (sigwaitinfo(&go, NULL) == SIGUSR1)
            measure(schedstat, (double)number(argv[3]));
    }
}
