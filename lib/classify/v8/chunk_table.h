/* Which space each chunk is in, kept from one sample to the next. */
#pragma once

#include "classify/v8/shape.h"
#include "classify/v8/structs.h"

/* Small, as there are 4,096 for each GiB. */
struct mr_v8_chunk {
    uint64_t owner;          /* its Space, for MR_V8_NEW and above */
    uint32_t number;         /* its address in units of MR_V8_CHUNK_BYTES */
    unsigned kibibytes : 28; /* for MR_V8_POOLED and above */
    enum mr_v8_kind kind : 4;
};

struct mr_v8_chunks {
    struct mr_v8_chunk *items;
    size_t count, capacity;
};

/* Zero it to start. */
struct mr_v8_chunk_table {
    struct mr_v8_chunks chunks; /* by address */
    struct mr_spans runs;
    size_t samples;
};

/* False if memory ran out, and chunks are missing. */
bool mr_v8_chunk_table_update(struct mr_v8_chunk_table *table, struct mr_scene *scene,
                              const struct mr_v8_map *map, const struct mr_v8_format *format);
void mr_v8_chunk_table_free(struct mr_v8_chunk_table *table);

static inline uint64_t mr_v8_chunk_start(const struct mr_v8_chunk *chunk)
{
    return chunk->number * MR_V8_CHUNK_BYTES;
}

static inline uint64_t mr_v8_chunk_end(const struct mr_v8_chunk *chunk)
{
    return mr_v8_chunk_start(chunk) + chunk->kibibytes * MR_KIB;
}
