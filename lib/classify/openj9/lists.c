/*
 * Walks a running OpenJ9's lists: of heap regions, GC tables, segments, shared caches, threads, and
 * the heaps that it keeps below 4 GiB. A walk fails if the VM changes a list meanwhile, or a page
 * that the last walk did not read is in swap. Something that this VM does not have, or its blob
 * does not describe, is no failure.
 */
#include "classify/openj9/openj9.h"

#define ATTEMPTS 3 /* we hold none of the VM's locks */
#define ITEMS_MAX (1 << 20)
#define MEMORY_TYPE_NEW 2
#define JAVA_STACK_MAX MR_GIB

/* No segment is larger, and one wild pointer must not claim all that lies between. */
#define SEGMENT_MAX (2 * MR_GIB)

struct walk {
    struct mr_vm_reader reader;
    uint64_t vm;
    struct mr_claims *ranges;
    uint64_t mapped_bytes; /* as in struct mr_j9_part */
    bool has_mixed_heap;   /* likewise */
};

static bool add_range(struct walk *walk, struct mr_span span, enum mr_category category,
                      const char *label)
{
    return mr_vm_add_range(&walk->reader, walk->ranges, span, category, label);
}

/* Returns false at the end of a list. A broken list fails the walk. */
static bool next_item(struct walk *walk, struct mr_list_walk *list, uint64_t item)
{
    const bool has_item = !walk->reader.failed && mr_list_walk_next(list, item);

    walk->reader.failed |= list->broken;
    return has_item;
}

/* A GC object's class cannot be told from outside, so each MM_VirtualMemory must point back. */
static struct mr_span read_virtual_memory(struct mr_vm_reader *reader, uint64_t gc, uint64_t memory)
{
    const uint64_t base = mr_vm_word(reader, memory, MR_J9_MEMORY_BASE);
    const uint64_t size = mr_vm_word(reader, memory, MR_J9_MEMORY_BYTES);

    if (mr_vm_word(reader, memory, MR_J9_MEMORY_GC) != gc)
        return (struct mr_span){0};
    return (struct mr_span){base, base + size};
}

static void add_heap_regions(struct walk *walk, uint64_t manager)
{
    struct mr_vm_reader *reader = &walk->reader;
    struct mr_list_walk list = {.limit = ITEMS_MAX};
    bool has_nursery = false;

    for (uint64_t region = mr_vm_word(reader, manager, MR_J9_REGIONS_FIRST);
         next_item(walk, &list, region); region = mr_vm_word(reader, region, MR_J9_REGION_NEXT)) {
        const struct mr_span span = {mr_vm_word(reader, region, MR_J9_REGION_LOW),
                                     mr_vm_word(reader, region, MR_J9_REGION_HIGH)};
        struct mr_vm_reader optional = *reader;
        const uint64_t subspace = mr_vm_word(&optional, region, MR_J9_REGION_SUBSPACE);
        const bool is_new = mr_vm_word(&optional, subspace, MR_J9_SUBSPACE_TYPE) & MEMORY_TYPE_NEW;

        add_range(walk, span, MR_HEAP,
                  optional.failed ? "Java heap"
                  : is_new        ? "nursery"
                                  : "tenure");
        walk->has_mixed_heap |= optional.failed;
        has_nursery |= is_new;
    }
    for (size_t i = 0; i < walk->ranges->count && !has_nursery; i++)
        walk->ranges->items[i].label = "Java heap";
}

static void walk_heap(struct walk *walk)
{
    struct mr_vm_reader *reader = &walk->reader;
    const uint64_t gc = mr_vm_word(reader, walk->vm, MR_J9_VM_GC);
    const uint64_t manager = gc ? mr_vm_word(reader, gc, MR_J9_GC_REGIONS) : 0;

    if (manager == 0)
        return;

    /* The balanced collector has a table of regions, and the others have a list. */
    add_heap_regions(walk, manager);
    const struct mr_span table = {mr_vm_word(reader, manager, MR_J9_REGIONS_LOW),
                                  mr_vm_word(reader, manager, MR_J9_REGIONS_HIGH)};
    walk->has_mixed_heap |= add_range(walk, table, MR_HEAP, "Java heap");

    /* Since 0.53 the balanced collector keeps large arrays in a reservation of their own. */
    struct mr_vm_reader optional = *reader;
    const uint64_t arrays = mr_vm_word(&optional, gc, MR_J9_GC_LARGE_OBJECTS);
    add_range(walk, read_virtual_memory(&optional, gc, arrays), MR_HEAP, "large arrays");
}

