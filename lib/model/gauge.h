/*
 * A figure that a runtime or an allocator keeps itself, such as the used part of its heap. It
 * explains a category and is never added to it: its bytes need not be resident. Users know these as
 * "counters".
 */
#pragma once

#include <stddef.h>

#include "model/category.h"

#define MR_GAUGE_NAME_BYTES 80
#define MR_GAUGE_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_."

struct mr_gauge {
    char name[MR_GAUGE_NAME_BYTES]; /* a dot parts a family from its members */
    enum mr_category category;      /* the one that it explains */
    uint64_t bytes;                 /* whole KiB; MR_ABSENT if it exists and could not be read */
};

/* Zero it to start. It holds MR_GAUGES_MAX names at most, in the order in which they came. */
#define MR_GAUGES_MAX 128
struct mr_gauges {
    struct mr_gauge *items;
    size_t count, capacity;
};

/*
 * Adds to the gauge of that name, making it if there is room. The name may be the target's text:
 * "nmt.Arena Chunk" becomes "nmt.arena_chunk". The bytes are rounded to KiB.
 */
void mr_gauges_add(struct mr_gauges *gauges, const char *name, enum mr_category category,
                   uint64_t bytes);

struct mr_gauge *mr_gauges_find(const struct mr_gauges *gauges, const char *name); /* or NULL */

/* The gauge with the name of `like`; a new one is absent. NULL if there is no room for it. */
struct mr_gauge *mr_gauges_enter(struct mr_gauges *gauges, const struct mr_gauge *like);

/* Adds each of `more` to the gauge of its name. */
void mr_gauges_merge(struct mr_gauges *gauges, const struct mr_gauges *more);

void mr_gauges_free(struct mr_gauges *gauges);
