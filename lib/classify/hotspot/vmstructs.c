/* Loads VMStructs, and reads what it leads to directly: the VM's reservations. */
#include "classify/hotspot/hotspot.h"

#define WANTED_ROW(id, type, member) {id, type, member},
static const struct mr_vmstructs_row wanted_entries[] = {
    /* In JDK 8. */
    {MR_HS_CARDS_HEAP, "CardTableModRefBS", "_whole_heap"},
    {MR_HS_CARDS, "CardTableModRefBS", "_byte_map"},
    {MR_HS_CARDS_BYTES, "CardTableModRefBS", "_byte_map_size"},
    {MR_HS_YOUNG_GEN, "GenCollectedHeap", "_gens"},
    {MR_HS_TENURED_SPACE, "OneContigSpaceCardGeneration", "_the_space"},
    {MR_HS_SIZE_OF_FLAG, "Flag", NULL},
    {MR_HS_FLAGS, "Flag", "flags"},
    {MR_HS_FLAG_COUNT, "Flag", "numFlags"},
    {MR_HS_FLAG_NAME, "Flag", "_name"},
    {MR_HS_FLAG_VALUE, "Flag", "_addr"},
    {MR_HS_FLAG_ORIGIN, "Flag", "_flags"},
    /* Up to JDK 11. */
    {MR_HS_OBJECT_KLASS, "SystemDictionary",
     "_well_known_klasses[SystemDictionary::Object_klass_knum]"},
    {MR_HS_OOP_BASE, "Universe", "_narrow_oop._base"},
    {MR_HS_OOP_SHIFT, "Universe", "_narrow_oop._shift"},
    {MR_HS_ARRAY_LENGTH, "GenericGrowableArray", "_len"},
    {MR_HS_PS_SPACE_BOTTOM, "ImmutableSpace", "_bottom"},
    /* Up to JDK 21. */
    {MR_HS_OOP_BASE, "CompressedOops", "_narrow_oop._base"},
    {MR_HS_OOP_SHIFT, "CompressedOops", "_narrow_oop._shift"},
    {MR_HS_G1_REGION_BYTES, "HeapRegion", "GrainBytes"},
    {MR_HS_G1_REGION_TYPE, "HeapRegion", "_type"},
    {MR_HS_G1_TABLE, "HeapRegionManager", "_regions"},
    {MR_HS_YOUNG_GEN, "GenCollectedHeap", "_young_gen"},
    {MR_HS_OLD_GEN, "GenCollectedHeap", "_old_gen"},
    {MR_HS_TENURED_BOTTOM, "Space", "_bottom"},
    /* From JDK 26. */
    {MR_HS_SHARED_BASE, "MetaspaceObj", "_aot_metaspace_base"},
    {MR_HS_SHARED_TOP, "MetaspaceObj", "_aot_metaspace_top"},
    MR_HS_FIELDS(WANTED_ROW)};

void mr_hotspot_find_symbols(struct mr_classify_ctx *ctx, struct mr_hotspot *vm,
                             const struct mr_module *libjvm)
{
#define SYMBOL_ROW(id, symbol) [id] = {.name = (symbol)},
    static const struct mr_elf_symbol symbols[] = {MR_VMSTRUCTS_SYMBOLS(SYMBOL_ROW)
                                                       MR_HS_SYMBOLS(SYMBOL_ROW)};

    memcpy(vm->symbols, symbols, sizeof(symbols));
    mr_find_symbols(ctx, libjvm, vm->symbols, MR_HS_SYMBOL_COUNT);
}

bool mr_hotspot_load_vmstructs(struct mr_classify_ctx *ctx, struct mr_hotspot *vm)
{
    const struct mr_memory memory = mr_memory_of(ctx);
    struct mr_vm_field fields[MR_HS_FIELD_COUNT] = {0};
    uint64_t symbols[MR_VMSTRUCTS_SYMBOL_COUNT];

    for (size_t i = 0; i < MR_COUNT_OF(symbols); i++)
        symbols[i] = vm->symbols[i].address;
    if (!mr_vmstructs_read(&memory, symbols, wanted_entries, MR_COUNT_OF(wanted_entries), fields) ||
        !fields[MR_HS_COLLECTED_HEAP].found)
        return false;
    memcpy(vm->fields, fields, sizeof(fields));
    return true;
}

static bool add_pages(const struct mr_vm_reader *reader, struct mr_hotspot *vm, struct mr_span span,
                      enum mr_category category, const char *label)
{
    span = mr_span_round_out(span, reader->ctx->space->page_size);
    return mr_vm_add_range(reader, &vm->fixed, span, category, label);
}

/* Adds the range between two static fields. */
static bool add_between(struct mr_vm_reader reader, struct mr_hotspot *vm, size_t start, size_t end,
                        enum mr_category category, const char *label)
{
    const struct mr_span span = {mr_vm_word(&reader, 0, start), mr_vm_word(&reader, 0, end)};

    return add_pages(&reader, vm, span, category, label);
}

struct mr_span mr_hotspot_read_region(struct mr_vm_reader *reader, uint64_t owner, size_t field)
{
    const uint64_t region = mr_vm_address(reader, owner, field);
    const uint64_t start = mr_vm_word(reader, region, MR_HS_REGION_START);
    const uint64_t words = mr_vm_word(reader, region, MR_HS_REGION_WORDS);

    return (struct mr_span){start, start + words * sizeof(uint64_t)};
}

static struct mr_span read_virtual_space(struct mr_vm_reader *reader, uint64_t owner, size_t field)
{
    const uint64_t space = mr_vm_address(reader, owner, field);

