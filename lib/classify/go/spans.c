/* Tells Go's spans apart. The runtime takes goroutine stacks from the same arenas as objects. */
#include "classify/go/go.h"

#define PAGE (8 * MR_KIB)
#define SPAN_PAGES_MAX (UINT64_C(1) << 32)
#define SPANS_A_READ 2048

enum state {
    DEAD,
    IN_USE, /* it holds objects */
    MANUAL, /* it holds stacks, or if it has no size of element, the collector's work */
};

struct span_head {
    uint64_t links[3], start, pages;
};

/* The fields from `sweepgen` on. Go 1.21 alone has them a word later. */
struct span_tail {
    uint32_t sweep_generation, divisor;
    uint16_t objects;
    uint8_t size_class, state;
    uint32_t unused;
    uint64_t element_bytes, limit;
};

static const size_t tail_offsets[] = {88, 96};
#define SPAN_BYTES (96 + sizeof(struct span_tail))

static const struct mr_claim_kind objects = {MR_HEAP, MR_EVIDENCE_RUNTIME, "Go objects"};
static const struct mr_claim_kind stacks = {MR_THREAD_STACKS, MR_EVIDENCE_RUNTIME,
                                            "goroutine stacks"};
static const struct mr_claim_kind work = {MR_GC_DATA, MR_EVIDENCE_RUNTIME, "Go work buffers"};

struct walk {
    size_t tail_offset; /* 0 until a span of objects has shown it */
    uint64_t stack_bytes;
    struct mr_alloc_window window;
};

static bool holds_objects(const struct span_head *head, const struct span_tail *tail)
{
    return tail->state == IN_USE && tail->element_bytes - 1 < head->pages * PAGE &&
           tail->limit - head->start - 1 < head->pages * PAGE;
}

static void find_tail(struct mr_alloc_scan *scan, struct walk *walk, const unsigned char *bytes)
{
    struct span_head head;
    struct span_tail tail;

    (void)scan;
    memcpy(&head, bytes, sizeof(head));
    for (size_t i = 0; i < MR_COUNT_OF(tail_offsets); i++) {
        memcpy(&tail, bytes + tail_offsets[i], sizeof(tail));
        if (holds_objects(&head, &tail))
            walk->tail_offset = tail_offsets[i];
    }
}

static void add_span(struct mr_alloc_scan *scan, struct walk *walk, const unsigned char *bytes)
{
    const struct mr_claim_kind *kind = &objects;
    struct span_head head;
    struct span_tail tail;

    memcpy(&head, bytes, sizeof(head));
    memcpy(&tail, bytes + walk->tail_offset, sizeof(tail));
    if (tail.state == MANUAL)
        kind = tail.element_bytes != 0 ? &stacks : &work;
    else if (tail.state != IN_USE || !scan->ctx->thorough)
        return;
    if (head.start % PAGE == 0 && head.pages <= SPAN_PAGES_MAX &&
        mr_alloc_add(scan, head.start, head.pages * PAGE, kind) && kind == &stacks)
        walk->stack_bytes += head.pages * PAGE;
}

/* Spans are listed in the order in which they were allocated, so most lie next to the one before.
 */
static bool visit_spans(struct mr_alloc_scan *scan, struct walk *walk, struct mr_go_slice all,
                        void (*visit)(struct mr_alloc_scan *, struct walk *, const unsigned char *))
{
    uint64_t addresses[SPANS_A_READ];
    unsigned char bytes[SPAN_BYTES];

    for (uint64_t done = 0, count; done < all.length; done += count) {
        count = MR_MIN(SPANS_A_READ, all.length - done);
        if (!mr_alloc_read(scan, all.address + done * sizeof(*addresses), addresses,
                           (size_t)count * sizeof(*addresses)))
            return false;
        for (uint64_t i = 0; i < count; i++) {
            /* A record outside the mappings is newer than they are, and so is its span. */
            if (mr_alloc_read_record(scan, &walk->window, addresses[i], bytes, sizeof(bytes)))
                visit(scan, walk, bytes);
            else if (mr_space_find(scan->ctx->space, addresses[i]) || addresses[i] == 0)
                return false;
        }
    }
    return true;
}

uint64_t mr_go_walk_spans(struct mr_alloc_scan *scan, struct mr_go_slice all)
{
    /* The first spans hold what the runtime allocates as it starts, and keeps. */
    const struct mr_go_slice first = {.address = all.address, .length = MR_MIN(all.length, 64)};
    struct walk walk = {0};

    visit_spans(scan, &walk, first, find_tail);
    return walk.tail_offset != 0 && visit_spans(scan, &walk, all, add_span) ? walk.stack_bytes
                                                                            : MR_ABSENT;
}
