#include "classify/hotspot/vmstructs.h"

#include <string.h>

enum {
    MAX_ENTRIES = 4096, /* real tables have under 1,000 */
    MAX_ENTRY_BYTES = 128,
    NAME_BYTES = 96,
};

/* A field that moved between versions has a row for each place. */
static const struct {
    enum mr_vm_field id;
    const char *type, *name;
} wanted_fields[] = {
    {MR_VM_COLLECTED_HEAP, "Universe", "_collectedHeap"},
    {MR_VM_HEAP_RESERVED, "CollectedHeap", "_reserved"},
    {MR_VM_REGION_START, "MemRegion", "_start"},
    {MR_VM_REGION_WORDS, "MemRegion", "_word_size"},
    {MR_VM_CODE_HEAP, "CodeCache", "_heap"},
    {MR_VM_CODE_HEAPS, "CodeCache", "_heaps"},
    {MR_VM_CODE_HEAP_MEMORY, "CodeHeap", "_memory"},
    {MR_VM_CODE_HEAP_SEGMAP, "CodeHeap", "_segmap"},
    {MR_VM_SPACE_LOW_BOUNDARY, "VirtualSpace", "_low_boundary"},
    {MR_VM_SPACE_HIGH_BOUNDARY, "VirtualSpace", "_high_boundary"},
    {MR_VM_ARRAY_LENGTH, "GenericGrowableArray", "_len"},
    {MR_VM_ARRAY_LENGTH, "GrowableArrayBase", "_len"},
    {MR_VM_ARRAY_DATA, "GrowableArray<int>", "_data"},
    {MR_VM_SHARED_BASE, "MetaspaceObj", "_shared_metaspace_base"},
    {MR_VM_SHARED_BASE, "MetaspaceObj", "_aot_metaspace_base"}, /* from JDK 26 */
    {MR_VM_SHARED_TOP, "MetaspaceObj", "_shared_metaspace_top"},
    {MR_VM_SHARED_TOP, "MetaspaceObj", "_aot_metaspace_top"}, /* from JDK 26 */
    {MR_VM_BARRIER_SET, "BarrierSet", "_barrier_set"},
    {MR_VM_HEAP_BARRIER_SET, "CollectedHeap", "_barrier_set"},
    {MR_VM_CARD_TABLE, "CardTableBarrierSet", "_card_table"},
    {MR_VM_CARDS_HEAP, "CardTable", "_whole_heap"},
    {MR_VM_CARDS_HEAP, "CardTableModRefBS", "_whole_heap"},
    {MR_VM_CARDS, "CardTable", "_byte_map"},
    {MR_VM_CARDS, "CardTableModRefBS", "_byte_map"},
    {MR_VM_CARDS_BYTES, "CardTable", "_byte_map_size"},
    {MR_VM_CARDS_BYTES, "CardTableModRefBS", "_byte_map_size"},
    {MR_VM_PERF_START, "PerfMemory", "_start"},
    {MR_VM_PERF_TOP, "PerfMemory", "_top"},
    {MR_VM_PERF_END, "PerfMemory", "_end"},
    {MR_VM_FIRST_LOADER, "ClassLoaderDataGraph", "_head"},
    {MR_VM_LOADER_NEXT, "ClassLoaderData", "_next"},
    {MR_VM_LOADER_CLASSES, "ClassLoaderData", "_klasses"},
    {MR_VM_CLASS_NEXT, "Klass", "_next_link"},
    {MR_VM_CLASS_LAYOUT, "Klass", "_layout_helper"},
    {MR_VM_CLASS_CONSTANTS, "InstanceKlass", "_constants"},
    {MR_VM_CLASS_METHODS, "InstanceKlass", "_methods"},
    {MR_VM_SPACE_HIGH, "VirtualSpace", "_high"},
    {MR_VM_CODE_HEAP_SEGMENT_SHIFT, "CodeHeap", "_log2_segment_size"},
    {MR_VM_BLOCK_SEGMENTS, "HeapBlock::Header", "_length"},
    {MR_VM_BLOCK_USED, "HeapBlock::Header", "_used"},
    {MR_VM_BLOB_KIND, "CodeBlob", "_kind"},
    {MR_VM_BLOB_MUTABLE_BYTES, "CodeBlob", "_mutable_data_size"},
    {MR_VM_METHOD_IMMUTABLE_BYTES, "nmethod", "_immutable_data_size"},
    {MR_VM_FLAGS, "JVMFlag", "flags"},
    {MR_VM_FLAG_COUNT, "JVMFlag", "numFlags"},
    {MR_VM_FLAG_NAME, "JVMFlag", "_name"},
    {MR_VM_FLAG_VALUE, "JVMFlag", "_addr"},
    {MR_VM_MAJOR_VERSION, "Abstract_VM_Version", "_vm_major_version"},
};

static const struct {
    enum mr_vm_field id;
    const char *name;
} wanted_types[] = {
    {MR_VM_SIZE_OF_FLAG, "JVMFlag"},
    {MR_VM_SIZE_OF_CODE_HEAP, "CodeHeap"},
    {MR_VM_SIZE_OF_CODE_BLOCK, "HeapBlock"},
    {MR_VM_SIZE_OF_Z_HEAP, "ZCollectedHeap"},
};

