/* An owner and its holdings in one address space, for one page-out or from round to round. */
#pragma once

#include "disclaim/holdings.h"
#include "model/round.h"

/* Zero it to start, and free it after an exec. */
struct mr_estate {
    struct mr_owner owner;
    struct mr_holdings holdings; /* by the last survey */
    struct mr_holdings away;     /* of earlier ones, the unlisted pages that are still in swap */
};

/* The tracker is read afresh, and the pages are searched unless no name matches. */
int mr_estate_survey(struct mr_estate *estate, const struct mr_owner_names *names,
                     const struct mr_layout *layout, const struct mr_space *space,
                     const struct mr_process *process, const struct mr_pagemap *pagemap,
                     struct mr_error *error);

/* Once after each survey and its page-out: how much of the owner's memory is in swap by now. */
int mr_estate_measure(struct mr_estate *estate, const struct mr_pagemap *pagemap,
                      struct mr_owner_reach *reach);

/* Its live blocks, and what it has touched of its anonymous mappings. */
static inline uint64_t mr_estate_bytes(const struct mr_estate *estate)
{
    return estate->owner.live + estate->holdings.mapped;
}

void mr_estate_free(struct mr_estate *estate);
