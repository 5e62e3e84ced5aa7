/* An owner and its pages in one address space, for one page-out or from round to round. */
#pragma once

#include "disclaim/owner/owned_pages.h"
#include "model/round.h"

/* Zero it to start, and free it after an exec. */
struct mr_owner_memory {
    struct mr_owner owner;
    struct mr_owned_pages owned_pages; /* by the last survey */
    struct mr_owned_pages away; /* of earlier ones, the unlisted pages that are still in swap */
};

/* The tracker is read afresh, and the pages are searched unless no name matches. */
int mr_owner_memory_survey(struct mr_owner_memory *owner_memory, const struct mr_owner_names *names,
                           const struct mr_layout *layout, const struct mr_space *space,
                           const struct mr_process *process, const struct mr_pagemap *pagemap,
                           struct mr_error *error);

/* Once after each survey and its page-out: how much of the owner's memory is in swap by now. */
int mr_owner_memory_measure(struct mr_owner_memory *owner_memory, const struct mr_pagemap *pagemap,
                            struct mr_owner_reach *reach);

/* Its live blocks, and what it has touched of its anonymous mappings. */
static inline uint64_t mr_owner_memory_bytes(const struct mr_owner_memory *owner_memory)
{
    return owner_memory->owner.live + owner_memory->owned_pages.mapped;
}

void mr_owner_memory_free(struct mr_owner_memory *owner_memory);
