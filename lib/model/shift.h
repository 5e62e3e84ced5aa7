/* Where memory came or went: what lets a report say in which ranges a category grew. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "model/category.h"

/* One range, or from the first to the last of several that have the same label. */
struct mr_place {
    pid_t pid;
    enum mr_category category;
    uint64_t start, end;
    char label[128]; /* valid UTF-8 */
};

struct mr_shift {
    struct mr_place place;
    int64_t bytes; /* the change in RSS and swap together; whole KiB */
};

/* The largest of one heavy sample. Zero it to start. */
#define MR_SHIFTS_MAX 16
struct mr_shifts {
    size_t count;
    struct mr_shift items[MR_SHIFTS_MAX];
};

/*
 * Finds which known place a new one belongs to: one of its kind that it touches, or the nearest
 * once there are several, since a heap of a thousand chunks would push out all else. Set `place`,
 * zero the rest, and offer each known place in turn.
 */
struct mr_place_search {
    const struct mr_place *place;
    size_t alike, nearest;
    uint64_t distance;
};

void mr_place_search_offer(struct mr_place_search *search, const struct mr_place *known,
                           size_t index);
bool mr_place_search_found(const struct mr_place_search *search); /* if so, it is `nearest` */

void mr_place_widen(struct mr_place *place, const struct mr_place *other);
void mr_shifts_add(struct mr_shifts *shifts, const struct mr_shift *shift);
