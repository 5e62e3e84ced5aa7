#include "classify/hotspot/fixed.h"

#include <string.h>

static bool add(const struct mr_chain *walk, struct mr_areas *areas, struct mr_span span,
                enum mr_category category, const char *label)
{
    const struct mr_space *space = walk->scene->space;

    span = mr_span_round_out(span, space->page_size);
    return !walk->failed &&
           mr_areas_add(areas, space, (struct mr_area){span, category, MR_EVIDENCE_RUNTIME, label});
}

static struct mr_span read_region(struct mr_chain *walk, uint64_t region)
{
    uint64_t start = mr_chain_word(walk, region, MR_VM_REGION_START);
    uint64_t words = mr_chain_word(walk, region, MR_VM_REGION_WORDS);

    return (struct mr_span){start, start + words * sizeof(uint64_t)};
}

struct mr_span mr_vm_heap_span(struct mr_chain *walk)
{
    uint64_t heap = mr_chain_word(walk, 0, MR_VM_COLLECTED_HEAP);

    return read_region(walk, mr_chain_address(walk, heap, MR_VM_HEAP_RESERVED));
}

bool mr_vm_find_heap(struct mr_chain walk, struct mr_areas *areas)
{
    return add(&walk, areas, mr_vm_heap_span(&walk), MR_HEAP, "Java heap");
}

static struct mr_span read_virtual_space(struct mr_chain *walk, uint64_t owner,
                                         enum mr_vm_field field)
{
    uint64_t space = mr_chain_address(walk, owner, field);
    uint64_t low = mr_chain_word(walk, space, MR_VM_SPACE_LOW_BOUNDARY);

    return (struct mr_span){low, mr_chain_word(walk, space, MR_VM_SPACE_HIGH_BOUNDARY)};
}

/* CodeHeap::_name is not in the tables, but it is the only member that points at such a string. */
static const char *label_code_heap(const struct mr_chain *walk, uint64_t heap)
{
    static const struct {
        const char *name, *label;
    } kinds[] = {
        {"CodeHeap 'non-nmethods'", "interpreter and stubs"},
        {"CodeHeap 'profiled nmethods'", "profiled code"},
        {"CodeHeap 'non-profiled nmethods'", "optimised code"},
    };
    uint64_t words[64];
    size_t count =
        MR_MIN(walk->fields[MR_VM_SIZE_OF_CODE_HEAP].place, sizeof(words)) / sizeof(*words);

    if (!mr_scene_read(walk->scene, heap, words, count * sizeof(*words)))
        count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct mr_mapping *mapping = mr_space_find(walk->scene->space, words[i]);
        char name[40];

        if (!mapping || mr_mapping_is_anonymous(mapping) ||
            !mr_scene_read_string(walk->scene, words[i], name, sizeof(name)))
            continue;
        for (size_t kind = 0; kind < MR_COUNT_OF(kinds); kind++) {
            if (strcmp(name, kinds[kind].name) == 0)
                return kinds[kind].label;
        }
    }
    return "compiled code";
}

static bool add_code_heap(struct mr_chain *walk, struct mr_areas *areas, uint64_t heap)
{
    struct mr_span code = read_virtual_space(walk, heap, MR_VM_CODE_HEAP_MEMORY);
    struct mr_span segment_map = read_virtual_space(walk, heap, MR_VM_CODE_HEAP_SEGMAP);

    return add(walk, areas, code, MR_CODE_CACHE, label_code_heap(walk, heap)) &&
           add(walk, areas, segment_map, MR_CODE_CACHE, "segment map");
}

size_t mr_vm_list_code_heaps(struct mr_chain *walk, uint64_t heaps[MR_VM_CODE_HEAPS_MAX])
{
    if (!mr_chain_has(walk, MR_VM_CODE_HEAPS)) {
        heaps[0] = mr_chain_word(walk, 0, MR_VM_CODE_HEAP);
        return walk->failed ? 0 : 1;
    }

    uint64_t array = mr_chain_word(walk, 0, MR_VM_CODE_HEAPS);
    uint64_t items = mr_chain_word(walk, array, MR_VM_ARRAY_DATA);
    size_t count = (uint32_t)mr_chain_int(walk, array, MR_VM_ARRAY_LENGTH);

    return count <= MR_VM_CODE_HEAPS_MAX &&
                   mr_scene_read(walk->scene, items, heaps, count * sizeof(*heaps))
               ? count
               : 0;
}

bool mr_vm_find_code_cache(struct mr_chain walk, struct mr_areas *areas)
{
    uint64_t heaps[MR_VM_CODE_HEAPS_MAX];
    size_t count = mr_vm_list_code_heaps(&walk, heaps), before = areas->count;

    for (size_t i = 0; i < count; i++) {
        if (!add_code_heap(&walk, areas, heaps[i])) {
            areas->count = before;
            return false;
        }
    }
    return count > 0;
}

bool mr_vm_find_archive(struct mr_chain walk, struct mr_areas *areas)
{
    uint64_t base = mr_chain_word(&walk, 0, MR_VM_SHARED_BASE);
    uint64_t top = mr_chain_word(&walk, 0, MR_VM_SHARED_TOP);

    return add(&walk, areas, (struct mr_span){base, top}, MR_SHARED_CLASSES, "CDS archive");
}

bool mr_vm_find_card_table(struct mr_chain walk, struct mr_areas *areas)
{
    uint64_t heap = mr_chain_word(&walk, 0, MR_VM_COLLECTED_HEAP);

    /* In Java 8 the barrier set is the card table. */
    uint64_t table =
        mr_chain_has(&walk, MR_VM_CARD_TABLE)
            ? mr_chain_word(&walk, mr_chain_word(&walk, 0, MR_VM_BARRIER_SET), MR_VM_CARD_TABLE)
            : mr_chain_word(&walk, heap, MR_VM_HEAP_BARRIER_SET);
    struct mr_span covered = read_region(&walk, mr_chain_address(&walk, table, MR_VM_CARDS_HEAP));
    uint64_t cards = mr_chain_word(&walk, table, MR_VM_CARDS);
    uint64_t size = mr_chain_word(&walk, table, MR_VM_CARDS_BYTES);

    /* Other collectors' barrier sets have something else in that place. */
    return covered.start == mr_vm_heap_span(&walk).start &&
           add(&walk, areas, (struct mr_span){cards, cards + size}, MR_GC_DATA, "card table");
}

bool mr_vm_find_perf_data(struct mr_chain walk, struct mr_areas *areas)
{
    uint64_t start = mr_chain_word(&walk, 0, MR_VM_PERF_START);
    uint64_t end = mr_chain_word(&walk, 0, MR_VM_PERF_END);

    return add(&walk, areas, (struct mr_span){start, end}, MR_RUNTIME_OTHER,
               "performance counters");
}
