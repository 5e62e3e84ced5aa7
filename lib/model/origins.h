/* Keeps origins, and each distinct frame once. Kept names are valid UTF-8, and cut to the limit. */
#pragma once

#include <stdbool.h>

#include "model/allocations.h"

struct mr_kept_frame {
    struct mr_frame frame;
    uint32_t number; /* 0, 1, 2... as they came */
    char names[];
};

struct mr_kept_origin {
    const char *library;
    size_t depth, blamed;
    const struct mr_kept_frame *stack[];
};

/* Nothing in it moves or changes once it is kept, so a report shares its analysis' store. */
struct mr_origins {
    const struct mr_kept_origin **items; /* by id */
    size_t count, capacity;
    uint32_t frame_count;
    void *frames; /* a tsearch() tree */
    size_t users;
};

/* Both make the store if `*origins` is NULL, and return NULL when memory is out. */
const struct mr_kept_frame *mr_origins_keep_frame(struct mr_origins **origins,
                                                  const struct mr_frame *frame);
const struct mr_kept_origin *mr_origins_keep(struct mr_origins **origins,
                                             const struct mr_origin *origin);

/* All of these take NULL as an empty store. */
size_t mr_origins_count(const struct mr_origins *origins);
bool mr_origins_expect(const struct mr_origins *origins, uint32_t id); /* it is next, and fits */
struct mr_origins *mr_origins_share(struct mr_origins *origins);
void mr_origins_releasep(struct mr_origins **origins);

/* An order by libraries and functions, and among those that are equal in it, by files and lines. */
int mr_origin_compare_names(const struct mr_kept_origin *a, const struct mr_kept_origin *b);
int mr_origin_compare(const struct mr_kept_origin *a, const struct mr_kept_origin *b);
