#include "disclaim/zones.h"

#include <errno.h>

#include "base/containers.h"
#include "disclaim/periodic/policy.h"
#include "disclaim/select.h"

int mr_zones_of_layout(struct mr_zones *zones, const struct mr_layout *layout, uint64_t page_size)
{
    struct mr_selector all = {.kind = MR_SELECT_ALL};
    const struct mr_selection selection = {.items = &all, .count = 1};
    struct mr_picks picks = {0};
    bool has_memory = mr_select_pages(&picks, &selection, layout, page_size) == 0;

    MR_FOR_EACH(pick, &picks) {
        for (uint64_t at = pick->span.start; has_memory && at < pick->span.end;) {
            struct mr_zone zone = {{at, pick->span.end}, pick->category, false};

            if (pick->category == MR_HEAP)
                zone.is_old = mr_generation_at(layout, page_size, &zone.span) == MR_GENERATION_OLD;
            has_memory = MR_APPEND(zones, zone) == 0;
            at = zone.span.end;
        }
    }
    free(picks.items);
    return has_memory ? 0 : -ENOMEM;
}

size_t mr_zones_seek(const struct mr_zones *zones, uint64_t address)
{
    return MR_SEEK(zone, zones, zone->span.end > address);
}
