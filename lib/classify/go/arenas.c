/*
 * Finds Go's heap. The anchor is `mheap_.arenas`, which points to an index with an entry for each
 * 64 MiB of address space. An entry points to a heapArena, which has a table of mspans, and an
 * mspan names its address. The runtime's own memory is in lists of chunks. A list is recognised by
 * having an object that an mspan leads to.
 */
#include "classify/go/go.h"

#define WORD sizeof(uint64_t)
#define ARENA (64 * MR_MIB)
#define INDEX_BYTES (32 * MR_MIB)
#define SPAN_TABLE_BYTES (64 * MR_KIB)
#define PAGE_BITS_BYTES (4 * MR_KIB) /* after the table of spans */

/* On x86-64 the index starts in the negative half of the address space. */
#ifdef __x86_64__
#define ARENA_NUMBERS (INDEX_BYTES / WORD / 2)
#else
#define ARENA_NUMBERS (INDEX_BYTES / WORD)
#endif

/* In heapArena, the spans follow a bitmap that shrank in 1.20 and went in 1.22. */
static const uint64_t bitmap_sizes[] = {0, MR_MIB + 16 * MR_KIB, 2 * MR_MIB};

/* Below the anchor lie the page allocator's five summaries, its table, and a few small fields. */
#define PAGE_TABLE_BYTES (64 * MR_KIB)
#define SMALL_FIELDS_BYTES MR_KIB
#define PAGE_LEAF_BYTES MR_MIB
#define SUMMARIES 5
#define FIRST_SUMMARY_ENTRIES (UINT64_C(1) << 14)

#define BITS_LISTS 4 /* free, next, current and previous, in one structure */

static const struct mr_claim_kind heap = {MR_HEAP, MR_EVIDENCE_RUNTIME, "Go heap"};
static const struct mr_claim_kind tables = {MR_GC_DATA, MR_EVIDENCE_RUNTIME, "Go heap tables"};
static const struct mr_claim_kind bits = {MR_GC_DATA, MR_EVIDENCE_HEADER, "Go mark bits"};
static const struct mr_claim_kind records = {MR_RUNTIME_OTHER, MR_EVIDENCE_HEADER,
                                             "Go runtime records"};

/* The head of mspan. Its `allocBits` is one of the last two words. */
struct mspan {
    uint64_t links[3], start, pages, unused[3], bits[2];
};

/* The chunks of persistentalloc, or the arenas of mark bits. */
struct list {
    uint64_t chunk_bytes;
    bool counted; /* a chunk starts with how much of it is used, and then its link */
    const struct mr_claim_kind *kind;
};

static const struct list record_list = {256 * MR_KIB, false, &records};
static const struct list bits_list = {64 * MR_KIB, true, &bits};

struct walk {
    uint64_t anchor, index, bitmap_size;
    uint64_t span_address; /* of any span, which shows which lists are the runtime's */
    struct mspan span;
};

static uint64_t arena_of(const struct walk *walk, const struct mr_alloc_word *entry)
{
    return (entry->address - walk->index) / WORD % ARENA_NUMBERS * ARENA;
}

static uint64_t entry_of(uint64_t address)
{
    return INDEX_BYTES / WORD - ARENA_NUMBERS + address / ARENA % ARENA_NUMBERS;
}

static bool find_span(struct mr_alloc_scan *scan, struct walk *walk,
                      const struct mr_alloc_word *entry)
{
    const uint64_t table = entry->value + walk->bitmap_size;
    struct mr_alloc_word first;
    struct mspan span;

    if (entry->value % WORD != 0 || !mr_alloc_is_anonymous(scan, arena_of(walk, entry), ARENA) ||
        !mr_alloc_first_word(scan, (struct mr_span){table, table + SPAN_TABLE_BYTES}, &first) ||
        !mr_alloc_read(scan, first.value, &span, sizeof(span)) ||
        span.start != arena_of(walk, entry) + (first.address - table) * (ARENA / SPAN_TABLE_BYTES))
        return false;
    walk->span_address = first.value;
    walk->span = span;
    return true;
}

/* Stops at the first arena that is sound, or at the first entry that cannot be an arena's. */
static bool try_entry(struct mr_alloc_scan *scan, const struct mr_alloc_word *entry, void *context)
{
    struct walk *walk = context;

    for (size_t i = 0; i < MR_COUNT_OF(bitmap_sizes); i++) {
        walk->bitmap_size = bitmap_sizes[i];
        if (find_span(scan, walk, entry))
            return true;
    }
    return !mr_alloc_is_anonymous(scan, arena_of(walk, entry), ARENA);
}

