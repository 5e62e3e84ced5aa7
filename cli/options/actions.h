/* The options of record and bench that act on the target. */
#pragma once

#include "cli/cli.h"
#include "watch/action_options.h"

enum cli_actions_option_id {
    CLI_DISCLAIM = CLI_ACTIONS_FIRST + MR_ACTION_DISCLAIM,
    CLI_DISCLAIM_OWNER = CLI_ACTIONS_FIRST + MR_ACTION_OWNER,
    CLI_DISCLAIM_EVERY = CLI_ACTIONS_FIRST + MR_ACTION_EVERY,
    CLI_DISCLAIM_AFTER = CLI_ACTIONS_FIRST + MR_ACTION_AFTER,
    CLI_DISCLAIM_RATE = CLI_ACTIONS_FIRST + MR_ACTION_RATE,
    CLI_DISCLAIM_GENTLE = CLI_ACTIONS_FIRST + MR_ACTION_GENTLE,
    CLI_DISCLAIM_SPLIT_HUGE = CLI_ACTIONS_FIRST + MR_ACTION_SPLIT_HUGE,
    CLI_TRIM_EVERY = CLI_ACTIONS_FIRST + MR_ACTION_TRIM_EVERY,
    CLI_ACTIONS_END = CLI_ACTIONS_FIRST + MR_ACTION_SETTING_COUNT,
};

/* clang-format off */
#define CLI_ACTIONS_OPTIONS \
    {CLI_DISCLAIM, "disclaim", "CATEGORY,...", \
     "page out their cold pages periodically; auto picks the categories that stay cold, " \
     "all is everything but the heap"}, \
    {CLI_DISCLAIM_OWNER, "disclaim-owner", "LIBRARY", \
     "likewise for the pages that this library's blocks fill; implies --track"}, \
    {CLI_DISCLAIM_EVERY, "disclaim-every", "TIME", \
     "time between rounds (5s); alone, it means --disclaim auto"}, \
    {CLI_DISCLAIM_AFTER, "disclaim-after", "TIME", \
     "delay before the first round or trim (until start-up ends)"}, \
    {CLI_DISCLAIM_RATE, "disclaim-rate", "SIZE", "the most to page out in a second (128M)"}, \
    {CLI_DISCLAIM_GENTLE, "disclaim-gentle", NULL, \
     "only mark pages cold, for the kernel to reclaim"}, \
    {CLI_DISCLAIM_SPLIT_HUGE, "disclaim-split-huge", NULL, "page out transparent huge pages too"}, \
    {CLI_TRIM_EVERY, "trim-every", "TIME", "make the allocator release its free pages this often"}
/* clang-format on */

bool cli_actions_owns(const struct cli_option *option);
int cli_actions_take(struct mr_action_options *actions, const struct cli_option *option,
                     const char *value);

/* After the last option: fills in the defaults. */
int cli_actions_settle(struct mr_action_options *actions, const struct cli_command *command);
