#include "disclaim/tags.h"

#include <errno.h>

#include "base/array.h"

/* By a hash, since every n-th page would beat with a heap of equal objects. */
static bool is_sampled(uint64_t address, unsigned halvings)
{
    uint64_t hash = address * UINT64_C(0x9e3779b97f4a7c15);

    hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return (hash >> 32) % (UINT64_C(1) << halvings) == 0;
}

static void halve(struct mr_tags *tags)
{
    size_t kept = 0;

    tags->halvings++;
    MR_FOR_EACH(tag, tags)
        if (is_sampled(tag->address, tags->halvings))
            tags->items[kept++] = *tag;
    tags->count = kept;
}

int mr_tags_offer(struct mr_tags *tags, struct mr_tag tag)
{
    if (tags->count == 0)
        tags->halvings = 0;
    else if (tags->count >= tags->most)
        halve(tags);
    if (!tag.frame || !is_sampled(tag.address, tags->halvings))
        return 0;

    struct mr_tag *kept = MR_PUSH(tags);
    if (!kept)
        return -ENOMEM;
    *kept = tag;
    return 0;
}
