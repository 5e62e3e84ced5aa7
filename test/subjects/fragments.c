/*
 * fragments PATTERN THREADS BYTES: each thread, or the main one if THREADS is 0, allocates BYTES
 * and frees some by the pattern. It prints mallinfo2's figures and "ready". At each SIGUSR1 it
 * calls malloc_trim, and prints what that released, the figures again and "trimmed N".
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>

#include "malloc_info.h"
#include "subject.h"

static const struct pattern {
    const char *name;
    size_t smallest, largest;
    unsigned kept_one_in; /* at random; 0 keeps every second block */
    bool frees_tail;      /* the last two fifths go altogether */
    bool churns;          /* the threads go on replacing blocks */
} patterns[] = {
    {"sparse", 16, 4096, 20, false, false},  {"alternate", 16, 2000, 0, false, false},
    {"fast", 16, 120, 2000, false, false},   {"tail", 16, 300, 500, true, false},
    {"wide", 4096, 100000, 3, false, false}, {"busy", 16, 4096, 20, false, true},
};

static const struct pattern *pattern;
static size_t bytes_each;
static pthread_barrier_t prepared;

static char *allocate(unsigned *seed)
{
    size_t size = pattern->smallest + (size_t)rand_r(seed) % (pattern->largest - pattern->smallest);
    char *block = malloc(size);

    if (!block)
        err(1, "malloc");
    touch(block, size);
    return block;
}

static void fragment(void)
{
    const size_t count = 2 * bytes_each / (pattern->smallest + pattern->largest);
    char **blocks = (char **)map_anonymous(count * sizeof(*blocks));
    unsigned seed = 1;

    for (size_t i = 0; i < count; i++)
        blocks[i] = allocate(&seed);
    for (size_t i = 0; i < count; i++) {
        bool kept =
            pattern->kept_one_in ? (unsigned)rand_r(&seed) % pattern->kept_one_in == 0 : i % 2 == 0;

        if (!kept || (pattern->frees_tail && i > count / 5 * 3))
            free(blocks[i]);
    }
}

static void *work(void *unused)
{
    char *blocks[64] = {0};
    unsigned seed = 2;

    fragment();
    pthread_barrier_wait(&prepared);
    while (pattern->churns) {
        char **block = &blocks[rand_r(&seed) % 64];

        free(*block);
        *block = allocate(&seed);
    }
    pause();
    return unused;
}

/* Without stdio, which would allocate. */
static long anonymous_bytes(void)
{
    char text[4096] = "";
    int fd = open("/proc/self/smaps_rollup", O_RDONLY);

    if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
        err(1, "smaps_rollup");
    close(fd);
    const char *line = strstr(text, "Anonymous:");
    if (!line)
        errx(1, "smaps_rollup has no Anonymous");
    return 1024 * strtol(line + strlen("Anonymous:"), NULL, 10);
}

int main(int argc, char **argv)
{
    static char output[BUFSIZ];
    static void *volatile mapped;
    sigset_t signals;
    int received;

    for (size_t i = 0; argc == 4 && i < sizeof(patterns) / sizeof(*patterns); i++)
        if (strcmp(argv[1], patterns[i].name) == 0)
            pattern = &patterns[i];
    if (!pattern)
        errx(2, "usage: fragments PATTERN THREADS BYTES");
    const unsigned threads = (unsigned)number(argv[2]);
    bytes_each = number(argv[3]);

    alarm(LIFETIME_SECONDS);
    setvbuf(stdout, output, _IOLBF, sizeof(output));
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    pthread_barrier_init(&prepared, NULL, threads + 1);
    mapped = malloc(number("1M"));
    if (!mapped)
        err(1, "malloc");
    for (unsigned i = 0; i < threads; i++) {
        pthread_t thread;

        if (pthread_create(&thread, NULL, work, NULL) != 0)
            errx(1, "cannot start a thread");
    }
    if (threads == 0)
        fragment();
    pthread_barrier_wait(&prepared);
    /* Huge pages that are there stay, but khugepaged must not fill the holes that a trim leaves. */
    (void)prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    anonymous_bytes(); /* so that its stack is resident before it counts */
    print_malloc_info();
    puts("ready");

    for (int round = 1; sigwait(&signals, &received) == 0; round++) {
        const long before = anonymous_bytes();

        malloc_trim(0);
        printf("released %ld\n", before - anonymous_bytes());
        print_malloc_info();
        printf("trimmed %d\n", round);
    }
    return 1;
}
