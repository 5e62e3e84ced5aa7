/* A curve of any length in a fixed number of steps, which merge in pairs as the run goes on. */
#pragma once

#include "analyze/report.h"

/* A straight part of a curve. */
struct mr_stretch {
    int64_t start, end;
    uint64_t from, to; /* bytes at either end */
};

/* Zero it to start. */
struct mr_outline {
    unsigned doublings; /* of the step, from a microsecond */
    struct mr_outline_step {
        double area; /* byte-nanoseconds */
        int64_t time;
    } steps[MR_TIMELINE_MAX];
};

void mr_outline_add(struct mr_outline *outline, const struct mr_stretch *stretch);

/* From 0 to `end`. Outlines of one run get the same steps. */
void mr_outline_timeline(struct mr_outline *outline, int64_t end, struct mr_timeline *timeline);
