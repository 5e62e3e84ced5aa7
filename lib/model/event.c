#include "model/event.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "base/units.h"

/* Returns a copy in one allocation, which holds the pointers and then their strings. */
static char **copy_command(char *const argv[])
{
    size_t count = 0, text_bytes = 0;

    for (; argv[count]; count++)
        text_bytes += strlen(argv[count]) + 1;

    char **copy = malloc((count + 1) * sizeof(*copy) + text_bytes);
    if (!copy)
        return NULL;

    char *text = (char *)&copy[count + 1];
    for (size_t i = 0; i < count; i++) {
        copy[i] = text;
        text = stpcpy(text, argv[i]) + 1;
    }
    copy[count] = NULL;
    return copy;
}

int mr_target_set_command(struct mr_target *target, char *const argv[])
{
    char **copy = argv ? copy_command(argv) : NULL;

    if (argv && !copy)
        return -ENOMEM;
    free(target->command);
    target->command = copy;
    return 0;
}

void mr_target_free(struct mr_target *target)
{
    free(target->command);
    target->command = NULL;
}

double mr_owner_reach_share(struct mr_owner_reach reach)
{
    return reach.owned ? (double)reach.reached / (double)reach.owned : NAN;
}

/* The parts are read one after another, and so may add up to a little more than the whole. */
uint64_t mr_round_really_free(const struct mr_round *round)
{
    const uint64_t in_ram[] = {round->in_page_cache, round->in_swap_cache, round->in_zram};
    uint64_t rest = round->out;

    for (size_t i = 0; i < MR_COUNT_OF(in_ram); i++) {
        if (rest == MR_ABSENT || in_ram[i] == MR_ABSENT)
            return MR_ABSENT;
        rest -= MR_MIN(in_ram[i], rest);
    }
    return rest;
}

void mr_round_add_page_locations(struct mr_round *sum, const struct mr_round *more)
{
    sum->out = mr_bytes_add(sum->out, more->out);
    sum->in_page_cache = mr_bytes_add(sum->in_page_cache, more->in_page_cache);
    sum->in_swap_cache = mr_bytes_add(sum->in_swap_cache, more->in_swap_cache);
    sum->in_zram = mr_bytes_add(sum->in_zram, more->in_zram);
    sum->in_swap = mr_bytes_add(sum->in_swap, more->in_swap);
}

void mr_round_clear_page_locations(struct mr_round *round, uint64_t value)
{
    round->out = round->in_page_cache = round->in_swap_cache = value;
    round->in_zram = round->in_swap = value;
}

void mr_round_add(struct mr_round *sum, const struct mr_round *more)
{
    sum->held |= more->held;
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        sum->paged_out[i] += more->paged_out[i];
        sum->refaulted[i] += more->refaulted[i];
    }
    sum->major_faults = mr_bytes_add(sum->major_faults, more->major_faults);
    sum->stall = mr_bytes_add(sum->stall, more->stall);
    for (int i = 0; i < MR_SKIP_COUNT; i++)
        sum->skipped[i] += more->skipped[i];
    mr_round_add_page_locations(sum, more);
    sum->owner.owned += more->owner.owned;
    sum->owner.reached += more->owner.reached;
}

const char *const mr_detail_names[MR_DETAIL_COUNT] = {
    [MR_DETAIL_AUTO] = "auto",
    [MR_DETAIL_FULL] = "full",
    [MR_DETAIL_ROLLUP] = "rollup",
    [MR_DETAIL_LIGHT] = "light",
};

const char *const mr_outcome_names[MR_OUTCOME_COUNT] = {
    [MR_OUTCOME_OK] = "ok",
    [MR_OUTCOME_COMMAND_FAILED] = "command_failed",
    [MR_OUTCOME_OVER_BUDGET] = "over_budget",
    [MR_OUTCOME_ERROR] = "error",
};

struct mr_heavy mr_heavy_absent(void)
{
    struct mr_heavy heavy = {0};

    mr_metrics_clear(heavy.metrics);
    return heavy;
}

void mr_heavy_drop_lists(struct mr_heavy *heavy)
{
    heavy->counters = (struct mr_counter_list){0};
    heavy->processes = (struct mr_process_pss_list){0};
}
