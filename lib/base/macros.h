/* The few macros that every folder uses. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define MR_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MR_MIN(a, b) ((a) < (b) ? (a) : (b))
#define MR_MAX(a, b) ((a) > (b) ? (a) : (b))
#define MR_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* glibc defines the next two macros, and musl does not. */
#ifndef ACCESSPERMS
#define ACCESSPERMS 0777
#endif
#ifndef TEMP_FAILURE_RETRY
#define TEMP_FAILURE_RETRY(call)                                  \
    ({                                                            \
        long retried_result;                                      \
        while ((retried_result = (call)) == -1 && errno == EINTR) \
            continue;                                             \
        retried_result;                                           \
    })
#endif

/* Calls destructor(&variable) at the end of the scope. Destructors accept a zeroed object. */
#define MR_CLEANUP(destructor) __attribute__((cleanup(destructor)))

static inline void mr_closep(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static inline void mr_freep(void *pointer)
{
    free(*(void **)pointer);
    *(void **)pointer = NULL;
}

#define MR_SWAP_VALUES(a, b)         \
    do {                             \
        __typeof__(a) swapped = (a); \
        (a) = (b);                   \
        (b) = swapped;               \
    } while (0)
