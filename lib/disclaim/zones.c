#include "disclaim/zones.h"

#include <errno.h>

#include "base/containers.h"
#include "disclaim/select.h"

static bool add_zone(struct mr_zones *zones, struct mr_zone zone)
{
    if (zone.span.start >= zone.span.end)
        return true;

    struct mr_zone *added = MR_PUSH(zones);

    if (added)
        *added = zone;
    return added != NULL;
}

int mr_zones_of_layout(struct mr_zones *zones, const struct mr_layout *layout, uint64_t page_size)
{
    struct mr_selector all = {.kind = MR_SELECT_ALL};
    const struct mr_selection selection = {.items = &all, .count = 1};
    const struct mr_spans *old = &layout->old_generation;
    struct mr_picks picks = {0};
    bool has_memory = mr_select_pages(&picks, &selection, layout, page_size) == 0;
    size_t next = 0;

    MR_FOR_EACH(pick, &picks) {
        for (uint64_t at = pick->span.start; has_memory && at < pick->span.end;) {
            const struct mr_span span = next < old->count
                                            ? mr_span_round_in(old->items[next], page_size)
                                            : (struct mr_span){UINT64_MAX, UINT64_MAX};
            const bool is_old = span.start <= at;
            const uint64_t end = MR_MIN(is_old ? span.end : span.start, pick->span.end);

            if (span.end <= at) {
                next++;
                continue;
            }
            has_memory = add_zone(zones, (struct mr_zone){{at, end}, pick->category, is_old});
            at = end;
        }
    }
    free(picks.items);
    return has_memory ? 0 : -ENOMEM;
}

size_t mr_zones_seek(const struct mr_zones *zones, uint64_t address)
{
    size_t low = 0, high = zones->count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;

        if (zones->items[middle].span.end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
