#include "model/shift.h"

#include <string.h>

#include "base/macros.h"

#define ALIKE_MAX 4

void mr_place_search_offer(struct mr_place_search *search, const struct mr_place *known,
                           size_t index)
{
    const struct mr_place *place = search->place;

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

bool mr_place_search_found(const struct mr_place_search *search)
{
    return search->alike >= ALIKE_MAX || (search->alike > 0 && search->distance == 0);
}

void mr_place_widen(struct mr_place *place, const struct mr_place *other)
{
    place->start = MR_MIN(place->start, other->start);
    place->end = MR_MAX(place->end, other->end);
}

void mr_shifts_add(struct mr_shifts *shifts, const struct mr_shift *shift)
{
    struct mr_place_search search = {.place = &shift->place};
    struct mr_shift *least = shifts->items;

    for (size_t i = 0; i < shifts->count; i++) {
        mr_place_search_offer(&search, &shifts->items[i].place, i);
        if (llabs(shifts->items[i].bytes) < llabs(least->bytes))
            least = &shifts->items[i];
    }
    if (mr_place_search_found(&search)) {
        mr_place_widen(&shifts->items[search.nearest].place, &shift->place);
        shifts->items[search.nearest].bytes += shift->bytes;
    } else if (shifts->count < MR_SHIFTS_MAX) {
        shifts->items[shifts->count++] = *shift;
    } else if (llabs(shift->bytes) > llabs(least->bytes)) {
        *least = *shift;
    }
}
