/* What periodic disclaim may page out, and how. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/units.h"
#include "disclaim/owner/owner.h"
#include "model/category.h"

struct mr_disclaim_options {
    uint32_t categories;          /* a bit for each that was named */
    bool all;                     /* also every category but the managed heap */
    bool automatic;               /* also those whose pages turn out to stay cold */
    bool gentle;                  /* mark pages cold, and leave the rest to the kernel */
    bool split_huge;              /* split hot transparent huge pages too */
    uint64_t rate;                /* bytes a second */
    double cost;                  /* the share of the time that a process may stall on refaults */
    int64_t pause;                /* the longest that the heap which is out may take to come back */
    struct mr_owner_names owners; /* also the pages that these libraries' blocks fill */
};
