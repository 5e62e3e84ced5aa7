/* Narrows a selection to what the process left alone for a while. */
#pragma once

#include "disclaim/select.h"
#include "proc/pages/idle.h"

struct mr_idle_method_info {
    const char *name;  /* stable, for scripts */
    const char *grain; /* the smallest unit that it can test */
    const char *how, *disturbs;
};

extern const struct mr_idle_method_info mr_idle_methods[MR_IDLE_METHOD_COUNT];

/* Zero it and set `duration` to start; free `unused`. */
struct mr_idle_filter {
    int64_t duration;
    enum mr_idle_method method; /* MR_IDLE_NONE if the selection was not watched */
    struct mr_spans unused;
};

/*
 * Watches the selection for the whole duration, unless it is empty or cannot be paged out anyway.
 * Reading the process's memory meanwhile, as a snapshot does, would count as use.
 */
int mr_idle_filter_watch(struct mr_idle_filter *idle_filter, const struct mr_selection *selection,
                         const struct mr_layout *layout, const struct mr_process *process,
                         const struct mr_pagemap *pagemap, struct mr_error *error);

/* Leaves in `picks` what was idle, and appends the rest to `used`. 0 or -ENOMEM. */
int mr_idle_filter_narrow(const struct mr_idle_filter *idle_filter, struct mr_picks *picks,
                          struct mr_picks *used);

/* Says why a watch failed with the negative errno `result`, and returns that. */
int mr_idle_describe_failure(struct mr_error *error, int result, const struct mr_process *process);
