/*
 * Hardware breakpoints in one thread of another process, through perf_event_open. A hit costs the
 * thread a trap, in which the kernel copies its registers and the top of its stack for us. Nothing
 * is written to the process, and the kernel removes the breakpoints when we close them or die.
 *
 * uprobes would write to its code and trap in all of its threads. They also stay armed until they
 * are closed, and the kernel closes one at a time, taking 80 ms for each.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define MR_BREAKPOINTS_MAX 4 /* x86-64 has no more */

struct mr_breakpoint_request {
    uint64_t addresses[MR_BREAKPOINTS_MAX];
    size_t count;
    bool are_data;        /* each is a word to read or write, and not an instruction */
    uint32_t stack_bytes; /* a multiple of 8, below 64 KiB */
    uint32_t hits_max; /* after these the kernel turns a breakpoint off, even if we are stopped */
    uint32_t hits_to_wake;
};

/* fds[0] polls readable after `hits_to_wake` hits of one breakpoint. */
struct mr_breakpoints {
    int fds[MR_BREAKPOINTS_MAX];
    size_t count;
    bool has_lost_hits; /* the buffer was full */
    uint64_t switches;  /* so far. Each time that the thread gets a processor, they are loaded */

    /* The rest is private. */
    struct perf_event_mmap_page *buffer;
    size_t buffer_bytes;
    uint64_t position; /* after the last hit that was taken */
};

struct mr_hit {
    int64_t time;     /* as mr_clock_now() */
    uint64_t address; /* of the breakpoint */
    int cpu;
    uint64_t pc, sp, fp;
    uint64_t link;         /* set only where there is such a register */
    uint64_t arguments[3]; /* at the start of a function */
    uint64_t result;       /* after a return */
    size_t stack_bytes;
    unsigned char stack[UINT16_MAX]; /* from `sp` up */
};

/* Adds an address unless it is 0 or is there already. There must be room. */
void mr_breakpoint_request_add(struct mr_breakpoint_request *request, uint64_t address);

/* Returns 0 or a negative errno. The breakpoints are off until they are started. */
int mr_breakpoints_open(struct mr_breakpoints *breakpoints, pid_t tid,
                        const struct mr_breakpoint_request *request);
void mr_breakpoints_start(const struct mr_breakpoints *breakpoints,
                          const struct mr_breakpoint_request *request);
void mr_breakpoints_stop(const struct mr_breakpoints *breakpoints);
void mr_breakpoints_resume(const struct mr_breakpoints *breakpoints); /* with the hits left */
void mr_breakpoints_close(struct mr_breakpoints *breakpoints);

/* Takes the next hit from the buffer. Returns false if there is none. */
bool mr_breakpoints_next(struct mr_breakpoints *breakpoints, struct mr_hit *hit);

/* Returns the hits so far, those that were lost included. */
uint64_t mr_breakpoints_count(const struct mr_breakpoints *breakpoints);

/* Returns for how long the thread has run with the breakpoints on. */
int64_t mr_breakpoints_run_time(const struct mr_breakpoints *breakpoints);

/*
 * Returns true if the thread lost its processor within `delay` of the hit that was taken last, and
 * has not run since. Its memory is then as it was at the hit.
 */
bool mr_breakpoints_is_preempted(const struct mr_breakpoints *breakpoints, const struct mr_hit *hit,
                                 int64_t delay);

/* Tries a breakpoint in the calling thread. Returns the nanoseconds that a hit takes, or -errno. */
int64_t mr_breakpoints_measure(uint32_t stack_bytes);

/* Says why breakpoints cannot be set, and what would allow them. `code` is the negative errno. */
const char *mr_breakpoints_remedy(int code);
