/* The records in perf's ring buffer. Where in the ring they lie must not matter. */
#include <linux/perf_event.h>

#include "base/units.h"
#include "proc/breakpoints.h"
#include "support/fuzz.h"

#define RING_BYTES (128 * MR_KIB) /* the smallest that is mapped */

static struct ring {
    struct perf_event_mmap_page page;
    uint8_t data[RING_BYTES];
} ring;

/* Returns a hash of all that was read. */
static uint64_t read_ring(const uint8_t *data, size_t size, uint64_t start)
{
    static struct mr_hit hit;
    struct mr_breakpoints breakpoints = {.buffer = &ring.page, .position = start};
    uint64_t hash = 0;

    ring = (struct ring){.page = {.data_head = start + size,
                                  .data_offset = offsetof(struct ring, data),
                                  .data_size = RING_BYTES}};
    for (size_t i = 0; i < size; i++)
        ring.data[(start + i) % RING_BYTES] = data[i];
    for (uint64_t last = start; mr_breakpoints_next(&breakpoints, &hit);
         last = breakpoints.position) {
        assert(hit.stack_bytes < breakpoints.position - last);
        hash = hash * 31 + hit.pc + hit.sp + mr_index_hash(hit.stack, hit.stack_bytes) +
               mr_breakpoints_is_preempted(&breakpoints, &hit, 1000);
    }
    assert(ring.page.data_tail == ring.page.data_head);
    return hash + 2 * breakpoints.switches + breakpoints.has_lost_hits;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    assert(read_ring(data, size, 0) == read_ring(data, size, 3 * RING_BYTES - size / 16 * 8));
    return 0;
}