/* Adds the memory of an MM_MemoryHandle. Several small tables may share one MM_VirtualMemory. */
static void add_handle(struct walk *walk, struct mr_vm_reader reader, uint64_t gc, uint64_t handle,
                       enum mr_category category, const char *label)
{
    const struct mr_span whole =
        read_virtual_memory(&reader, gc, mr_vm_word(&reader, handle, MR_J9_HANDLE_MEMORY));
    const struct mr_span part = {mr_vm_word(&reader, handle, MR_J9_HANDLE_BASE),
                                 mr_vm_word(&reader, handle, MR_J9_HANDLE_TOP)};

    if (part.start >= whole.start && part.end <= whole.end &&
        add_range(walk, part, category, label) && category == MR_GC_DATA)
        walk->mapped_bytes += mr_span_bytes(part);
}

/* Which tables exist depends on the GC policy, so a path that leads nowhere is no failure. */
static void walk_gc_tables(struct walk *walk)
{
    /* From MM_GCExtensions, each path has pointers and then a handle. */
    static const struct {
        enum mr_category category;
        const char *label;
        size_t pointer_count;
        enum mr_j9_field path[4];
    } tables[] = {
        {MR_GC_DATA,
         "mark map",
         3,
         {MR_J9_GC_COLLECTOR, MR_J9_COLLECTOR_MARKING, MR_J9_MARKING_MAP, MR_J9_MAP_HANDLE}},
        /* The balanced collector has two mark maps. */
        {MR_GC_DATA,
         "mark map",
         3,
         {MR_J9_GC_COLLECTOR, MR_J9_COLLECTOR_MAPS, MR_J9_MAPS_NEXT, MR_J9_MAP_HANDLE}},
        {MR_GC_DATA,
         "mark map",
         3,
         {MR_J9_GC_COLLECTOR, MR_J9_COLLECTOR_MAPS, MR_J9_MAPS_PREVIOUS, MR_J9_MAP_HANDLE}},
        {MR_GC_DATA, "card table", 1, {MR_J9_GC_CARD_TABLE, MR_J9_CARD_TABLE_HANDLE}},
        {MR_GC_DATA, "card table", 1, {MR_J9_GC_CARD_TABLE, MR_J9_CARD_TABLE_MARKS}},
        {MR_GC_DATA, "remembered set", 1, {MR_J9_GC_REMEMBERED, MR_J9_REMEMBERED_HANDLE}},
        /* The regions leave this much of the heap's reservation. A huge page can reach into it. */
        {MR_HEAP, "uncommitted", 1, {MR_J9_GC_HEAP, MR_J9_HEAP_HANDLE}},
    };
    struct mr_list_walk list = {.limit = ITEMS_MAX};

    if (!walk->reader.fields[MR_J9_GC_COLLECTOR].found)
        return;
    const uint64_t gc = mr_vm_word(&walk->reader, walk->vm, MR_J9_VM_GC);
    if (gc == 0 || mr_vm_word(&walk->reader, gc, MR_J9_GC_COLLECTOR) == 0)
        return;

    for (size_t i = 0; i < MR_COUNT_OF(tables); i++) {
        struct mr_vm_reader optional = walk->reader;
        uint64_t at = gc;

        for (size_t step = 0; step < tables[i].pointer_count; step++)
            at = mr_vm_word(&optional, at, tables[i].path[step]);
        at = mr_vm_address(&optional, at, tables[i].path[tables[i].pointer_count]);
        add_handle(walk, optional, gc, at, tables[i].category, tables[i].label);
    }

    struct mr_vm_reader optional = walk->reader;
    const uint64_t sweep = mr_vm_word(&optional, gc, MR_J9_GC_SWEEP);
    for (uint64_t array = mr_vm_word(&optional, sweep, MR_J9_SWEEP_FIRST);
         next_item(walk, &list, array); array = mr_vm_word(&optional, array, MR_J9_SWEEP_NEXT)) {
        struct mr_vm_reader copy = optional;
        const uint64_t handle = mr_vm_address(&copy, array, MR_J9_SWEEP_HANDLE);

        add_handle(walk, copy, gc, handle, MR_GC_DATA, "sweep chunks");
    }
}

