/* The metrics that each target has. */
#pragma once

#include "daemon/metrics/readout.h"

struct daemon_family {
    const char *name; /* after "memrecorder_"; a counter's ends in "_total", and a gauge's not */
    const char *help;

    /* One of the three is set. They give NaN for what was not measured. */
    double (*of_target)(const struct daemon_target_readout *target);
    double (*of_category)(const struct daemon_target_readout *target, enum mr_category category);
    double (*of_field)(const struct daemon_target_readout *target, size_t field);
    size_t field;
};

extern const struct daemon_family daemon_families[]; /* ends with a NULL name */

double daemon_family_value(uint64_t figure); /* NaN for MR_ABSENT */
