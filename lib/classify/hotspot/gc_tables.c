/*
 * Each table is a reservation of its own, whose bounds some object keeps that lies a few pointers
 * away from the CollectedHeap. So this follows pointers from there, breadth first, and looks for
 * words that describe anonymous memory which nothing else has claimed.
 */
#include "classify/hotspot/gc_tables.h"

#include "base/array.h"
#include "base/units.h"
#include "classify/hotspot/fixed.h"

enum {
    ROOT_BYTES = 4096,
    LARGEST_ROOT_BYTES = 16384, /* ZGC's heap object holds its parts within itself */
    OBJECT_BYTES = 1024,
    DEPTH = 2,
    MAX_OBJECTS = 800,
    MAX_TABLES = 256,
    MAX_REGIONS = 1 << 16,
    G1_MARK_CHUNK_BYTES = 8192,
};

struct crawl {
    struct mr_scene *scene;
    struct mr_areas *areas;
    struct mr_vm_gc_options options;
    struct mr_span heap; /* empty under ZGC */
    uint64_t largest_table;
    uint64_t objects[MAX_OBJECTS];
    size_t count;
};

void mr_vm_gc_name_symbols(struct mr_symbol symbols[MR_VM_GC_SYMBOL_COUNT])
{
    /* The parallel collector keeps these in static fields. */
    symbols[0] = (struct mr_symbol){.name = "_ZN17PSParallelCompact12_mark_bitmapE"};
    symbols[1] = (struct mr_symbol){.name = "_ZN17PSParallelCompact13_summary_dataE"};
}

static bool is_free(const struct mr_scene *scene, uint64_t address)
{
    const struct mr_mapping *mapping = mr_space_find(scene->space, address);

    return mapping && mapping->name[0] == '\0' && mr_mapping_is_anonymous(mapping) &&
           mr_scene_is_unclaimed(scene, address);
}

static uint64_t round_to_page(const struct crawl *crawl, uint64_t size)
{
    uint64_t mask = crawl->scene->space->page_size - 1;

    return (size + mask) & ~mask;
}

static const char *label_of(const struct crawl *crawl, uint64_t size)
{
    uint64_t heap_size = crawl->heap.end - crawl->heap.start;

    if (heap_size == 0)
        return NULL;
    /* A bit or two for each word, or a byte for each card of 512. */
    if (size == round_to_page(crawl, heap_size / 64) ||
        size == round_to_page(crawl, heap_size / 32))
        return "bitmap-sized table";
    return size == round_to_page(crawl, heap_size / 512) ? "card-sized table" : NULL;
}

/* A table is wholly unclaimed. One that we know may have grown since. */
static void add_table(struct crawl *crawl, uint64_t start, uint64_t size, const char *label)
{
    struct mr_span span = {start, start + round_to_page(crawl, size)}, rest = span, gap;
    struct mr_area *known = NULL;

    MR_FOR_EACH(area, crawl->areas) {
        if (area->span.start == start) {
            known = area;
            rest.start = area->span.end;
        }
    }
    if (size > crawl->largest_table || rest.start >= rest.end ||
        !is_free(crawl->scene, rest.start) || !is_free(crawl->scene, rest.end - 1) ||
        !mr_scene_next_gap(crawl->scene, rest, &gap) || gap.end != rest.end)
        return;
    if (known)
        known->span.end = span.end;
    else if (crawl->areas->count < MAX_TABLES)
        mr_areas_add(crawl->areas, crawl->scene->space,
                     (struct mr_area){span, MR_GC_DATA, MR_EVIDENCE_HEADER, label});
}

/* In the functions below, `words[0]` is a page's address, with a word before it and two after. */

/* The usual form: the address, then the end or the size in bytes or in words. */
static void consider_bounds(struct crawl *crawl, const uint64_t *words)
{
    const uint64_t start = words[0];

    for (int i = 1; i <= 2; i++) {
        const uint64_t to_end = words[i] - start;
        const uint64_t sizes[] = {words[i], words[i] * sizeof(*words)};

        if (words[i] > start && to_end % crawl->scene->space->page_size == 0 &&
            (label_of(crawl, to_end) || !crawl->options.by_size_only))
            add_table(crawl, start, to_end, label_of(crawl, to_end) ?: "side table");
        for (size_t unit = 0; unit < MR_COUNT_OF(sizes) && words[i] < start; unit++) {
            if (label_of(crawl, sizes[unit]))
                add_table(crawl, start, sizes[unit], label_of(crawl, sizes[unit]));
        }
    }
}

/* G1's mark stack is its largest number of chunks, its address, and its present number. */
static void consider_g1_mark_stack(struct crawl *crawl, const uint64_t *words)
{
    if (words[1] > 0 && words[1] <= words[-1] && words[-1] <= MR_MIB && words[-1] % words[1] == 0)
        add_table(crawl, words[0], words[1] * G1_MARK_CHUNK_BYTES, "mark stack");
}

