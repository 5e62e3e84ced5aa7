/* What V8 calls used_heap_size, over all isolates. */
#pragma once

#include "classify/v8/chunk_table.h"

/* Zero it to start. */
struct mr_v8_used {
    struct {
        uint64_t *items; /* sorted */
        size_t count, capacity;
    } owners;
    uint64_t top_distance; /* how far below its Heap an isolate keeps the allocation top, or 0 */
};

/* MR_ABSENT unless the counters of every space validate. */
uint64_t mr_v8_used_bytes(struct mr_v8_used *used, struct mr_scene *scene,
                          const struct mr_v8_format *format, const struct mr_v8_chunks *chunks);
void mr_v8_used_free(struct mr_v8_used *used);
