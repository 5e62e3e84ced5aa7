/* What periodic disclaim may take, and how. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/units.h"
#include "model/category.h"

#define MR_TERMS_RATE (128 * MR_MIB)
#define MR_TERMS_RATE_MIN (64 * MR_KIB)
#define MR_TERMS_PERIOD (5 * MR_SECOND)
#define MR_TERMS_PERIOD_MIN (10 * MR_MILLISECOND)

struct mr_terms {
    uint32_t categories; /* a bit for each that was named */
    bool all;            /* and all but the managed heap */
    bool automatic;      /* and those that turn out to pay */
    bool gentle;         /* mark pages cold, and leave the rest to the kernel */
    bool split_huge;     /* take transparent huge pages too */
    uint64_t rate;       /* bytes a second */
};
