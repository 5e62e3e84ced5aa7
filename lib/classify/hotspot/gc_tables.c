/*
 * Finds the collector's bitmaps and side tables, which VMStructs does not describe. Each is a
 * reservation of its own, and its bounds are in some object a few pointers away from the
 * CollectedHeap. So this follows pointers from there, breadth first, and looks for words that
 * describe anonymous memory which nothing else has claimed.
 */
#include "classify/hotspot/hotspot.h"

#define ROOT_BYTES 4096
#define ROOT_BYTES_MAX 16384 /* ZGC's heap object holds its parts within itself */
#define OBJECT_BYTES 1024
#define DEPTH 2
#define OBJECTS_MAX 800
#define TABLES_MAX 256
#define SHENANDOAH_REGIONS_MAX (1 << 16)
#define G1_MARK_CHUNK_BYTES 8192

struct search {
    struct mr_classify_ctx *ctx;
    struct mr_hotspot *vm;
    uint64_t page_size;
    struct mr_span heap; /* empty under ZGC */
    uint64_t table_bytes_max;
    uint64_t queue[OBJECTS_MAX];
    size_t count;
};

/* Returns the label for a table of that size, or NULL if it is no usual fraction of the heap. */
static const char *label_by_size(const struct search *search, uint64_t size)
{
    const uint64_t heap_size = mr_span_bytes(search->heap);

    if (heap_size == 0)
        return NULL;
    /* A table has a bit or two for each word, or a byte for each card of 512 bytes. */
    if (size == mr_round_up(heap_size / 64, search->page_size) ||
        size == mr_round_up(heap_size / 32, search->page_size))
        return "bitmap-sized table";
    return size == mr_round_up(heap_size / 512, search->page_size) ? "card-sized table" : NULL;
}

static bool is_unnamed_memory(const struct mr_space *space, uint64_t address)
{
    const struct mr_mapping *mapping = mr_space_find(space, address);

    return mapping && mr_mapping_is_unnamed(mapping);
}

/* A new table must be wholly unclaimed. A known one may have grown into unclaimed memory. */
static void add_table(struct search *search, uint64_t start, uint64_t size, const char *label)
{
    const struct mr_space *space = search->ctx->space;
    const struct mr_span span = {start, start + mr_round_up(size, search->page_size)};
    struct mr_claims *tables = &search->vm->gc_tables;
    struct mr_claim *known = NULL;
    struct mr_span added = span;

    MR_FOR_EACH(table, tables) {
        if (table->span.start == start) {
            known = table;
            added.start = table->span.end;
        }
    }
    if (size > search->table_bytes_max || added.start >= added.end ||
        !is_unnamed_memory(space, added.start) || !is_unnamed_memory(space, added.end - 1) ||
        mr_unclaimed_bytes(search->ctx, added) != mr_span_bytes(added))
        return;
    if (known)
        known->span.end = span.end;
    else if (tables->count < TABLES_MAX)
        mr_claims_add(tables, space,
                      (struct mr_claim){span, MR_GC_DATA, MR_EVIDENCE_HEADER, label});
}

/* In the matchers below, `words[0]` is a page's address, with one word before it and two after. */

/* The usual form is the address, and then the end, or the size in bytes or in words. */
static void match_bounds(struct search *search, const uint64_t *words)
{
    const uint64_t start = words[0];

    for (int i = 1; i <= 2; i++) {
        const uint64_t to_end = words[i] - start;
        const uint64_t sizes[] = {words[i], words[i] * sizeof(*words)};

        /* A stripped VM has unclaimed metaspace, whose nodes have bounds too. */
        if (words[i] > start && to_end % search->page_size == 0 &&
            (label_by_size(search, to_end) || !search->vm->is_stripped))
            add_table(search, start, to_end, label_by_size(search, to_end) ?: "side table");
        for (size_t unit = 0; unit < MR_COUNT_OF(sizes) && words[i] < start; unit++) {
            if (label_by_size(search, sizes[unit]))
                add_table(search, start, sizes[unit], label_by_size(search, sizes[unit]));
        }
    }
}

/* G1's mark stack has its largest number of chunks, its address, and its present number. */
static void match_g1_mark_stack(struct search *search, const uint64_t *words)
{
    if (words[1] > 0 && words[1] <= words[-1] && words[-1] <= MR_MIB && words[-1] % words[1] == 0)
        add_table(search, words[0], words[1] * G1_MARK_CHUNK_BYTES, "mark stack");
}