/* Shenandoah has an array of pointers to its regions' descriptors, which lie side by side. */
static void consider_region_array(struct crawl *crawl, const uint64_t *words, uint64_t address)
{
    const uint64_t stride = words[1] - words[0];
    uint64_t count = 2, last;

    if (stride == 0 || stride > OBJECT_BYTES || words[2] - words[1] != stride)
        return;
    for (uint64_t step = MAX_REGIONS; step > 0; step /= 2) {
        if (mr_scene_read_word(crawl->scene, address + (count + step - 1) * sizeof(last), &last) &&
            last == words[0] + (count + step - 1) * stride)
            count += step;
    }
    add_table(crawl, words[0], count * stride, "region table");
}

static void consider_z_tables(struct crawl *crawl, const uint64_t *words)
{
    const struct mr_mapping *below = mr_space_find(crawl->scene->space, words[0] - 1);
    const uint64_t before = words[-1];

    /* A map has its length, a power of two, before its address. */
    if (before >= crawl->scene->space->page_size && before <= MR_GIB &&
        (before & (before - 1)) == 0)
        add_table(crawl, words[0], before * sizeof(*words), "page map");

    /* Java 11's mark stacks start at a fixed address, and keep only their top and their end. */
    if (below && below->end == words[0] && below->start % MR_GIB == 0 && before > below->start &&
        before <= below->end)
        add_table(crawl, below->start, below->end - below->start, "mark stack");
}

static void consider(struct crawl *crawl, const uint64_t *words, uint64_t address)
{
    consider_bounds(crawl, words);
    if (crawl->options.is_zgc) {
        consider_z_tables(crawl, words);
    } else {
        consider_g1_mark_stack(crawl, words);
        consider_region_array(crawl, words, address);
    }
}

static void enqueue(struct crawl *crawl, uint64_t pointer)
{
    const struct mr_mapping *mapping = mr_space_find(crawl->scene->space, pointer);

    if (crawl->count == MAX_OBJECTS || pointer % sizeof(uint64_t) != 0 || !mapping ||
        !mr_mapping_is_anonymous(mapping) || !(mapping->flags & MR_MAP_WRITE) ||
        (mapping->flags & MR_MAP_EXEC) ||
        (pointer >= crawl->heap.start && pointer < crawl->heap.end))
        return;
    for (size_t i = 0; i < crawl->count; i++) {
        if (pointer - crawl->objects[i] < OBJECT_BYTES / 2)
            return;
    }
    crawl->objects[crawl->count++] = pointer;
}

static void visit(struct crawl *crawl, uint64_t address, uint64_t size, bool follow)
{
    const struct mr_mapping *mapping = mr_space_find(crawl->scene->space, address);
    uint64_t padded[LARGEST_ROOT_BYTES / sizeof(uint64_t) + 3], *words = padded + 1;

    if (!mapping)
        return;

    size_t count =
        (size_t)MR_MIN(MR_MIN(size, LARGEST_ROOT_BYTES), mapping->end - address) / sizeof(*words);
    if (!mr_scene_read(crawl->scene, address, words, count * sizeof(*words)))
        return;
    words[-1] = words[count] = words[count + 1] = 0;
    for (size_t i = 0; i < count; i++) {
        if (words[i] != 0 && words[i] % crawl->scene->space->page_size == 0)
            consider(crawl, &words[i], address + i * sizeof(*words));
        else if (follow)
            enqueue(crawl, words[i]);
    }
}

size_t mr_vm_gc_find_tables(struct mr_chain walk,
                            const struct mr_symbol symbols[MR_VM_GC_SYMBOL_COUNT],
                            struct mr_vm_gc_options options, struct mr_areas *areas)
{
    const bool is_zgc = options.is_zgc;
    struct crawl crawl = {.scene = walk.scene, .areas = areas, .options = options};
    uint64_t root = mr_chain_word(&walk, 0, MR_VM_COLLECTED_HEAP);
    size_t next = 0;

    if (!is_zgc)
        crawl.heap = mr_vm_heap_span(&walk);
    if (walk.failed || (!is_zgc && crawl.heap.end <= crawl.heap.start))
        return 0;
    crawl.largest_table =
        is_zgc ? 8 * MR_GIB : MR_MAX((crawl.heap.end - crawl.heap.start) / 16, 64 * MR_MIB);
    for (size_t i = 0; i < MR_VM_GC_SYMBOL_COUNT; i++)
        visit(&crawl, symbols[i].address, symbols[i].size, true);
    visit(&crawl, root,
          is_zgc ? MR_MAX(walk.fields[MR_VM_SIZE_OF_Z_HEAP].place, ROOT_BYTES) : ROOT_BYTES, true);
    for (int depth = 1; depth <= DEPTH; depth++) {
        for (size_t end = crawl.count; next < end; next++)
            visit(&crawl, crawl.objects[next], OBJECT_BYTES, depth < DEPTH);
    }
    return crawl.count;
}
