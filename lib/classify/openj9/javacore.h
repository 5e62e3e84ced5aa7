/* What a javacore says of an OpenJ9's memory. Nothing else is kept: its environment has secrets. */
#pragma once

#include "base/error.h"
#include "classify/classifier.h"

/* Zero it to start. */
struct mr_javacore {
    const char *path;
    pid_t pid;        /* in its own namespace; 0 if the file does not say */
    bool is_complete; /* it has its last section */
    struct mr_claims ranges;
    struct mr_counter_list counters; /* from NATIVEMEMINFO */
    struct mr_arena labels;
};

/* "-" is standard input. `path` must outlive `core`, which the caller frees after a failure too. */
int mr_javacore_load(struct mr_javacore *core, const char *path, struct mr_error *error);
void mr_javacore_free(struct mr_javacore *core);

/*
 * Fails with -EXDEV if the process that has `space` did not write the javacore. `pid` is that
 * process's id in its own namespace, or 0 if that is not known.
 */
int mr_javacore_match(const struct mr_javacore *core, const struct mr_space *space, pid_t pid,
                      struct mr_error *error);
