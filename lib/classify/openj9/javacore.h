/* What a javacore says of an OpenJ9's memory. Nothing else is kept: its environment has secrets. */
#pragma once

#include "base/error.h"
#include "classify/areas.h"

#define MR_JAVACORE_LINE_MAX (4 << 20) /* a class path is one line */
#define MR_JAVACORE_AREAS_MAX (1 << 21)

/* Zero it to start. */
struct mr_javacore {
    const char *path;
    pid_t pid;     /* in its own namespace; 0 if the file does not say */
    bool is_whole; /* it has its last section */
    struct mr_areas areas;
    struct mr_gauges gauges; /* NATIVEMEMINFO */
    struct mr_arena labels;
};

/* "-" is standard input. `path` must outlive `core`, which the caller frees after a failure too. */
int mr_javacore_load(struct mr_javacore *core, const char *path, struct mr_error *error);
void mr_javacore_free(struct mr_javacore *core);

/*
 * -EXDEV, and why, if another process than that of `space` wrote it. `pid` is the process's id in
 * its own namespace, or 0 if that is not known.
 */
int mr_javacore_match(const struct mr_javacore *core, const struct mr_space *space, pid_t pid,
                      struct mr_error *error);
