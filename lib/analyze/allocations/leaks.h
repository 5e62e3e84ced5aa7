/* Whether an account's live bytes look like a leak. docs/leaks.md has the rules. */
#pragma once

#include "analyze/allocations/allocation_report.h"

/* An account over time: at least one point, and times never go back. */
struct mr_course {
    size_t count;
    struct mr_course_point {
        int64_t time;
        uint64_t bytes;
        uint64_t low; /* the least since the point before */
    } points[MR_ACCOUNT_STEPS];
    bool fell;             /* from any one sample to the next */
    uint64_t sample_bytes; /* if its bytes are estimates; else 0 */
};

/* The least-squares slope in bytes a second; NaN if the course took no time. */
double mr_course_growth(const struct mr_course *course);

struct mr_suspicion mr_course_judge(const struct mr_course *course);
