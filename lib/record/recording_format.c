#include "record/recording_format.h"

#include <errno.h>

#include "base/array.h"

int mr_recorded_slots_join(struct mr_recorded_slots *slots, uint32_t slot)
{
    if (!MR_RESERVE(slots, (size_t)slot + 1))
        return -ENOMEM;
    while (slots->count <= slot)
        slots->items[slots->count++] = (struct mr_recorded_slot){0};
    if (!slots->items[slot].in_use)
        slots->items[slot] = (struct mr_recorded_slot){.in_use = true};
    return 0;
}

struct mr_recorded_slot *mr_recorded_slots_find(const struct mr_recorded_slots *slots,
                                                uint32_t slot)
{
    return slot < slots->count && slots->items[slot].in_use ? &slots->items[slot] : NULL;
}

void mr_recorded_heavy_init(struct mr_heavy *heavy)
{
    *heavy = (struct mr_heavy){0};
    for (int i = 0; i < MR_METRIC_COUNT; i++)
        heavy->metrics[i] = MR_ABSENT;
}
