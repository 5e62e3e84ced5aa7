/* The options of record and bench that count allocations. */
#pragma once

#include "cli/cli.h"
#include "track/library.h"

enum cli_tracking_option_id {
    CLI_TRACK = CLI_TRACKING_FIRST,
    CLI_TRACK_SAMPLE,
    CLI_TRACK_THREAD,
    CLI_TRACKING_END,
};

/* clang-format off */
#define CLI_TRACKING_OPTIONS \
    {CLI_TRACK, "track", "[=summary|detail]", \
     "count the program's mallocs by library; detail adds call stacks"}, \
    {CLI_TRACK_SAMPLE, "track-sample", "SIZE", \
     "mean bytes allocated between sampled stacks (512K); 1 samples every allocation"}, \
    {CLI_TRACK_THREAD, "track-thread", NULL, "give the tracker a thread, to trim an idle program"}
/* clang-format on */

bool cli_tracking_owns(const struct cli_option *option);
int cli_tracking_take(struct mr_tracking *tracking, const struct cli_option *option,
                      const char *value);

/* After the last option: fills in the mode, and finds the library if a command is `launched`. */
int cli_tracking_settle(struct mr_tracking *tracking, const struct cli_command *command,
                        bool launched);
