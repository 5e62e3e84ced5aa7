/*
 * musl 1.2.1 and later. Its malloc describes every group of blocks out of band, in a list of struct
 * meta_area, each of which starts with the same secret. Its threads register no robust list, so
 * their stacks are found here too.
 */
#include <stddef.h>

#include "classify/allocators/allocators.h"

#define AREA_BYTES 4096
#define AREA_SLOTS 101
#define MAP_UNIT 4096
#define CLASS_MAPPED 63 /* a group of one block */

/* From `secret` to `meta_area_head`; a word more where the page size is not fixed. */
#define HEAD_OFFSET 56
#define INIT_DONE_OFFSET 48 /* from the int `init_done` to `meta_area_head` */

#define GUARD_MAX MR_MIB
#define STACK_MAX (64 * MR_MIB)
#define ABOVE_PTHREAD (2 * MR_KIB) /* the thread's keys lie there */

static const struct mr_claim_kind groups = {MR_MALLOC_ARENAS, MR_EVIDENCE_RUNTIME, "musl groups"};
static const struct mr_claim_kind blocks = {MR_MALLOC_LARGE, MR_EVIDENCE_RUNTIME, "musl blocks"};
static const struct mr_claim_kind metadata = {MR_MALLOC_ARENAS, MR_EVIDENCE_HEADER,
                                              "musl metadata"};
static const struct mr_claim_kind stacks = {MR_THREAD_STACKS, MR_EVIDENCE_HEADER, "thread"};

struct meta {
    uint64_t previous, next, memory, masks;
    uint64_t bits; /* from the lowest: 6 of no interest, 6 of size class, and the length mapped */
};

struct meta_area {
    uint64_t secret, next;
    uint32_t count;
    struct meta slots[AREA_SLOTS];
};

/* Part of struct pthread. */
struct pthread_head {
    int32_t tid, unused[5];
    uint64_t base, size, top, stack_size, guard_size;
};

static bool recognise(struct mr_alloc_scan *scan, const struct mr_alloc_word *word,
                      struct mr_alloc_anchor *anchor)
{
    struct meta_area area;
    int32_t init_done;

    if (word->value % AREA_BYTES != 0 ||
        !mr_alloc_read(scan, word->address - INIT_DONE_OFFSET, &init_done, sizeof(init_done)) ||
        init_done != 1 ||
        !mr_alloc_read(scan, word->value, &area, offsetof(struct meta_area, slots)) ||
        area.count != AREA_SLOTS || area.secret == 0)
        return false;
    *anchor = (struct mr_alloc_anchor){word->value, area.secret};
    return mr_alloc_read_word(scan, word->address - HEAD_OFFSET) == area.secret ||
           mr_alloc_read_word(scan, word->address - HEAD_OFFSET - sizeof(uint64_t)) == area.secret;
}

/* musl counts in 4 KiB whatever the kernel's pages are, and also owns the rest of the last page. */
static void add_pages(struct mr_alloc_scan *scan, uint64_t address, uint64_t size,
                      const struct mr_claim_kind *kind)
{
    const uint64_t mask = scan->ctx->space->page_size - 1;

    if (size > 0)
        mr_alloc_add(scan, address, size + (-(address + size) & mask), kind);
}

/* Groups with no length lie in another group, or in the slack of a library. */
static void add_groups(struct mr_alloc_scan *scan, const struct meta_area *area)
{
    for (const struct meta *meta = area->slots; meta < area->slots + AREA_SLOTS; meta++) {
        if (meta->memory % MAP_UNIT == 0)
            add_pages(scan, meta->memory, (meta->bits >> 12) * MAP_UNIT,
                      (meta->bits >> 6 & 63) == CLASS_MAPPED ? &blocks : &groups);
    }
}

static bool visit_stack_word(struct mr_alloc_scan *scan, const struct mr_alloc_word *word,
                             void *context)
{
    const struct mr_span *guard = context;
    struct pthread_head thread;

    return word->value == guard->start &&
           mr_alloc_read(scan, word->address - offsetof(struct pthread_head, base), &thread,
                         sizeof(thread)) &&
           thread.guard_size == guard->end - guard->start &&
           thread.top - thread.stack_size == guard->end && thread.top <= word->address &&
           word->address - thread.base < thread.size &&
           mr_alloc_add_range(scan,
                              (struct mr_alloc_range){
                                  {thread.base, thread.base + thread.size}, &stacks, thread.tid});
}

/* struct pthread is at the top of the stack, but the mapping may have merged with the next. */
static void add_stack(struct mr_alloc_scan *scan, const struct mr_mapping *below,
                      const struct mr_mapping *mapping)
{
    struct mr_span guard = {below->start, below->end};
    struct mr_span rest = mr_mapping_span(mapping), all;

    if (!mr_next_unclaimed(scan->ctx, &rest, &all) || all.start != mapping->start)
        return;
    const struct mr_span top = {all.end - ABOVE_PTHREAD, all.end};

    all.end = MR_MIN(all.end, all.start + STACK_MAX);
    if (!mr_alloc_scan_words(scan, top, visit_stack_word, &guard))
        mr_alloc_scan_words(scan, all, visit_stack_word, &guard);
}

static void add_stacks(struct mr_alloc_scan *scan)
{
    const struct mr_space *space = scan->ctx->space;

    for (size_t i = 1; i < space->count; i++) {
        const struct mr_mapping *below = &space->items[i - 1];
        const struct mr_mapping *mapping = &space->items[i];

        if (below->end == mapping->start && !(below->flags & MR_MAP_READ) &&
            mr_mapping_bytes(below) <= GUARD_MAX && (mapping->flags & MR_MAP_WRITE) &&
            mapping->name[0] == '\0' &&
            mr_alloc_is_anonymous(scan, below->start, mapping->end - below->start))
            add_stack(scan, below, mapping);
    }
}

static bool walk(struct mr_alloc_scan *scan, const struct mr_alloc_anchor *anchor)
{
    struct mr_list_walk list = {.limit = MR_NO_LIMIT}; /* the reads are limited */
    struct meta_area area;

    for (uint64_t at = anchor->address;
         mr_list_walk_next(&list, at) && mr_alloc_read(scan, at, &area, sizeof(area)) &&
         area.secret == anchor->detail;
         at = area.next) {
        add_groups(scan, &area);
        add_pages(scan, at, AREA_BYTES, &metadata);
    }
    mr_alloc_claim(scan->ctx, &scan->ranges);
    add_stacks(scan);
    return scan->ranges.count > 0;
}

const struct mr_allocator mr_musl_allocator = {
    .name = "musl",
    .library = "ld-musl",
    .recognise = recognise,
    .walk = walk,
};
