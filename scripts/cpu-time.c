/*
 * cpu-time PID...
 *
 * Prints a line for each process: the CPU seconds that all its threads have used, and the monotonic
 * clock. /proc has the first only in ticks of 10 ms, or without the threads that have ended.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double seconds(clockid_t clock)
{
    struct timespec now;

    if (clock_gettime(clock, &now) < 0)
        err(1, "clock_gettime");
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        clockid_t clock;

        if (clock_getcpuclockid((pid_t)strtol(argv[i], NULL, 10), &clock) != 0)
            errx(1, "no process %s", argv[i]);
        printf("%.9f %.9f\n", seconds(clock), seconds(CLOCK_MONOTONIC));
    }
    return 0;
}
