#include "analyze/curve/tally.h"

#include <errno.h>

#include "base/array.h"
#include "base/units.h"

bool mr_tally_has(const struct mr_tally *tally, uint32_t slot)
{
    return slot < tally->count && tally->items[slot].joined;
}

static void replace(struct mr_tally_sum *sum, uint64_t before, uint64_t now)
{
    sum->absent_parts = sum->absent_parts - (before == MR_ABSENT) + (now == MR_ABSENT);
    sum->bytes = sum->bytes - (before == MR_ABSENT ? 0 : before) + (now == MR_ABSENT ? 0 : now);
}

/* A process that leaves has a reading of 0. */
static void update(struct mr_tally *tally, const struct mr_reading *reading, bool stays)
{
    if (!mr_tally_has(tally, reading->slot))
        return;

    struct mr_tally_member *member = &tally->items[reading->slot];
    tally->joined -= !stays;
    tally->counted = tally->counted - member->counted + stays;
    replace(&tally->rss, member->rss, reading->rss);
    replace(&tally->swap, member->swap, reading->swap);
    *member = (struct mr_tally_member){member->pid, stays, stays, reading->rss, reading->swap};
}

static int take_join(struct mr_tally *tally, const struct mr_join *join)
{
    if (!MR_EXTEND(tally, (size_t)join->slot + 1))
        return -ENOMEM;

    struct mr_tally_member *member = &tally->items[join->slot];
    tally->joined += !member->joined;
    member->joined = true;
    member->pid = join->pid;
    return 0;
}

int mr_tally_take(struct mr_tally *tally, const struct mr_event *event)
{
    if (event->kind == MR_EVENT_JOIN)
        return take_join(tally, &event->join);
    if (event->kind == MR_EVENT_LEAVE)
        update(tally, &(struct mr_reading){.slot = event->leave}, false);
    for (size_t i = 0; event->kind == MR_EVENT_LIGHT && i < event->light.count; i++)
        update(tally, &event->light.changed[i], true);
    return 0;
}

uint64_t mr_tally_bytes(struct mr_tally_sum sum)
{
    return sum.absent_parts ? MR_ABSENT : sum.bytes;
}

void mr_tally_free(struct mr_tally *tally)
{
    free(tally->items);
    *tally = (struct mr_tally){0};
}
