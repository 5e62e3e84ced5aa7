/* The options of record and bench that act on the target. */
#pragma once

#include "cli.h"
#include "run/upkeep.h"

enum cli_upkeep_option_id {
    CLI_UPKEEP_FIRST = CLI_OWN_OPTIONS + 500,
    CLI_DISCLAIM = CLI_UPKEEP_FIRST + MR_UPKEEP_DISCLAIM,
    CLI_DISCLAIM_OWNER = CLI_UPKEEP_FIRST + MR_UPKEEP_OWNER,
    CLI_DISCLAIM_EVERY = CLI_UPKEEP_FIRST + MR_UPKEEP_EVERY,
    CLI_DISCLAIM_AFTER = CLI_UPKEEP_FIRST + MR_UPKEEP_AFTER,
    CLI_DISCLAIM_RATE = CLI_UPKEEP_FIRST + MR_UPKEEP_RATE,
    CLI_DISCLAIM_GENTLE = CLI_UPKEEP_FIRST + MR_UPKEEP_GENTLE,
    CLI_DISCLAIM_SPLIT_HUGE = CLI_UPKEEP_FIRST + MR_UPKEEP_SPLIT_HUGE,
    CLI_TRIM_EVERY = CLI_UPKEEP_FIRST + MR_UPKEEP_TRIM_EVERY,
    CLI_UPKEEP_END = CLI_UPKEEP_FIRST + MR_UPKEEP_SETTING_COUNT,
};

/* clang-format off */
#define CLI_UPKEEP_OPTIONS \
    {CLI_DISCLAIM, "disclaim", "CATEGORY,...", \
     "page out their cold pages periodically; auto picks the categories that pay, and all is " \
     "all but the heap"}, \
    {CLI_DISCLAIM_OWNER, "disclaim-owner", "LIBRARY", \
     "likewise the pages that its blocks fill; implies --track"}, \
    {CLI_DISCLAIM_EVERY, "disclaim-every", "TIME", "between rounds (5s); alone, it means auto"}, \
    {CLI_DISCLAIM_AFTER, "disclaim-after", "TIME", "first round or trim (the end of start-up)"}, \
    {CLI_DISCLAIM_RATE, "disclaim-rate", "SIZE", "the most to page out in a second (128M)"}, \
    {CLI_DISCLAIM_GENTLE, "disclaim-gentle", NULL, "only mark pages cold, for the kernel to take"}, \
    {CLI_DISCLAIM_SPLIT_HUGE, "disclaim-split-huge", NULL, "take transparent huge pages too"}, \
    {CLI_TRIM_EVERY, "trim-every", "TIME", "have the allocator give back its free pages"}
/* clang-format on */

bool cli_upkeep_owns(const struct cli_option *option);
int cli_upkeep_take(struct mr_upkeep *upkeep, const struct cli_option *option, const char *value);

/* After the last option: fills in the defaults. */
int cli_upkeep_settle(struct mr_upkeep *upkeep, const struct cli_command *command);
