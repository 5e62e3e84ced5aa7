/* What both programs set up in their own process: standard streams, limits and signals. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Opens /dev/null for a closed stream. The next file that we open would otherwise get its text. */
void mr_startup_hold_standard_streams(void);

/* A write to a closed pipe, or past the file size limit, is then an error. Children inherit it. */
void mr_startup_ignore_write_signals(void);

/*
 * Raises the limit on descriptors, as each watched process takes a few, and keeps our own memory
 * small. Children inherit the limit. Watching also works if this fails.
 */
void mr_startup_prepare_to_watch(void);

/* Signals, read from a signalfd by the event loop. */
struct mr_signals {
    int fd;                /* polls readable when one has come */
    sigset_t original;     /* the mask that we were started with */
    bool ignored_children; /* we were started with CHLD ignored */
};

/*
 * Takes INT, TERM and CHLD, and HUP unless it is ignored, as under nohup. INT is taken even if it
 * is ignored, as a shell does that to every background job. PIPE and XFSZ are only blocked. Call it
 * before there are other threads.
 */
int mr_signals_open(struct mr_signals *signals);

/* The signals stay blocked. */
void mr_signals_close(struct mr_signals *signals);

/* Returns the next signal's number, or 0. A signal `from_terminal` went to the whole job. */
int mr_signals_next(const struct mr_signals *signals, bool *from_terminal);

/* For a child, between fork and exec: puts back what we were started with. */
void mr_signals_restore(const struct mr_signals *signals);
