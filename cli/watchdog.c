/* A command that works on its main thread has no loop to notice that the target holds it up. */
#include <poll.h>
#include <stdatomic.h>

#include "base/thread.h"
#include "base/units.h"
#include "cli/cli.h"

/* Longer than a slow disk takes to page a batch out. */
#define STALL_MAX (15 * MR_SECOND)

static struct {
    _Atomic(pid_t) pid;
    int64_t rest;
    struct mr_stall stall;
    atomic_bool on;
} watchdog;

static void *keep_watch(void *unused)
{
    while (mr_stall_step(&watchdog.stall) - watchdog.rest < STALL_MAX && watchdog.on)
        poll(NULL, 0, MR_STALL_STEP / MR_MILLISECOND);
    if (watchdog.on)
        _exit(cli_fail(CLI_FAILED,
                       "process %d is stuck: its memory map or one of its files gave no answer in "
                       "%s. Look for a file system that has stalled",
                       watchdog.pid, mr_units_duration(STALL_MAX).text));
    return unused;
}

void cli_watchdog_start(pid_t pid, int64_t rest)
{
    pthread_t thread;

    watchdog.pid = pid;
    watchdog.rest = rest;
    watchdog.stall = mr_stall_of(pthread_self());
    watchdog.on = true;
    if (mr_thread_start(&thread, keep_watch, NULL) == 0)
        pthread_detach(thread);
}

void cli_watchdog_follow(pid_t pid)
{
    watchdog.pid = pid;
}

void cli_watchdog_stop(void)
{
    watchdog.on = false;
}
