#include "model/event.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "base/units.h"
#include "model/metric.h"

/* One allocation: the pointers, then their strings. */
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
    mr_round_add_page_locations(sum, more);
    sum->owner.owned += more->owner.owned;
    sum->owner.reached += more->owner.reached;
}

#define ALIKE_MAX 4

void mr_region_search_offer(struct mr_region_search *search, const struct mr_shift_region *known,
                            size_t index)
{
    const struct mr_shift_region *place = search->place;

    if (known->pid != place->pid || known->category != place->category ||
        strcmp(known->label, place->label) != 0)
        return;

    uint64_t low = MR_MIN(known->end, place->end);
    uint64_t high = MR_MAX(known->start, place->start);
    uint64_t distance = high > low ? high - low : 0;
    if (search->alike++ == 0 || distance < search->distance) {
        search->nearest = index;
        search->distance = distance;
    }
}

bool mr_region_search_found(const struct mr_region_search *search)
{
    return search->alike >= ALIKE_MAX || (search->alike > 0 && search->distance == 0);
}

void mr_shift_region_widen(struct mr_shift_region *place, const struct mr_shift_region *other)
{
    place->start = MR_MIN(place->start, other->start);
    place->end = MR_MAX(place->end, other->end);
}

void mr_shifts_add(struct mr_shifts *shifts, const struct mr_shift *shift)
{
    struct mr_region_search search = {.place = &shift->place};
    struct mr_shift *least = shifts->items;

    for (size_t i = 0; i < shifts->count; i++) {
        mr_region_search_offer(&search, &shifts->items[i].place, i);
        if (llabs(shifts->items[i].bytes) < llabs(least->bytes))
            least = &shifts->items[i];
    }
    if (mr_region_search_found(&search)) {
        mr_shift_region_widen(&shifts->items[search.nearest].place, &shift->place);
        shifts->items[search.nearest].bytes += shift->bytes;
    } else if (shifts->count < MR_SHIFTS_MAX) {
        shifts->items[shifts->count++] = *shift;
    } else if (llabs(shift->bytes) > llabs(least->bytes)) {
        *least = *shift;
    }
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
