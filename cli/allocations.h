/* The options of `report` that look into a tracked run: a difference, or folded stacks. */
#pragma once

#include "cli/output.h"

/* Zero it to start. */
struct cli_allocation_view {
    const char *baseline; /* PHASE, FILE or FILE:PHASE */
    const char *phase;
    bool allocated;
};

/* True if the result is cli_allocation_view_deliver()'s to write. `output` is settled. */
bool cli_allocation_view_wanted(const struct cli_allocation_view *view,
                                const struct cli_output *output);

/* Before the work: refuses what does not go together. An exit status, as is the next. */
int cli_allocation_view_check(const struct cli_allocation_view *view,
                              const struct cli_output *output);

/* `report` is that of the recording `input`. */
int cli_allocation_view_deliver(const struct cli_allocation_view *view,
                                const struct cli_output *output, const char *input,
                                const struct mr_report *report);