    return (struct mr_span){mr_vm_word(reader, space, MR_HS_SPACE_LOW_BOUNDARY),
                            mr_vm_word(reader, space, MR_HS_SPACE_HIGH_BOUNDARY)};
}

struct mr_span mr_hotspot_heap_span(struct mr_vm_reader *reader)
{
    return mr_hotspot_read_region(reader, mr_vm_word(reader, 0, MR_HS_COLLECTED_HEAP),
                                  MR_HS_HEAP_RESERVED);
}

size_t mr_hotspot_read_array(struct mr_vm_reader *reader, uint64_t array, uint64_t *items,
                             size_t most)
{
    const uint64_t data = mr_vm_word(reader, array, MR_HS_ARRAY_DATA);
    const size_t count = (uint32_t)mr_vm_int(reader, array, MR_HS_ARRAY_LENGTH);

    if (count == 0 || count > most)
        return 0;
    return mr_read_bytes(reader->ctx, data, items, count * sizeof(*items)) ? count : 0;
}

size_t mr_hotspot_list_code_heaps(struct mr_vm_reader *reader, uint64_t heaps[MR_HS_CODE_HEAPS_MAX])
{
    if (mr_hotspot_is_jdk_8(reader->fields)) {
        heaps[0] = mr_vm_word(reader, 0, MR_HS_CODE_HEAP);
        return reader->failed ? 0 : 1;
    }
    return mr_hotspot_read_array(reader, mr_vm_word(reader, 0, MR_HS_CODE_HEAPS), heaps,
                                 MR_HS_CODE_HEAPS_MAX);
}

/* CodeHeap::_name is not in VMStructs, but it is the only member that points at such a string. */
static const char *label_code_heap(const struct mr_vm_reader *reader, uint64_t heap)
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
        MR_MIN(reader->fields[MR_HS_SIZE_OF_CODE_HEAP].value, sizeof(words)) / sizeof(*words);

    if (!mr_read_bytes(reader->ctx, heap, words, count * sizeof(*words)))
        count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct mr_mapping *mapping = mr_space_find(reader->ctx->space, words[i]);
        char name[40];

        if (!mapping || mr_mapping_is_anonymous(mapping) ||
            !mr_read_string(reader->ctx, words[i], name, sizeof(name)))
            continue;
        for (size_t kind = 0; kind < MR_COUNT_OF(kinds); kind++) {
            if (strcmp(name, kinds[kind].name) == 0)
                return kinds[kind].label;
        }
    }
    return "compiled code";
}

/* Adds all code heaps or none. */
static bool add_code_cache(struct mr_vm_reader reader, struct mr_hotspot *vm)
{
    uint64_t heaps[MR_HS_CODE_HEAPS_MAX];
    const size_t count = mr_hotspot_list_code_heaps(&reader, heaps), before = vm->fixed.count;

    for (size_t i = 0; i < count; i++) {
        const struct mr_span code = read_virtual_space(&reader, heaps[i], MR_HS_CODE_HEAP_MEMORY);
        const struct mr_span segmap = read_virtual_space(&reader, heaps[i], MR_HS_CODE_HEAP_SEGMAP);

        if (!add_pages(&reader, vm, code, MR_CODE_CACHE, label_code_heap(&reader, heaps[i])) ||
            !add_pages(&reader, vm, segmap, MR_CODE_CACHE, "segment map")) {
            vm->fixed.count = before;
            return false;
        }
    }
    return count > 0;
}

static bool add_card_table(struct mr_vm_reader reader, struct mr_hotspot *vm)
{
    const uint64_t heap = mr_vm_word(&reader, 0, MR_HS_COLLECTED_HEAP);

    /* In Java 8 the barrier set is the card table. */
    const uint64_t table =
        vm->fields[MR_HS_CARD_TABLE].found
            ? mr_vm_word(&reader, mr_vm_word(&reader, 0, MR_HS_BARRIER_SET), MR_HS_CARD_TABLE)
            : mr_vm_word(&reader, heap, MR_HS_HEAP_BARRIER_SET);
    const struct mr_span covered = mr_hotspot_read_region(&reader, table, MR_HS_CARDS_HEAP);
    const uint64_t cards = mr_vm_word(&reader, table, MR_HS_CARDS);
    const uint64_t size = mr_vm_word(&reader, table, MR_HS_CARDS_BYTES);

    /* The barrier sets of other collectors have something else in that place. */
    return covered.start == mr_hotspot_heap_span(&reader).start &&
           add_pages(&reader, vm, (struct mr_span){cards, cards + size}, MR_GC_DATA, "card table");
}

void mr_hotspot_find_fixed(struct mr_vm_reader reader, struct mr_hotspot *vm)
{
    /* ZGC's reservation is all that it might ever use, with other mappings in between. */
    if (!vm->has_heap && !vm->is_zgc) {
        struct mr_vm_reader copy = reader;

        vm->has_heap = add_pages(&copy, vm, mr_hotspot_heap_span(&copy), MR_HEAP, "Java heap");
    }
    if (!vm->has_code_cache)
        vm->has_code_cache = add_code_cache(reader, vm);
    if (!vm->has_archive)
        vm->has_archive = add_between(reader, vm, MR_HS_SHARED_BASE, MR_HS_SHARED_TOP,
                                      MR_SHARED_CLASSES, "CDS archive");
    if (!vm->has_card_table)
        vm->has_card_table = add_card_table(reader, vm);
    if (!vm->has_perf_memory)
        vm->has_perf_memory = add_between(reader, vm, MR_HS_PERF_START, MR_HS_PERF_END,
                                          MR_RUNTIME_OTHER, "performance counters");
}
