/* A finding says why some of the memory is there, and what would make it smaller. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"
#include "model/warning.h"

/* An environment variable that applies a remedy, which `memrecorder tune` can try. */
struct mr_variable {
    char name[32], value[192];
    uint64_t saves; /* or MR_ABSENT */

    /* If it limits the heap: the limit, and the live heap that this was chosen for. Otherwise 0. */
    uint64_t heap_limit, heap_live;
};

#define MR_VARIABLES_MAX 4

struct mr_finding {
    char cause[32]; /* stable, for scripts */
    uint64_t bytes;
    uint64_t saves;    /* by the remedy; MR_ABSENT if that cannot be estimated */
    char message[640]; /* the evidence */
    char advice[400];  /* what the remedy does, and what it costs */
    char remedy[512];  /* one line to paste: a variable, a command, or a line of code */

    /* These are alternatives. If the remedy is a variable, it is the first. */
    struct mr_variable variables[MR_VARIABLES_MAX];
    size_t variable_count;
};

/* Zero it to start. */
#define MR_FINDINGS_MAX 32
struct mr_findings {
    struct mr_finding *items; /* the largest first */
    size_t count, capacity;
};

/* Inserts a copy by its size, unless there are MR_FINDINGS_MAX. Returns 0 or -ENOMEM. */
int mr_findings_add(struct mr_findings *findings, const struct mr_finding *finding);

const struct mr_finding *mr_findings_find(const struct mr_findings *findings, const char *cause);
void mr_findings_free(struct mr_findings *findings);

/* For text that shows both: adds to `rest` the warnings that no finding repeats. */
void mr_findings_other_warnings(const struct mr_findings *findings, const struct mr_warnings *all,
                                struct mr_warnings *rest);

/* Appends NAME=VALUE for a shell. */
void mr_variable_put(struct mr_buffer *out, const char *name, const char *value);
