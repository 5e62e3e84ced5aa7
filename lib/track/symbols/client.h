/* Starts the reader in a sandbox, opens files for it, and checks everything that it says. */
#pragma once

#include "proc/sandbox.h"
#include "track/symbols/messages.h"

#define MR_READER_RESTARTS_MAX 8

/* Where to look, in order. Either may be NULL. */
struct mr_roots {
    const struct mr_process *target, *recorder;
    uint64_t address; /* of the module in the target, or 0 */
};

/* Zero it to start, and stop its sandbox at the end. */
struct mr_reader_client {
    struct mr_sandbox sandbox;
    const char *problem; /* of the last request, as mr_symbols_problem() gives it */
    struct mr_symbol found[MR_SYMBOLS_INLINED_MAX]; /* valid until the next request */
    size_t count;

    /* The rest is private. */
    unsigned starts;
    char refusal[160]; /* why no sandbox can be set up, or "" */
    struct mr_reader_reply reply;
};

/*
 * These set `problem`, and return 0 if the reader answered. They return -ECHILD if it died, hung or
 * broke the protocol, and has been stopped; and -ENOTSUP if none can be started.
 */
int mr_reader_open(struct mr_reader_client *client, size_t index,
                   const struct mr_symbols_file *name, struct mr_roots roots);

/* The running reader must have opened the file. Sets `found` and `count`, which is at least 1. */
int mr_reader_look_up(struct mr_reader_client *client, size_t index, uint64_t offset);

/* Sets `found` and `count` too. */
int mr_reader_demangle(struct mr_reader_client *client, const char *symbol);
