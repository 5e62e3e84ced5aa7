#include "recording/format.h"

#include <errno.h>

#include "base/array.h"

int mr_recorded_slots_join(struct mr_recorded_slots *slots, uint32_t slot)
{
    if (!MR_EXTEND(slots, (size_t)slot + 1))
        return -ENOMEM;
    if (!slots->items[slot].in_use)
        slots->items[slot] = (struct mr_recorded_slot){.in_use = true};
    return 0;
}

struct mr_recorded_slot *mr_recorded_slots_find(const struct mr_recorded_slots *slots,
                                                uint32_t slot)
{
    return slot < slots->count && slots->items[slot].in_use ? &slots->items[slot] : NULL;
}

int mr_recorded_places_add(struct mr_recorded_places *places, const struct mr_place *place)
{
    if (!MR_EXTEND(places, places->next + 1))
        return -ENOMEM;
    places->items[places->next] = *place;
    places->next = (places->next + 1) % MR_RECORDED_PLACES_MAX;
    return 0;
}