static bool recognise(struct mr_alloc_scan *scan, const struct mr_alloc_word *word,
                      struct mr_alloc_anchor *anchor)
{
    struct walk walk = {.index = word->value};

    if (word->value % scan->ctx->space->page_size != 0 ||
        !mr_alloc_is_anonymous(scan, word->value, INDEX_BYTES))
        return false;
    mr_alloc_scan_words(scan, (struct mr_span){walk.index, walk.index + INDEX_BYTES}, try_entry,
                        &walk);
    *anchor = (struct mr_alloc_anchor){word->address, walk.bitmap_size};
    return walk.span_address != 0;
}

static bool add_arena(struct mr_alloc_scan *scan, const struct mr_alloc_word *entry, void *context)
{
    struct walk *walk = context;

    if (mr_alloc_add(scan, arena_of(walk, entry), ARENA, &heap))
        mr_alloc_add(scan, entry->value, walk->bitmap_size + SPAN_TABLE_BYTES + PAGE_BITS_BYTES,
                     &tables);
    if (walk->span_address == 0)
        find_span(scan, walk, entry);
    return false;
}

/* Returns true for a whole list that holds `member`. If `member` is 0, it adds the chunks. */
static bool follow_list(struct mr_alloc_scan *scan, const struct list *list, uint64_t chunk,
                        uint64_t member)
{
    struct mr_list_walk chunks = {.limit = MR_NO_LIMIT}; /* the reads are limited */
    bool seen = false;

    for (uint64_t head[2]; mr_list_walk_next(&chunks, chunk); chunk = head[list->counted]) {
        if (chunk % scan->ctx->space->page_size != 0 ||
            !mr_alloc_is_anonymous(scan, chunk, list->chunk_bytes) ||
            !mr_alloc_read(scan, chunk, head, sizeof(head)) ||
            (list->counted && (head[0] == 0 || head[0] > 2 * list->chunk_bytes)))
            return false;
        seen |= member - chunk < list->chunk_bytes;
        if (member == 0)
            mr_alloc_add(scan, chunk, list->chunk_bytes, list->kind);
    }
    return seen && !chunks.broken;
}

static void add_mark_bits(struct mr_alloc_scan *scan, uint64_t one_list)
{
    for (uint64_t at = one_list - (BITS_LISTS - 1) * WORD; at < one_list + BITS_LISTS * WORD;
         at += WORD)
        follow_list(scan, &bits_list, mr_alloc_read_word(scan, at), 0);
}

static void add_summaries(struct mr_alloc_scan *scan, uint64_t address)
{
    struct mr_go_slice levels[SUMMARIES];

    if (!mr_alloc_read(scan, address, levels, sizeof(levels)))
        return;
    for (unsigned i = 0; i < SUMMARIES; i++) {
        if (levels[i].capacity != FIRST_SUMMARY_ENTRIES << (3 * i))
            return;
    }
    for (unsigned i = 0; i < SUMMARIES; i++)
        mr_alloc_add(scan, levels[i].address, levels[i].capacity * WORD, &tables);
}

/*
 * Finds `mheap_.allspans`, the list of every mspan. The slice is among the small fields. Its first
 * span, in use or not, has an address in an arena.
 */
static bool find_all_spans(struct mr_alloc_scan *scan, const struct mr_alloc_anchor *anchor,
                           struct mr_go_slice *all)
{
    uint64_t words[SMALL_FIELDS_BYTES / WORD + 1];
    const uint64_t *index = &words[MR_COUNT_OF(words) - 1];
    struct mspan span;

    if (!mr_alloc_read(scan, anchor->address - SMALL_FIELDS_BYTES, words, sizeof(words)))
        return false;
    for (const uint64_t *at = words; at + 3 <= index; at++) {
        memcpy(all, at, sizeof(*all));
        if (all->address % scan->ctx->space->page_size == 0 && all->length - 1 < all->capacity &&
            all->capacity <= UINT32_MAX &&
            mr_alloc_is_anonymous(scan, all->address, all->capacity * WORD) &&
            mr_alloc_read(scan, mr_alloc_read_word(scan, all->address), &span, sizeof(span)) &&
            mr_alloc_read_word(scan, *index + entry_of(span.start) * WORD) != 0)
            return true;
    }
    return false;
}

