/*
 * Go's own figures, from `gcController`, by which the runtime paces its collector. Since Go 1.19
 * that starts with GOGC and a size that follows from it, and ends with the sizes of the heap.
 */
#include <stddef.h>

#include "classify/go/go.h"

#define PAGE (8 * MR_KIB)
#define HEAP_MINIMUM (4 * MR_MIB) /* at GOGC=100 */
#define BYTES_MAX (UINT64_C(1) << 47)

struct controller_head {
    int32_t gc_percent, padding;
    int64_t memory_limit;
    uint64_t heap_minimum;
};

struct controller_tail {
    uint64_t marked;
    uint64_t pacing[14];
    uint64_t in_use, released, free; /* the bytes of spans */
    uint64_t total_allocated, total_freed;
    uint64_t mapped; /* all that the runtime has, less what it has released */
};

/* The fields between the two differ by version. */
#define MIDDLE_WORDS_MIN 10
#define MIDDLE_WORDS_MAX 24

static uint64_t minimum_of(int32_t gc_percent)
{
    return HEAP_MINIMUM * (uint64_t)gc_percent / 100;
}

static bool is_sound(const struct controller_tail *tail)
{
    return (tail->in_use | tail->released | tail->free) % PAGE == 0 && tail->in_use > 0 &&
           (tail->in_use | tail->free | tail->mapped | tail->marked) < BYTES_MAX &&
           tail->in_use + tail->free < tail->mapped &&
           tail->total_allocated - tail->total_freed <= tail->mapped;
}

static bool read_controller(struct mr_alloc_scan *scan, uint64_t address,
                            struct controller_head *head, struct controller_tail *tail)
{
    unsigned char bytes[sizeof(*head) + MIDDLE_WORDS_MAX * sizeof(uint64_t) + sizeof(*tail)];

    if (!mr_alloc_read(scan, address, bytes, sizeof(bytes)))
        return false;
    memcpy(head, bytes, sizeof(*head));
    if (head->heap_minimum != minimum_of(head->gc_percent))
        return false;
    for (size_t middle = MIDDLE_WORDS_MIN; middle <= MIDDLE_WORDS_MAX; middle++) {
        memcpy(tail, bytes + sizeof(*head) + middle * sizeof(uint64_t), sizeof(*tail));
        if (is_sound(tail))
            return true;
    }
    return false;
}

static bool try_as_minimum(struct mr_alloc_scan *scan, const struct mr_alloc_word *word,
                           void *found)
{
    const uint64_t address = word->address - offsetof(struct controller_head, heap_minimum);
    const int32_t gc_percent =
        word->value == minimum_of(-1) ? -1 : (int32_t)((word->value * 100 + 99) / HEAP_MINIMUM);
    struct controller_head head;
    struct controller_tail tail;

    if (word->value != minimum_of(gc_percent) || !read_controller(scan, address, &head, &tail))
        return false;
    *(uint64_t *)found = address;
    return true;
}

void mr_go_report_counters(struct mr_alloc_scan *scan, struct mr_alloc_detail *detail,
                           uint64_t stacks)
{
    struct mr_classify_ctx *ctx = scan->ctx;
    struct controller_head head;
    struct controller_tail tail;

    /* The search is repeated only as often as the spans are walked. */
    if (detail->variable == 0 && stacks != MR_ABSENT)
        mr_alloc_scan_variables(scan, try_as_minimum, &detail->variable);
    mr_report_counter(ctx, "go.stacks", MR_THREAD_STACKS, stacks);
    if (detail->variable == 0 || !read_controller(scan, detail->variable, &head, &tail)) {
        mr_report_counter(ctx, "heap_used", MR_HEAP, MR_ABSENT);
        mr_counter_add_heap_live(&ctx->layout->counters, MR_ABSENT, MR_ABSENT);
        return;
    }

    const uint64_t used = tail.total_allocated - tail.total_freed;
    const uint64_t marked = tail.marked ?: MR_ABSENT;
    const uint64_t rest = tail.mapped - tail.in_use - tail.free;

    ctx->layout->traits.gc_percent = head.gc_percent < 0 ? MR_GC_OFF : (uint32_t)head.gc_percent;
    mr_report_counter(ctx, "heap_used", MR_HEAP, used);

    /* Every collection is a full one, and runs beside the program, whose heap may have grown since.
     */
    const struct mr_counter live = {"heap_live", MR_HEAP, MR_BASIS_EARLIER_FULL, marked};

    mr_counter_put(&ctx->layout->counters, live);
    mr_report_counter(ctx, "go.object_spans", MR_HEAP, tail.in_use);
    mr_report_counter(ctx, "go.free_spans", MR_HEAP, tail.free);
    mr_report_counter(ctx, "go.runtime", MR_RUNTIME_OTHER,
                      stacks <= rest ? rest - stacks : MR_ABSENT);
}