const struct mr_claim_kind *mr_j9_segment_kind(enum mr_j9_list list, uint64_t type)
{
#define KIND(category, label)                \
    {                                        \
        category, MR_EVIDENCE_RUNTIME, label \
    }
    /* The first row that fits counts. */
    static const struct {
        enum mr_j9_list list;
        uint32_t bits;
        struct mr_claim_kind kind;
    } rows[] = {
        {MR_J9_INTERNAL, MR_J9_JIT_PERSISTENT, KIND(MR_JIT_DATA, "persistent")},
        {MR_J9_INTERNAL, MR_J9_JIT_SCRATCH, KIND(MR_JIT_DATA, "scratch")},
        {MR_J9_INTERNAL, MR_J9_ALLOCATED, KIND(MR_RUNTIME_OTHER, "internal segments")},
        {MR_J9_CLASSES, MR_J9_ALLOCATED | MR_J9_RAM_CLASS, KIND(MR_CLASS_SEGMENTS, "RAM classes")},
        {MR_J9_CLASSES, MR_J9_ALLOCATED | MR_J9_ROM_CLASS, KIND(MR_CLASS_SEGMENTS, "ROM classes")},
        {MR_J9_CLASSES, MR_J9_ALLOCATED, KIND(MR_CLASS_SEGMENTS, "unloaded classes")},
        {MR_J9_CODE_CACHE, 0, KIND(MR_CODE_CACHE, "compiled code")},
        {MR_J9_DATA_CACHE, 0, KIND(MR_JIT_DATA, "data cache")},
    };

    for (size_t i = 0; i < MR_COUNT_OF(rows); i++) {
        if (rows[i].list == list && (type & rows[i].bits) == rows[i].bits)
            return &rows[i].kind;
    }
    return NULL;
}

/* Walks the J9MemorySegmentList to which that field of `owner` points. Either may be null. */
static void walk_segments(struct walk *walk, enum mr_j9_list which, uint64_t owner,
                          enum mr_j9_field field)
{
    struct mr_vm_reader *reader = &walk->reader;
    struct mr_list_walk list = {.limit = ITEMS_MAX};
    const uint64_t head = owner ? mr_vm_word(reader, owner, field) : 0;
    struct mr_vm_object segment = {0};

    for (uint64_t at = head ? mr_vm_word(reader, head, MR_J9_LIST_FIRST) : 0;
         next_item(walk, &list, at);
         at = mr_vm_object_field(reader, &segment, 0, MR_J9_SEGMENT_NEXT, 8)) {
        const uint64_t size = mr_vm_address(reader, 0, MR_J9_SIZE_OF_SEGMENT);

        segment.length = (size_t)MR_MIN(size, sizeof(segment.bytes));
        mr_vm_read_object(reader, at, &segment);

        const uint64_t type = mr_vm_object_field(reader, &segment, 0, MR_J9_SEGMENT_TYPE, 8);
        const struct mr_span span = {mr_vm_object_field(reader, &segment, 0, MR_J9_SEGMENT_BASE, 8),
                                     mr_vm_object_field(reader, &segment, 0, MR_J9_SEGMENT_TOP, 8)};
        const struct mr_claim_kind *kind = mr_j9_segment_kind(which, type);

        if (!kind || mr_span_bytes(span) > SEGMENT_MAX)
            continue;
        add_range(walk, span, kind->category, kind->label);
        if ((type & MR_J9_VIRTUAL) && which != MR_J9_CODE_CACHE && span.start >= 4 * MR_GIB)
            walk->mapped_bytes += mr_span_bytes(span);
    }
}

static void walk_code_cache(struct walk *walk)
{
    walk_segments(walk, MR_J9_CODE_CACHE, mr_vm_word(&walk->reader, walk->vm, MR_J9_VM_JIT),
                  MR_J9_JIT_CODE_CACHES);
}

