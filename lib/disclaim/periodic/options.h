/* What periodic disclaim may take, and how. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/units.h"
#include "disclaim/owner/owner.h"
#include "model/category.h"

#define MR_DISCLAIM_RATE (128 * MR_MIB)
#define MR_DISCLAIM_RATE_MIN (64 * MR_KIB)

struct mr_disclaim_options {
    uint32_t categories;          /* a bit for each that was named */
    bool all;                     /* and all but the managed heap */
    bool automatic;               /* and those that turn out to pay */
    struct mr_owner_names owners; /* and the pages that these fill */
    bool gentle;                  /* mark pages cold, and leave the rest to the kernel */
    bool split_huge;              /* take transparent huge pages too */
    uint64_t rate;                /* bytes a second */
};

/* Adds a list such as "auto, heap". 0, -EINVAL or -ENOMEM. */
int mr_disclaim_options_add(struct mr_disclaim_options *options, const char *list,
                            struct mr_error *error);