enum symbol {
    FIELDS,
    FIELD_STRIDE,
    FIELD_TYPE,
    FIELD_NAME,
    FIELD_IS_STATIC,
    FIELD_OFFSET,
    FIELD_ADDRESS,
    TYPES,
    TYPE_STRIDE,
    TYPE_NAME,
    TYPE_SIZE,
};

void mr_vmstructs_name_symbols(struct mr_symbol symbols[MR_VMSTRUCTS_SYMBOL_COUNT])
{
    static const char *const names[MR_VMSTRUCTS_SYMBOL_COUNT] = {
        [FIELDS] = "gHotSpotVMStructs",
        [FIELD_STRIDE] = "gHotSpotVMStructEntryArrayStride",
        [FIELD_TYPE] = "gHotSpotVMStructEntryTypeNameOffset",
        [FIELD_NAME] = "gHotSpotVMStructEntryFieldNameOffset",
        [FIELD_IS_STATIC] = "gHotSpotVMStructEntryIsStaticOffset",
        [FIELD_OFFSET] = "gHotSpotVMStructEntryOffsetOffset",
        [FIELD_ADDRESS] = "gHotSpotVMStructEntryAddressOffset",
        [TYPES] = "gHotSpotVMTypes",
        [TYPE_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
        [TYPE_NAME] = "gHotSpotVMTypeEntryTypeNameOffset",
        [TYPE_SIZE] = "gHotSpotVMTypeEntrySizeOffset",
    };

    for (size_t i = 0; i < MR_VMSTRUCTS_SYMBOL_COUNT; i++)
        symbols[i] = (struct mr_symbol){.name = names[i]};
}

struct entry {
    const uint64_t *layout; /* the symbols' values */
    unsigned char bytes[MAX_ENTRY_BYTES + sizeof(uint64_t)];
    char type[NAME_BYTES]; /* "" if its name is longer than any that we want */
};

static uint64_t column(const struct entry *entry, enum symbol offset)
{
    uint64_t value;

    memcpy(&value, entry->bytes + MR_MIN(entry->layout[offset], MAX_ENTRY_BYTES), sizeof(value));
    return value;
}

static void take_field(struct mr_vmstructs *structs, struct mr_scene *scene,
                       const struct entry *entry)
{
    char name[NAME_BYTES] = "";

    for (size_t i = 0; i < MR_COUNT_OF(wanted_fields); i++) {
        if (strcmp(entry->type, wanted_fields[i].type) != 0)
            continue;
        if (!name[0] && !mr_scene_read_string(scene, column(entry, FIELD_NAME), name, sizeof(name)))
            return;
        if (strcmp(name, wanted_fields[i].name) != 0)
            continue;

        bool is_static = (uint32_t)column(entry, FIELD_IS_STATIC) != 0;
        uint64_t place = column(entry, is_static ? FIELD_ADDRESS : FIELD_OFFSET);

        structs->fields[wanted_fields[i].id].found = is_static || place < MR_CHAIN_OFFSET_MAX;
        structs->fields[wanted_fields[i].id].place = place;
    }
}

static void take_type(struct mr_vmstructs *structs, struct mr_scene *scene,
                      const struct entry *entry)
{
    (void)scene;
    for (size_t i = 0; i < MR_COUNT_OF(wanted_types); i++) {
        if (strcmp(entry->type, wanted_types[i].name) == 0 &&
            column(entry, TYPE_SIZE) < MR_CHAIN_OFFSET_MAX)
            structs->fields[wanted_types[i].id] = (struct mr_field){true, column(entry, TYPE_SIZE)};
    }
}

struct table {
    enum symbol start, stride, type_name;
    void (*take)(struct mr_vmstructs *, struct mr_scene *, const struct entry *);
};

static bool read_table(struct mr_vmstructs *structs, struct mr_scene *scene, const uint64_t *layout,
                       const struct table *table)
{
    struct entry entry = {.layout = layout};
    uint64_t stride = layout[table->stride], known_type = 0;

    if (stride == 0 || stride > MAX_ENTRY_BYTES)
        return false;
    for (uint64_t i = 0; i < MAX_ENTRIES; i++) {
        if (!mr_scene_read(scene, layout[table->start] + i * stride, entry.bytes, stride))
            return false;

        uint64_t type = column(&entry, table->type_name);
        if (type == 0)
            return true;
        if (type != known_type &&
            !mr_scene_read_string(scene, type, entry.type, sizeof(entry.type)))
            entry.type[0] = '\0';
        known_type = type;
        table->take(structs, scene, &entry);
    }
    return false;
}

bool mr_vmstructs_load(struct mr_vmstructs *structs, struct mr_scene *scene,
                       const struct mr_symbol symbols[MR_VMSTRUCTS_SYMBOL_COUNT])
{
    static const struct table fields = {FIELDS, FIELD_STRIDE, FIELD_TYPE, take_field};
    static const struct table types = {TYPES, TYPE_STRIDE, TYPE_NAME, take_type};
    struct mr_vmstructs found = {0};
    uint64_t layout[MR_VMSTRUCTS_SYMBOL_COUNT];

    for (size_t i = 0; i < MR_VMSTRUCTS_SYMBOL_COUNT; i++) {
        if (!mr_scene_read_word(scene, symbols[i].address, &layout[i]))
            return false;
    }
    if (!read_table(&found, scene, layout, &fields) || !read_table(&found, scene, layout, &types) ||
        !found.fields[MR_VM_COLLECTED_HEAP].found)
        return false;
    *structs = found;
    return true;
}