static void walk_data_cache(struct walk *walk)
{
    walk_segments(walk, MR_J9_DATA_CACHE, mr_vm_word(&walk->reader, walk->vm, MR_J9_VM_JIT),
                  MR_J9_JIT_DATA_CACHES);
}

static void walk_internal_segments(struct walk *walk)
{
    walk_segments(walk, MR_J9_INTERNAL, walk->vm, MR_J9_VM_SEGMENTS);
}

static void walk_class_segments(struct walk *walk)
{
    walk_segments(walk, MR_J9_CLASSES, walk->vm, MR_J9_VM_CLASS_SEGMENTS);
}

/* The ring has an item for each layer of the cache. */
static void walk_shared_caches(struct walk *walk)
{
    struct mr_vm_reader *reader = &walk->reader;
    struct mr_list_walk ring = {.limit = ITEMS_MAX, .is_ring = true};

    if (!reader->fields[MR_J9_SHARED_FIRST_CACHE].found)
        return;
    const uint64_t config = mr_vm_word(reader, walk->vm, MR_J9_VM_SHARED_CLASSES);

    for (uint64_t cache = config ? mr_vm_word(reader, config, MR_J9_SHARED_FIRST_CACHE) : 0;
         next_item(walk, &ring, cache); cache = mr_vm_word(reader, cache, MR_J9_CACHE_NEXT)) {
        const uint64_t start = mr_vm_word(reader, cache, MR_J9_CACHE_START);
        const uint64_t end = start + mr_vm_word(reader, cache, MR_J9_CACHE_BYTES);

        /* The file's own header comes first, in the same page. */
        add_range(walk, (struct mr_span){start & -reader->ctx->space->page_size, end},
                  MR_SHARED_CLASSES, "shared class cache");
    }
}

static void walk_java_stacks(struct walk *walk)
{
    struct mr_vm_reader *reader = &walk->reader;
    struct mr_list_walk ring = {.limit = ITEMS_MAX, .is_ring = true};

    if (!reader->fields[MR_J9_STACK_END].found)
        return;
    for (uint64_t thread = mr_vm_word(reader, walk->vm, MR_J9_VM_MAIN_THREAD);
         next_item(walk, &ring, thread); thread = mr_vm_word(reader, thread, MR_J9_THREAD_NEXT)) {
        /* A stack follows its J9JavaStack. That of a sleeping thread may be paged out. */
        struct mr_vm_reader optional = *reader;
        const uint64_t stack = mr_vm_word(&optional, thread, MR_J9_THREAD_STACK);
        const uint64_t end = mr_vm_word(&optional, stack, MR_J9_STACK_END);

        if (end - stack <= JAVA_STACK_MAX)
            add_range(walk, (struct mr_span){stack, end}, MR_THREAD_STACKS, "Java stacks");
    }
}

uint64_t mr_j9_port_globals(struct mr_vm_reader *reader, uint64_t vm)
{
    const uint64_t port = mr_vm_word(reader, vm, MR_J9_VM_PORT_LIBRARY);

    return mr_vm_word(reader, mr_vm_address(reader, port, MR_J9_PORT_OMR), MR_J9_PORT_GLOBALS);
}

static void walk_low_heaps(struct walk *walk)
{
    struct mr_vm_reader *reader = &walk->reader;
    struct mr_list_walk list = {.limit = ITEMS_MAX};

    if (!reader->fields[MR_J9_LOW_HEAPS_FIRST].found)
        return;
    const uint64_t platform =
        mr_vm_address(reader, mr_j9_port_globals(reader, walk->vm), MR_J9_GLOBALS_PLATFORM);
    const uint64_t heaps = mr_vm_address(reader, platform, MR_J9_PLATFORM_LOW_HEAPS);

    for (uint64_t heap = mr_vm_word(reader, heaps, MR_J9_LOW_HEAPS_FIRST);
         next_item(walk, &list, heap); heap = mr_vm_word(reader, heap, MR_J9_LOW_HEAP_NEXT)) {
        const uint64_t memory = mr_vm_word(reader, heap, MR_J9_LOW_HEAP_MEMORY);
        const uint64_t start = mr_vm_word(reader, memory, MR_J9_VMEM_ADDRESS);
        const struct mr_span span = {start, start + mr_vm_word(reader, memory, MR_J9_VMEM_BYTES)};

        if (span.end <= 4 * MR_GIB &&
            add_range(walk, span, MR_RUNTIME_OTHER, "allocations below 4 GiB"))
            walk->mapped_bytes += mr_span_bytes(span);
    }
}

