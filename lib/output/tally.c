#include "output/tally.h"

#include <errno.h>

#include "base/array.h"
#include "base/units.h"

static void replace(struct mr_tally_sum *sum, uint64_t before, uint64_t now)
{
    sum->absent = sum->absent - (before == MR_ABSENT) + (now == MR_ABSENT);
    sum->bytes = sum->bytes - (before == MR_ABSENT ? 0 : before) + (now == MR_ABSENT ? 0 : now);
}

static void set(struct mr_tally *tally, const struct mr_reading *reading, bool counted)
{
    struct mr_tally_member *member = &tally->items[reading->slot];

    tally->counted = tally->counted - member->counted + counted;
    replace(&tally->rss, member->rss, reading->rss);
    replace(&tally->swap, member->swap, reading->swap);
    *member = (struct mr_tally_member){member->pid, counted, reading->rss, reading->swap};
}

int mr_tally_take(struct mr_tally *tally, const struct mr_event *event)
{
    if (event->kind == MR_EVENT_JOIN) {
        if (!MR_RESERVE(tally, (size_t)event->join.slot + 1))
            return -ENOMEM;
        while (tally->count <= event->join.slot)
            tally->items[tally->count++] = (struct mr_tally_member){0};
        tally->items[event->join.slot].pid = event->join.pid;
    } else if (event->kind == MR_EVENT_LEAVE) {
        set(tally, &(struct mr_reading){.slot = event->leave}, false);
    } else if (event->kind == MR_EVENT_LIGHT) {
        for (size_t i = 0; i < event->light.count; i++)
            set(tally, &event->light.changed[i], true);
    }
    return 0;
}

struct mr_heavy mr_tally_sample(const struct mr_tally *tally)
{
    struct mr_heavy sample = {0};

    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        sample.metrics[i] = MR_ABSENT;
    if (!tally->rss.absent)
        sample.metrics[MR_RSS] = tally->rss.bytes;
    if (!tally->swap.absent)
        sample.metrics[MR_SWAP] = tally->swap.bytes;
    return sample;
}

void mr_tally_free(struct mr_tally *tally)
{
    free(tally->items);
    *tally = (struct mr_tally){0};
}
