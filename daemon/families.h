/* The metrics that each target has. */
#pragma once

#include "readout.h"

struct mr_family {
    const char *name; /* after "memrecorder_"; a counter's ends in "_total", and a gauge's not */
    const char *help;

    /* One of the three is set. They give NaN for what was not measured. */
    double (*of_target)(const struct mr_target_readout *target);
    double (*of_category)(const struct mr_target_readout *target, enum mr_category category);
    double (*of_field)(const struct mr_target_readout *target, size_t field);
    size_t field;
};

extern const struct mr_family mr_families[]; /* ends with a NULL name */

double mr_family_value(uint64_t figure); /* NaN for MR_ABSENT */