static const struct {
    void (*walk)(struct walk *walk);
    const char *name;
    bool is_long; /* so a recording does not repeat it in every sample */
} walks[MR_J9_PART_COUNT] = {
    [MR_J9_PART_HEAP] = {walk_heap, "heap regions", false},
    [MR_J9_PART_GC_TABLES] = {walk_gc_tables, "GC tables", false},
    [MR_J9_PART_SHARED_CACHES] = {walk_shared_caches, "shared caches", false},
    [MR_J9_PART_CODE_CACHE] = {walk_code_cache, "code caches", false},
    [MR_J9_PART_DATA_CACHE] = {walk_data_cache, "data caches", false},
    [MR_J9_PART_INTERNAL_SEGMENTS] = {walk_internal_segments, "JIT segments", false},
    [MR_J9_PART_CLASS_SEGMENTS] = {walk_class_segments, "class segments", true},
    [MR_J9_PART_JAVA_STACKS] = {walk_java_stacks, "threads", true},
    [MR_J9_PART_LOW_HEAPS] = {walk_low_heaps, "heaps below 4 GiB", false},
};

/* When no walk finishes, the last one that did is better than half a list. */
static void update_part(struct mr_classify_ctx *ctx, struct mr_j9 *j9, size_t id)
{
    struct mr_j9_part *part = &j9->parts[id];
    struct mr_claims ranges = {0};
    struct walk walk = {.reader.failed = true};

    for (int attempt = 0; attempt < ATTEMPTS && walk.reader.failed; attempt++) {
        ranges.count = 0;
        walk = (struct walk){{.ctx = ctx, .fields = j9->fields, .history = &part->history},
                             .vm = j9->vm,
                             .ranges = &ranges};
        walks[id].walk(&walk);
        mr_vm_history_end(&part->history, !walk.reader.failed);
    }
    if (!walk.reader.failed || !part->is_complete) {
        mr_claims_swap(&part->ranges, &ranges);
        part->mapped_bytes = walk.mapped_bytes;
        part->has_mixed_heap = walk.has_mixed_heap;
        part->is_complete = !walk.reader.failed;
    }
    free(ranges.items);

    /* The lists of a VM that is starting outgrow our copy of smaps, and a recording looks again. */
    if (!part->is_complete && (ctx->thorough || mr_has_run_java(ctx)))
        mr_classify_warn(ctx, "openj9_incomplete",
                         "OpenJ9's list of %s could not be read to its end: it is paged out, or "
                         "damaged. What is missing counts as malloc's or as unknown",
                         walks[id].name);
}

void mr_j9_update_parts(struct mr_classify_ctx *ctx, struct mr_j9 *j9)
{
    struct mr_vm_reader reader = {.ctx = ctx, .fields = j9->fields};
    const uint64_t classes = mr_vm_word(&reader, j9->vm, MR_J9_VM_CLASS_SEGMENTS);
    const uint64_t first = mr_vm_word(&reader, classes, MR_J9_LIST_FIRST);
    const uint64_t stamp = first ^ mr_vm_word(&reader, classes, MR_J9_LIST_BYTES) << 32;

    /* A list of class segments that has changed is walked at once, whatever the last walk cost. */
    if (stamp != j9->class_list_stamp)
        j9->parts[MR_J9_PART_CLASS_SEGMENTS].walk.bucket.tokens = 0;
    j9->class_list_stamp = stamp;

    for (size_t id = 0; id < MR_J9_PART_COUNT; id++) {
        if (!walks[id].is_long) {
            update_part(ctx, j9, id);
        } else if (mr_long_walk_begin(ctx, &j9->parts[id].walk)) {
            update_part(ctx, j9, id);
            mr_long_walk_end(ctx, &j9->parts[id].walk);
        }
    }
}
