#include "model/counter.h"

#include <ctype.h>
#include <string.h>

#include "base/containers.h"
#include "base/input/names.h"
#include "base/macros.h"
#include "base/units.h"
#include "model/metric.h"

/* A size this large is garbage read from the target, and is more than a recording can hold. */
#define IMPOSSIBLE_BYTES (UINT64_C(1) << 47)

/* A full collection's figure is current until later ones leave this much more in use. */
#define CURRENT_WITHIN 50 /* a fiftieth */

const char *const mr_basis_names[MR_BASIS_COUNT] = {
    [MR_BASIS_NONE] = "",
    [MR_BASIS_REQUESTED] = "requested_collection",
    [MR_BASIS_FULL] = "full_collection",
    [MR_BASIS_EARLIER_FULL] = "earlier_full_collection",
    [MR_BASIS_PARTIAL] = "partial_collection",
};

const char *const mr_common_counter_names[MR_COMMON_COUNTER_COUNT] = {
    [MR_HEAP_LIVE] = "heap_live",           [MR_HEAP_USED] = "heap_used",
    [MR_METASPACE_USED] = "metaspace_used", [MR_MALLOC_IN_USE] = "malloc_in_use",
    [MR_MALLOC_FREE] = "malloc_free",
};

const char *mr_basis_text(enum mr_basis basis)
{
    static const char *const texts[MR_BASIS_COUNT] = {
        [MR_BASIS_NONE] = "a collection",
        [MR_BASIS_REQUESTED] = "a requested full collection",
        [MR_BASIS_FULL] = "a full collection",
        [MR_BASIS_EARLIER_FULL] = "an earlier full collection: it may be more",
        [MR_BASIS_PARTIAL] = "a partial collection: it may be less",
    };

    return texts[basis];
}

enum mr_basis mr_basis_find(const char *name)
{
    const int basis = mr_names_find(name ?: "", mr_basis_names, MR_BASIS_COUNT);

    return basis < 0 ? MR_BASIS_PARTIAL : (enum mr_basis)basis;
}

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
        counter->basis = MR_BASIS_NONE;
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
    counter->basis =
        counter->bytes == MR_ABSENT ? MR_BASIS_NONE : MR_MAX(counter->basis, added->basis);
}

static void add_named(struct mr_counter_list *counters, const char *name, struct mr_counter added)
{
    if (added.bytes < IMPOSSIBLE_BYTES)
        added.bytes = (added.bytes + MR_KIB / 2) / MR_KIB * MR_KIB;
    else
        added.bytes = MR_ABSENT;
    make_name(added.name, name);
    if (added.name[0])
        add_counter(counters, &added);
}

void mr_counter_add(struct mr_counter_list *counters, const char *name, enum mr_category category,
                    uint64_t bytes)
{
    add_named(counters, name, (struct mr_counter){.category = category, .bytes = bytes});
}

void mr_counter_put(struct mr_counter_list *counters, struct mr_counter counter)
{
    add_named(counters, counter.name, counter);
}

void mr_counter_add_heap_live(struct mr_counter_list *counters, uint64_t after_full,
                              uint64_t after_any)
{
    struct mr_counter live = {.category = MR_HEAP, .bytes = MR_MIN(after_full, after_any)};

    if (after_full == MR_ABSENT)
        live.basis = MR_BASIS_PARTIAL;
    else if (after_any - live.bytes <= after_full / CURRENT_WITHIN)
        live.basis = MR_BASIS_FULL;
    else
        live.basis = MR_BASIS_EARLIER_FULL;
    add_named(counters, mr_common_counter_names[MR_HEAP_LIVE], live);
    if (after_any != MR_ABSENT)
        mr_counter_add(counters, MR_AFTER_COLLECTION_COUNTER, MR_HEAP, after_any);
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
