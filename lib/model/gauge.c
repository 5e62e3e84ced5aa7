#include "model/gauge.h"

#include <ctype.h>
#include <string.h>

#include "base/array.h"
#include "base/macros.h"
#include "base/units.h"
#include "model/metric.h"

/* No process has this much: it is garbage from the target, and more than a recording holds. */
#define IMPOSSIBLE_BYTES (UINT64_C(1) << 47)

/* Any run of other characters becomes one '_', except at the ends of a part. */
static void make_name(char name[MR_GAUGE_NAME_BYTES], const char *text)
{
    size_t length = 0;
    bool parted = false;

    for (; *text && length + 2 < MR_GAUGE_NAME_BYTES; text++) {
        if (!isalnum((unsigned char)*text) && *text != '.') {
            parted = length > 0 && name[length - 1] != '.';
            continue;
        }
        if (parted && *text != '.')
            name[length++] = '_';
        name[length++] = (char)tolower((unsigned char)*text);
        parted = false;
    }
    name[length] = '\0';
}

struct mr_gauge *mr_gauges_find(const struct mr_gauges *counters, const char *name)
{
    MR_FOR_EACH(counter, counters) {
        if (strcmp(counter->name, name) == 0)
            return counter;
    }
    return NULL;
}

struct mr_gauge *mr_gauges_enter(struct mr_gauges *counters, const struct mr_gauge *like)
{
    struct mr_gauge *counter = mr_gauges_find(counters, like->name);

    if (counter || counters->count >= MR_GAUGES_MAX)
        return counter;
    counter = MR_PUSH(counters);
    if (counter) {
        *counter = *like;
        counter->bytes = MR_ABSENT;
    }
    return counter;
}

static void add(struct mr_gauges *counters, const struct mr_gauge *added)
{
    size_t count = counters->count;
    struct mr_gauge *counter = mr_gauges_enter(counters, added);

    if (!counter)
        return;
    counter->bytes = mr_bytes_add(counters->count > count ? 0 : counter->bytes, added->bytes);
    if (counter->bytes >= IMPOSSIBLE_BYTES)
        counter->bytes = MR_ABSENT;
}

void mr_gauges_add(struct mr_gauges *counters, const char *name, enum mr_category category,
                   uint64_t bytes)
{
    struct mr_gauge added = {
        .category = category,
        .bytes = bytes >= IMPOSSIBLE_BYTES ? MR_ABSENT : (bytes + MR_KIB / 2) / MR_KIB * MR_KIB,
    };

    make_name(added.name, name);
    if (added.name[0])
        add(counters, &added);
}

void mr_gauges_merge(struct mr_gauges *counters, const struct mr_gauges *more)
{
    MR_FOR_EACH(counter, more)
        add(counters, counter);
}

void mr_gauges_free(struct mr_gauges *counters)
{
    free(counters->items);
    *counters = (struct mr_gauges){0};
}

uint64_t mr_unseen_if_untracked(const struct mr_gauges *counters)
{
    const struct mr_gauge *in_use = mr_gauges_find(counters, "malloc_in_use");

    if (!in_use || in_use->bytes == MR_ABSENT || mr_gauges_find(counters, MR_UNSEEN_GAUGE))
        return 0;
    return in_use->bytes;
}

void mr_unseen_add_untracked(struct mr_gauges *counters, uint64_t bytes)
{
    if (mr_gauges_find(counters, MR_UNSEEN_GAUGE))
        mr_gauges_add(counters, MR_UNSEEN_GAUGE, MR_MALLOC_ARENAS, bytes);
}
