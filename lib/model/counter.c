#include "model/counter.h"

#include <ctype.h>
#include <string.h>

#include "base/containers.h"
#include "base/macros.h"
#include "base/units.h"
#include "model/metric.h"

/* A size this large is garbage read from the target, and is more than a recording can hold. */
#define IMPOSSIBLE_BYTES (UINT64_C(1) << 47)

/*
 * Each run of characters other than letters, digits and dots becomes '_', unless it is beside a dot
 * or at either end.
 */
static void make_name(char name[MR_COUNTER_NAME_BYTES], const char *text)
{
    size_t length = 0;
    bool needs_separator = false;

    for (; *text && length + 2 < MR_COUNTER_NAME_BYTES; text++) {
        if (!isalnum((unsigned char)*text) && *text != '.') {
            needs_separator = length > 0 && name[length - 1] != '.';
            continue;
        }
        if (needs_separator && *text != '.')
            name[length++] = '_';
        name[length++] = (char)tolower((unsigned char)*text);
        needs_separator = false;
    }
    name[length] = '\0';
}

struct mr_counter *mr_counter_find(const struct mr_counter_list *counters, const char *name)
{
    MR_FOR_EACH(counter, counters) {
        if (strcmp(counter->name, name) == 0)
            return counter;
    }
    return NULL;
}

struct mr_counter *mr_counter_find_or_add(struct mr_counter_list *counters,
                                          const struct mr_counter *like)
{
    struct mr_counter *counter = mr_counter_find(counters, like->name);

    if (counter || counters->count >= MR_COUNTERS_MAX)
        return counter;
    counter = MR_PUSH(counters);
    if (counter) {
        *counter = *like;
        counter->bytes = MR_ABSENT;
    }
    return counter;
}

static void add_counter(struct mr_counter_list *counters, const struct mr_counter *added)
{
    size_t count = counters->count;
    struct mr_counter *counter = mr_counter_find_or_add(counters, added);

    if (!counter)
        return;
    counter->bytes = mr_bytes_add(counters->count > count ? 0 : counter->bytes, added->bytes);
    if (counter->bytes >= IMPOSSIBLE_BYTES)
        counter->bytes = MR_ABSENT;
}

void mr_counter_add(struct mr_counter_list *counters, const char *name, enum mr_category category,
                    uint64_t bytes)
{
    struct mr_counter added = {
        .category = category,
        .bytes = bytes >= IMPOSSIBLE_BYTES ? MR_ABSENT : (bytes + MR_KIB / 2) / MR_KIB * MR_KIB,
    };

    make_name(added.name, name);
    if (added.name[0])
        add_counter(counters, &added);
}

void mr_counter_list_merge(struct mr_counter_list *counters, const struct mr_counter_list *more)
{
    MR_FOR_EACH(counter, more)
        add_counter(counters, counter);
}

void mr_counter_list_free(struct mr_counter_list *counters)
{
    free(counters->items);
    *counters = (struct mr_counter_list){0};
}

uint64_t mr_unseen_if_untracked(const struct mr_counter_list *counters)
{
    const struct mr_counter *in_use = mr_counter_find(counters, "malloc_in_use");

    if (!in_use || in_use->bytes == MR_ABSENT || mr_counter_find(counters, MR_UNSEEN_COUNTER))
        return 0;
    return in_use->bytes;
}

void mr_unseen_add_untracked(struct mr_counter_list *counters, uint64_t bytes)
{
    if (mr_counter_find(counters, MR_UNSEEN_COUNTER))
        mr_counter_add(counters, MR_UNSEEN_COUNTER, MR_MALLOC_ARENAS, bytes);
}
