/* What `doctor` and `cold` say of the host's swap: what it is, how fast, and what it frees. */
#pragma once

#include "base/buffer.h"
#include "proc/pages/swap_areas.h"

struct mr_swap_survey {
    struct mr_swap_areas areas;
    struct mr_swap_yield yield;
    int64_t fault_time; /* of reading a page back; 0 if it was not measured */
    bool too_slow;      /* for `--disclaim auto`; with no `fault_time`, its writes timed out */
};

/* Where there is swap, this pages out a little of our own memory to time it. */
void mr_swap_survey_take(struct mr_swap_survey *survey);

static inline bool mr_swap_survey_has_speed(const struct mr_swap_survey *survey)
{
    return survey->fault_time || survey->too_slow;
}

/* Each appends a sentence. The last two are only for a host that has room in swap. */
void mr_swap_survey_put_areas(struct mr_buffer *out, const struct mr_swap_survey *survey);
void mr_swap_survey_put_speed(struct mr_buffer *out, const struct mr_swap_survey *survey);
void mr_swap_survey_put_yield(struct mr_buffer *out, const struct mr_swap_survey *survey);
