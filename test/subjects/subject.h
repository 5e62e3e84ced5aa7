/* What the subjects share. They use nothing of lib/, so that they can judge it. */
#pragma once

#include <err.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* A subject that a broken test leaves behind ends by itself after this long. */
#define LIFETIME_SECONDS 600

static inline size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* "12", "64K", "200M", "2G" or "1T". Anything else ends the program. */
static inline size_t number(const char *text)
{
    static const char units[] = "KMGT";
    char *unit;
    size_t value = strtoul(text, &unit, 10);

    if (unit == text || (*unit && (unit[1] || !strchr(units, *unit))))
        errx(2, "not a number: '%s'", text);
    return *unit ? value << 10 * (strchr(units, *unit) - units + 1) : value;
}

static inline double now_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline void sleep_until(double seconds)
{
    struct timespec deadline = {.tv_sec = (time_t)seconds};

    deadline.tv_nsec = (long)((seconds - (double)deadline.tv_sec) * 1e9);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL) == EINTR)
        continue;
}

static inline char *map(size_t size, int protection, int flags, int fd)
{
    char *start = mmap(NULL, size, protection, flags, fd, 0);

    if (start == MAP_FAILED)
        err(1, "mmap of %zu bytes", size);
    return start;
}

/* Private memory, not yet resident, in small pages whatever the machine's huge page policy is. */
static inline char *map_anonymous(size_t size)
{
    char *start = map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);

    (void)madvise(start, size, MADV_NOHUGEPAGE); /* fails where there are no huge pages */
    return start;
}

/* Makes every page of the range resident and dirty. */
static inline void touch(volatile char *start, size_t size)
{
    size_t page = page_size();

    for (size_t offset = 0; offset < size; offset += page)
        start[offset] = 'x';
    if (size)
        start[size - 1] = 'x';
}

/* Makes every page resident without writing to it. */
static inline void read_pages(const volatile char *start, size_t size)
{
    size_t page = page_size();

    for (size_t offset = 0; offset < size; offset += page)
        (void)start[offset];
}
