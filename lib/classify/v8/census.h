/* Which space each chunk is in, kept from one sample to the next. */
#pragma once

#include "classify/v8/structs.h"

struct mr_v8_chunk {
    uint64_t start;
    uint64_t owner;     /* its Space, for MR_V8_NEW and above */
    uint32_t kibibytes; /* for MR_V8_POOLED and above */
    enum mr_v8_kind kind;
};

struct mr_v8_chunks {
    struct mr_v8_chunk *items;
    size_t count, capacity;
};

/* Zero it to start. */
struct mr_v8_census {
    struct mr_v8_chunks chunks; /* by address */
    struct mr_v8_chunks before;
    struct mr_spans runs;
    size_t samples;
};

/* False if memory ran out, and chunks are missing. */
bool mr_v8_census_take(struct mr_v8_census *census, struct mr_scene *scene,
                       const struct mr_v8_format *format);
void mr_v8_census_free(struct mr_v8_census *census);

static inline uint64_t mr_v8_chunk_end(const struct mr_v8_chunk *chunk)
{
    return chunk->start + chunk->kibibytes * MR_KIB;
}