/* Shenandoah has an array of pointers to its regions' descriptors, which lie side by side. */
static void match_shenandoah_regions(struct search *search, const uint64_t *words, uint64_t address)
{
    const uint64_t stride = words[1] - words[0];
    uint64_t count = 2, last;

    if (stride == 0 || stride > OBJECT_BYTES || words[2] - words[1] != stride)
        return;
    for (uint64_t step = SHENANDOAH_REGIONS_MAX; step > 0; step /= 2) {
        if (mr_read_word(search->ctx, address + (count + step - 1) * sizeof(last), &last) &&
            last == words[0] + (count + step - 1) * stride)
            count += step;
    }
    add_table(search, words[0], count * stride, "region table");
}

static void match_zgc_tables(struct search *search, const uint64_t *words)
{
    const struct mr_mapping *below = mr_space_find(search->ctx->space, words[0] - 1);
    const uint64_t before = words[-1];

    /* A page map has its length, a power of two, before its address. */
    if (before >= search->page_size && before <= MR_GIB && (before & (before - 1)) == 0)
        add_table(search, words[0], before * sizeof(*words), "page map");

    /* Java 11's mark stacks start at a fixed address, and keep only their top and their end. */
    if (below && below->end == words[0] && below->start % MR_GIB == 0 && before > below->start &&
        before <= below->end)
        add_table(search, below->start, mr_mapping_bytes(below), "mark stack");
}

static void match_tables(struct search *search, const uint64_t *words, uint64_t address)
{
    match_bounds(search, words);
    if (search->vm->is_zgc) {
        match_zgc_tables(search, words);
    } else {
        match_g1_mark_stack(search, words);
        match_shenandoah_regions(search, words, address);
    }
}

static void enqueue(struct search *search, uint64_t pointer)
{
    const struct mr_mapping *mapping = mr_space_find(search->ctx->space, pointer);

    if (search->count == OBJECTS_MAX || pointer % sizeof(uint64_t) != 0 || !mapping ||
        !mr_mapping_is_anonymous(mapping) ||
        (mapping->flags & (MR_MAP_WRITE | MR_MAP_EXEC)) != MR_MAP_WRITE ||
        (pointer >= search->heap.start && pointer < search->heap.end))
        return;
    for (size_t i = 0; i < search->count; i++) {
        if (pointer - search->queue[i] < OBJECT_BYTES / 2)
            return;
    }
    search->queue[search->count++] = pointer;
}

static void visit_object(struct search *search, uint64_t address, uint64_t size, bool follow)
{
    const struct mr_mapping *mapping = mr_space_find(search->ctx->space, address);
    uint64_t padded[ROOT_BYTES_MAX / sizeof(uint64_t) + 3], *words = padded + 1;

    if (!mapping)
        return;
    const size_t count =
        (size_t)MR_MIN(MR_MIN(size, ROOT_BYTES_MAX), mapping->end - address) / sizeof(*words);

    if (!mr_read_bytes(search->ctx, address, words, count * sizeof(*words)))
        return;
    words[-1] = words[count] = words[count + 1] = 0;
    for (size_t i = 0; i < count; i++) {
        if (words[i] != 0 && words[i] % search->page_size == 0)
            match_tables(search, &words[i], address + i * sizeof(*words));
        else if (follow)
            enqueue(search, words[i]);
    }
}

void mr_hotspot_find_gc_tables(struct mr_vm_reader reader, struct mr_hotspot *vm)
{
    struct search search = {.ctx = reader.ctx, .vm = vm, .page_size = reader.ctx->space->page_size};
    const uint64_t root = mr_vm_word(&reader, 0, MR_HS_COLLECTED_HEAP);
    uint64_t root_bytes = ROOT_BYTES;
    size_t next = 0;

    if (vm->is_zgc) {
        search.table_bytes_max = 8 * MR_GIB;
        root_bytes = MR_MAX(vm->fields[MR_HS_SIZE_OF_Z_HEAP].value, ROOT_BYTES);
    } else {
        search.heap = mr_hotspot_heap_span(&reader);
        search.table_bytes_max = MR_MAX(mr_span_bytes(search.heap) / 16, 64 * MR_MIB);
        reader.failed |= search.heap.end <= search.heap.start;
    }
    if (reader.failed)
        return;

    /* The parallel collector keeps two of its tables in static fields. */
    for (size_t i = MR_HS_PARALLEL_BITMAP; i <= MR_HS_PARALLEL_SUMMARY; i++)
        visit_object(&search, vm->symbols[i].address, vm->symbols[i].size, true);
    visit_object(&search, root, root_bytes, true);
    for (int depth = 1; depth <= DEPTH; depth++) {
        for (const size_t end = search.count; next < end; next++)
            visit_object(&search, search.queue[next], OBJECT_BYTES, depth < DEPTH);
    }
}
