/*
 * Periodic disclaim's search for the named libraries. One may be in a single process of a tree, so
 * a miss is judged only once all have had their round.
 */
#pragma once

#include "disclaim/owner/owner_memory.h"
#include "model/warning.h"

/* Zero it to start. The processes of a tree share one. */
struct mr_owner_search {
    uint32_t found;         /* a bit for each name */
    struct mr_error reason; /* why the others were not, or "" before the first survey */
    bool saw_tracker;
};

/* Surveys one process. That it is untracked, or lacks a library, is no error: -ESRCH or -ENOMEM. */
int mr_owner_search_survey(struct mr_owner_search *search, const struct mr_owner_names *names,
                           struct mr_owner_memory *memory, const struct mr_layout *layout,
                           const struct mr_space *space, const struct mr_process *process,
                           const struct mr_pagemap *pagemap);

/* After all processes have had a round: warns if a name is in none of them. */
void mr_owner_search_warn(const struct mr_owner_search *search, const struct mr_owner_names *names,
                          struct mr_warnings *warnings);