static bool visit_variable(struct mr_alloc_scan *scan, const struct mr_alloc_word *word,
                           void *context)
{
    const struct walk *walk = context;
    const uint64_t below = walk->anchor - word->address;

    if (word->value % scan->ctx->space->page_size != 0 || below <= SMALL_FIELDS_BYTES)
        return false;
    if (below <= PAGE_TABLE_BYTES) {
        mr_alloc_add(scan, word->value, PAGE_LEAF_BYTES, &tables);
    } else if (below <= PAGE_TABLE_BYTES + SMALL_FIELDS_BYTES) {
        add_summaries(scan, word->address);
    } else if (follow_list(scan, &record_list, word->value, walk->span_address)) {
        follow_list(scan, &record_list, word->value, 0);
    } else if (follow_list(scan, &bits_list, word->value, walk->span.bits[0] | 1) ||
               follow_list(scan, &bits_list, word->value, walk->span.bits[1] | 1)) {
        add_mark_bits(scan, word->address);
    }
    return false;
}

static bool walk_heap(struct mr_alloc_scan *scan, const struct mr_alloc_anchor *anchor)
{
    struct walk walk = {
        .anchor = anchor->address,
        .index = mr_alloc_read_word(scan, anchor->address),
        .bitmap_size = anchor->detail,
    };
    struct mr_go_slice all;

    if (!mr_alloc_add(scan, walk.index, INDEX_BYTES, &tables))
        return false;
    mr_alloc_scan_words(scan, (struct mr_span){walk.index, walk.index + INDEX_BYTES}, add_arena,
                        &walk);
    if (walk.span_address != 0)
        mr_alloc_scan_data(scan, visit_variable, &walk);
    if (find_all_spans(scan, anchor, &all))
        mr_alloc_add(scan, all.address, all.capacity * WORD, &tables);
    return true;
}

static bool claim_arena_as_free(struct mr_alloc_scan *scan, const struct mr_alloc_word *entry,
                                void *walk)
{
    const uint64_t arena = arena_of(walk, entry);

    if (mr_alloc_is_anonymous(scan, arena, ARENA))
        mr_claim(scan->ctx, (struct mr_span){arena, arena + ARENA}, MR_HEAP, MR_EVIDENCE_RUNTIME,
                 "Go free spans");
    return false;
}

/* What no span has is free. It is resident until the runtime's scavenger returns it. */
static void label_free_spans(struct mr_alloc_scan *scan, const struct mr_alloc_anchor *anchor,
                             struct mr_alloc_detail *detail)
{
    struct walk walk = {.index = mr_alloc_read_word(scan, anchor->address)};

    mr_alloc_claim(scan->ctx, &detail->parts);
    mr_alloc_scan_words(scan, (struct mr_span){walk.index, walk.index + INDEX_BYTES},
                        claim_arena_as_free, &walk);
}

/* Where the spans are not walked, they are taken to be as the last walk found them. */
static void measure(struct mr_alloc_scan *scan, const struct mr_alloc_anchor *anchor,
                    struct mr_alloc_detail *detail)
{
    uint64_t stacks = MR_ABSENT;
    struct mr_go_slice all;

    if (mr_long_walk_begin(scan->ctx, &detail->walk)) {
        if (find_all_spans(scan, anchor, &all))
            stacks = mr_go_walk_spans(scan, all);
        mr_long_walk_end(scan->ctx, &detail->walk);
    }
    if (stacks != MR_ABSENT) {
        const struct mr_alloc_ranges earlier = detail->parts;

        detail->parts = scan->ranges;
        scan->ranges = earlier;
        if (scan->ctx->thorough)
            label_free_spans(scan, anchor, detail);
    } else if (scan->ctx->thorough) {
        scan->ctx->layout->may_be_outdated |= !scan->met_swap;
        mr_classify_warn(scan->ctx, "go_spans_unread",
                         "Go's list of spans is in swap, or of a version that is not known, so "
                         "goroutine stacks count as heap");
    }
    mr_go_report_counters(scan, detail, stacks);
}

const struct mr_allocator mr_go_allocator = {
    .name = "Go",
    .runtime = MR_RUNTIME_GO,
    .keeps_addresses = true,
    .recognise = recognise,
    .walk = walk_heap,
    .measure = measure,
};
