/*
 * V8, as in Node. Its heap is made of chunks that start on a 256 KiB boundary. That holds in every
 * version, so the categories come from smaps alone. Each chunk also has metadata, which names the
 * Space that owns it. No symbol describes either structure, so the offsets of every version that we
 * know are tried against the target's memory.
 */
#pragma once

#include "classify/target/read.h"

#define MR_V8_CHUNK_BYTES (256 * MR_KIB)

/* Builds differ in what sets V8's mappings apart. */
enum mr_v8_build {
    MR_V8_DONTFORK,  /* current Node: every mapping has MADV_DONTFORK */
    MR_V8_SCATTERED, /* older Node: each chunk is mapped alone, at a random address */
    MR_V8_CAGED,     /* pointer compression, as in Chromium: the heap is in one reservation */
};

/* How to tell V8's mappings in one address space. */
struct mr_v8_mappings {
    const struct mr_space *space;
    enum mr_v8_build build;
    struct mr_span cage, trusted, sandbox; /* of MR_V8_CAGED; the last two may be empty */
};

enum mr_v8_mapping_kind {
    MR_V8_MAPPING_FOREIGN, /* not V8's */
    MR_V8_MAPPING_CHUNKS,
    MR_V8_MAPPING_READ_ONLY,
    MR_V8_MAPPING_CODE,
    MR_V8_MAPPING_CODE_HEADER, /* up to Node 22, a guard page separates it from its code */
    MR_V8_MAPPING_WASM,
    MR_V8_MAPPING_SANDBOX,  /* in the sandbox, and outside the heap's cage */
    MR_V8_MAPPING_RESERVED, /* inaccessible */
    MR_V8_MAPPING_OTHER,
    MR_V8_MAPPING_KIND_COUNT,
};

enum mr_v8_presence {
    MR_V8_ABSENT,
    MR_V8_POSSIBLE, /* some mappings look like chunks, and there is no other sign of V8 */
    MR_V8_CERTAIN,
};

/* What a chunk is. From MR_V8_NEW on, that is the kind of its Space. */
enum mr_v8_kind {
    MR_V8_UNREAD,   /* its metadata is not resident */
    MR_V8_NO_CHUNK, /* the metadata does not validate */
    MR_V8_POOLED,   /* in no space, and kept for the next space that wants a chunk */
    MR_V8_NEW,
    MR_V8_OLD,
    MR_V8_CODE,
    MR_V8_MAP, /* up to V8 10 */
    MR_V8_SHARED,
    MR_V8_TRUSTED,
    MR_V8_NEW_LARGE, /* from here on, a chunk holds one object */
    MR_V8_LARGE,
    MR_V8_CODE_LARGE,
    MR_V8_SHARED_LARGE,
    MR_V8_TRUSTED_LARGE,
    MR_V8_KIND_COUNT,
};

/* A chunk's metadata. */
struct mr_v8_page {
    uint64_t metadata, heap, owner, next, previous; /* addresses */
    struct mr_span chunk, area;                     /* objects lie in the area */
    uint64_t allocated;
    uint64_t high_water; /* an address; it lags behind allocation */
};

struct mr_v8_space {
    enum mr_v8_kind kind;
    uint64_t heap, first, last;
    uint64_t committed; /* the size of its chunks */
    uint64_t used;      /* includes the allocation buffer; MR_ABSENT if it does not validate */
    uint64_t current;   /* the page that the new space is filling; 0 for any other space */
};

/* Where a Heap keeps the figures by which it plans collections. All are offsets in bytes. */
struct mr_v8_heap_offsets {
    unsigned external;   /* in the Heap: the bytes that its objects keep alive outside it */
    unsigned tracer;     /* in the Heap: the pointer to its GCTracer */
    unsigned after_any;  /* in the GCTracer: the current event's end_object_size */
    unsigned limits;     /* after `tracer`: the pointer to its HeapLimits; 0 if it has none */
    unsigned after_full; /* in those, or else after `tracer`: old_generation_size_at_last_gc */
};

/* What we keep of a chunk between samples. It is small, as each GiB has 4,096 of them. */
struct mr_v8_chunk {
    uint64_t owner;          /* its Space, for MR_V8_NEW and above */
    uint32_t number;         /* its address in units of MR_V8_CHUNK_BYTES */
    unsigned kibibytes : 28; /* for MR_V8_POOLED and above */
    enum mr_v8_kind kind : 4;
};

struct mr_v8_chunks {
    struct mr_v8_chunk *items; /* by address */
    size_t count, capacity;
};

static inline struct mr_span mr_v8_chunk_span(const struct mr_v8_chunk *chunk)
{
    const uint64_t start = chunk->number * MR_V8_CHUNK_BYTES;

    return (struct mr_span){start, start + chunk->kibibytes * MR_KIB};
}

/* The classifier's state. */
struct mr_v8 {
    bool recognised;
    struct mr_v8_mappings mappings;      /* of this sample */
    const struct mr_v8_offsets *offsets; /* NULL until those of some version validate */
    size_t next_mapping, chunks_tried;   /* in the search for that version */
    bool has_searched;                   /* even if all that it tried was paged out */
    struct mr_v8_chunks chunks;
    size_t samples;
    uint64_t top_distance; /* how far below its Heap an isolate keeps the allocation top, or 0 */
};

/* mappings.c */

/* Fills in `map` for any process, and tells whether the process has V8. */
enum mr_v8_presence mr_v8_detect(const struct mr_classify_ctx *ctx, struct mr_v8_mappings *map);

enum mr_v8_mapping_kind mr_v8_kind_of_mapping(const struct mr_v8_mappings *map, size_t index);

/* Returns true if the next mapping is a reservation of V8's that this one could grow into. */
bool mr_v8_has_room_after(const struct mr_v8_mappings *map, size_t index);

/* structs.c */

/* The offsets by which `address` is a chunk of a sound old space, or NULL. */
const struct mr_v8_offsets *mr_v8_find_offsets(struct mr_classify_ctx *ctx, uint64_t address);

const struct mr_v8_heap_offsets *mr_v8_heap_offsets(const struct mr_v8_offsets *offsets);
uint32_t mr_v8_major_version(const struct mr_v8_offsets *offsets);

/* These two return 0, or a negative errno for what cannot be read or does not validate. */
int mr_v8_read_page(struct mr_classify_ctx *ctx, const struct mr_v8_offsets *offsets,
                    uint64_t metadata, struct mr_v8_page *page);
int mr_v8_read_space(struct mr_classify_ctx *ctx, const struct mr_v8_offsets *offsets,
                     uint64_t address, struct mr_v8_space *space);

/* `page` is filled in for MR_V8_POOLED and above. */
enum mr_v8_kind mr_v8_read_chunk(struct mr_classify_ctx *ctx, const struct mr_v8_offsets *offsets,
                                 uint64_t address, struct mr_v8_page *page);

/* chunks.c */

/* Brings `v8->chunks` up to date. Returns false if memory ran out, and chunks are missing. */
bool mr_v8_update_chunks(struct mr_classify_ctx *ctx, struct mr_v8 *v8);

/* V8's used_heap_size, over all isolates. MR_ABSENT unless the counters of every space validate. */
uint64_t mr_v8_used_bytes(struct mr_classify_ctx *ctx, struct mr_v8 *v8);

/* collections.c */

/* Reports heap_live, the young generation and the buffers. Call mr_v8_update_chunks() first. */
void mr_v8_report_isolates(struct mr_classify_ctx *ctx, const struct mr_v8 *v8);
