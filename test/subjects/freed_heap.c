/*
 * freed_heap [busy] [empties] [forks] [closes] [leaves]
 *
 * Allocates 64 MiB and frees all but a block in every 8 MiB. Then it makes no allocator call until
 * SIGUSR1, on which it makes some, checks the blocks that it kept, and says "intact". SIGUSR2 ends
 * it.
 *
 *   busy     calls the allocator every millisecond
 *   empties  allocates twice as much and keeps none, so that whole segments of mimalloc's are free
 *   forks    does all this in a child
 *   closes   first closes the descriptors that it does not know, as a daemon does
 *   leaves   waits in a second thread, while the main one calls pthread_exit
 */
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/wait.h>

#include "subject.h"

#define BLOCK_BYTES 4000
#define BLOCKS 16384
#define KEPT_EVERY 2048

static char *volatile blocks[BLOCKS];
static sigset_t signals;
static bool busy, empties;

static bool has(char **argv, const char *word)
{
    while (*++argv)
        if (strcmp(*argv, word) == 0)
            return true;
    return false;
}

static void spend(void)
{
    const size_t size = empties ? 2 * BLOCK_BYTES : BLOCK_BYTES;

    for (size_t i = 0; i < BLOCKS; i++) {
        if (!(blocks[i] = malloc(size)))
            err(1, "malloc");
        memset(blocks[i], 'x', size);
    }
    for (size_t i = 0; i < BLOCKS; i++)
        if (empties || (i + 1) % KEPT_EVERY != 0)
            free(blocks[i]);
}

static void call_allocator(void)
{
    errno = EDOM;
    blocks[0] = malloc(16);
    free(blocks[0]);
    if (errno != EDOM)
        errx(1, "errno changed");
}

static void check(void)
{
    for (size_t i = KEPT_EVERY - 1; !empties && i < BLOCKS; i += KEPT_EVERY)
        for (size_t at = 0; at < BLOCK_BYTES; at++)
            if (blocks[i][at] != 'x')
                errx(1, "block %zu is damaged", i);
}

/* Not dprintf, which allocates. */
static void say(const char *line)
{
    if (write(STDOUT_FILENO, line, strlen(line)) < 0)
        err(1, "write");
}

static void *wait_for_signals(void *unused)
{
    const struct timespec pause = {.tv_nsec = 1000000};

    say("ready\n");
    for (int signal = 0; signal != SIGUSR2;) {
        signal = sigtimedwait(&signals, NULL, busy ? &pause : NULL);
        if (busy || signal == SIGUSR1)
            call_allocator();
        if (signal == SIGUSR1) {
            check();
            say("intact\n");
        }
    }
    return unused;
}

static void say_goodbye(void)
{
    say("goodbye\n");
}

int main(int argc, char **argv)
{
    pthread_t thread;

    (void)argc;
    busy = has(argv, "busy");
    empties = has(argv, "empties");
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigaddset(&signals, SIGUSR2);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    if (has(argv, "forks") && fork() > 0)
        return wait(NULL) < 0;
    if (has(argv, "closes"))
        closefrom(STDERR_FILENO + 1);
    alarm(LIFETIME_SECONDS);
    (void)atexit(say_goodbye);
    dprintf(STDOUT_FILENO, "pid %d\n", getpid());
    spend();
    if (has(argv, "leaves") && pthread_create(&thread, NULL, wait_for_signals, NULL) == 0)
        pthread_exit(NULL);
    wait_for_signals(NULL);
    return 0;
}
