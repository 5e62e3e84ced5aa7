/* HotSpot's tables, and all that they and its symbols lead to. */
#include <elf.h>

#include "support/image.h"

#define LIBRARY FAKE_BASE
#define DATA (LIBRARY + FAKE_PAGE)
#define PATH "/jdk/lib/server/libjvm.so"
#define HEAP_BYTES (256 * MR_MIB)
#define BUFFER_BYTES (3 * MR_MIB)
#define OBJECT 1024

/* libjvm.so: a page of headers and symbols, then one of data. */
struct jvm {
    struct image *image;
    bool is_old, is_stripped, is_zgc, has_buffers, has_narrow_oops;
    void (*add_generations)(struct jvm *jvm, uint64_t heap, uint64_t start); /* or NULL */
    uint64_t data_bytes, symbol_count, name_bytes;
    struct file {
        Elf64_Ehdr header;
        Elf64_Phdr segments[2];
        Elf64_Shdr sections[3];
        Elf64_Sym symbols[32];
        char names[2048];
    } file;
};

static uint64_t new_data(struct jvm *jvm, uint64_t size)
{
    jvm->data_bytes += (size + 7) / 8 * 8;
    return DATA + FAKE_PAGE - jvm->data_bytes;
}

static uint64_t symbol(struct jvm *jvm, const char *name, uint64_t size)
{
    const uint64_t address = new_data(jvm, size);

    if (jvm->is_stripped && name[0] == '_')
        return address;
    jvm->file.symbols[jvm->symbol_count++] = (Elf64_Sym){.st_name = (Elf64_Word)jvm->name_bytes,
                                                         .st_shndx = 1,
                                                         .st_value = address - LIBRARY,
                                                         .st_size = size};
    memcpy(jvm->file.names + jvm->name_bytes, name, strlen(name) + 1);
    jvm->name_bytes += strlen(name) + 1;
    return address;
}

static void variable(struct jvm *jvm, const char *name, uint64_t value)
{
    PUT(jvm->image, symbol(jvm, name, 8), value);
}

/* A static member has no size, and its address for an offset. */
static void set_static(struct jvm *jvm, const char *type, const char *name, uint64_t value)
{
    struct image_member *member = MR_PUSH(&jvm->image->members);

    assert(member);
    *member = (struct image_member){type, name, PUT(jvm->image, new_data(jvm, 8), value), 0};
}

static void set_region(struct image *image, uint64_t region, uint64_t start, uint64_t size)
{
    SET(image, region, MemRegion, _start, start);
    SET(image, region, MemRegion, _word_size, size / 8);
}

/* Each of these collectors gets an old generation of a quarter of the heap. */
static void add_g1(struct jvm *jvm, uint64_t heap, uint64_t start)
{
    static const uint64_t tags[] = {2, 8, 0}; /* eden, old and free; the last has no descriptor */
    struct image *image = jvm->image;
    const uint64_t slots = image_new(image, 32);

    (void)start;
    image_offset(image, "G1CollectedHeap", "base", 64);
    const uint64_t table = INNER(image, INNER(image, heap, G1CollectedHeap, _hrm, 16),
                                 G1HeapRegionManager, _regions, 16);

    set_static(jvm, "G1HeapRegion", "GrainBytes", HEAP_BYTES / 4);
    SET(image, table, G1HeapRegionTable, _base, slots);
    SET(image, table, G1HeapRegionTable, _length, 4);
    for (size_t i = 0; i < MR_COUNT_OF(tags); i++)
        PUT(image, slots + 8 * i, SET(image, image_new(image, 8), G1HeapRegion, _type, tags[i]));
}

static void add_parallel(struct jvm *jvm, uint64_t heap, uint64_t start)
{
    struct image *image = jvm->image;
    const uint64_t old = image_new(image, 8), space = image_new(image, 16);

    (void)heap;
    set_static(jvm, "ParallelScavengeHeap", "_old_gen", old);
    SET(image, old, PSOldGen, _object_space, space);
    SET(image, space, MutableSpace, _bottom, start);
    SET(image, space, MutableSpace, _top, start + HEAP_BYTES / 4);
}

static void add_serial(struct jvm *jvm, uint64_t heap, uint64_t start)
{
    struct image *image = jvm->image;
    const uint64_t young = image_new(image, 32), old = image_new(image, 32);
    const uint64_t space = image_new(image, 16), half = HEAP_BYTES / 2;

    image_offset(image, "SerialHeap", "base", 64);
    image_offset(image, "TenuredGeneration", "base", 16);
    SET(image, heap, SerialHeap, _young_gen, young);
    SET(image, heap, SerialHeap, _old_gen, old);
    set_region(image, INNER(image, young, Generation, _reserved, 16), start, half);
    set_region(image, INNER(image, old, Generation, _reserved, 16), start + half, half);
    SET(image, old, TenuredGeneration, _the_space, space);
    SET(image, space, ContiguousSpace, _bottom, start + half);
    SET(image, space, ContiguousSpace, _top, start + half + HEAP_BYTES / 4);
}

static void add_heap(struct jvm *jvm)
{
    struct image *image = jvm->image;
    const uint64_t start = image_map(image, HEAP_BYTES, FAKE_RW), heap = image_new(image, 4096);
    const uint64_t barriers = image_new(image, OBJECT), cards = image_new(image, OBJECT);
    const uint64_t parts = image_new(image, OBJECT);
    const uint64_t regions = image_map(image, MR_MIB, FAKE_RW);
    const uint64_t side = image_map(image, MR_MIB, FAKE_RW);

    set_static(jvm, "Universe", "_collectedHeap", heap);
    set_region(image, INNER(image, heap, CollectedHeap, _reserved, 16), start, HEAP_BYTES);
    if (jvm->is_old) {
        SET(image, heap, CollectedHeap, _barrier_set, cards);
    } else {
        set_static(jvm, "BarrierSet", "_barrier_set", barriers);
        SET(image, barriers, CardTableBarrierSet, _card_table, cards);
    }
    set_region(image, INNER(image, cards, CardTable, _whole_heap, 16), start, HEAP_BYTES);
    SET(image, cards, CardTable, _byte_map, image_map(image, MR_MIB, FAKE_RW));
    SET(image, cards, CardTable, _byte_map_size, HEAP_BYTES / 512);

    PUT(image, heap + 128, parts, side, side + MR_MIB);
    PUT(image, parts, image_map(image, HEAP_BYTES / 64, FAKE_RW), HEAP_BYTES / 64);
    PUT(image, parts + 64, jvm->is_zgc ? 4096 : 64, image_map(image, MR_MIB, FAKE_RW), 32);
    PUT(image, parts + 128, regions, regions + 128, regions + 256, regions + 384);
    PUT(image, symbol(jvm, "_ZN17PSParallelCompact12_mark_bitmapE", 16), parts, 0);
    if (jvm->add_generations)
        jvm->add_generations(jvm, heap, start);
    if (jvm->is_zgc)
        fake_map(image->target, 1024 * MR_GIB, MR_MIB, FAKE_RW | MR_MAP_SHARED | MR_MAP_DELETED,
                 "/memfd:java_heap");
}

static uint64_t set_space(struct image *image, uint64_t space, unsigned flags)
{
    const uint64_t start = image_map(image, MR_MIB, flags);

    SET(image, space, VirtualSpace, _low_boundary, start);
    SET(image, space, VirtualSpace, _high_boundary, start + MR_MIB);
    SET(image, space, VirtualSpace, _high, start + FAKE_PAGE);
    return start;
}

static void add_code(struct jvm *jvm)
{
    static const char name[] = "CodeHeap 'profiled nmethods'";
    struct image *image = jvm->image;
    const uint64_t heap = image_new(image, OBJECT), array = image_new(image, 16);
    const uint64_t text = new_data(jvm, sizeof(name));
    const uint64_t code =
        set_space(image, INNER(image, heap, CodeHeap, _memory, 24), FAKE_RW | MR_MAP_EXEC);

    set_space(image, INNER(image, heap, CodeHeap, _segmap, 24), FAKE_RW);
    SET(image, heap, CodeHeap, _log2_segment_size, 7);
    fake_write(image->target, text, name, sizeof(name));
    PUT(image, heap + 96, text);
    if (jvm->is_old) {
        set_static(jvm, "CodeCache", "_heap", heap);
        return;
    }
    set_static(jvm, "CodeCache", "_heaps", array);
    SET(image, array, GrowableArrayBase, _len, 1);
    image_offset(image, "GrowableArray<int>", "_len", 8);
    SET(image, array, GrowableArray<int>, _data, PUT(image, image_new(image, 8), heap));
    image_offset(image, "nmethod", "base", 16);
    for (uint64_t block = code; block < code + 1024; block += 512) {
        SET(image, block, HeapBlock::Header, _length, 4);
        SET(image, block, HeapBlock::Header, _used, 1);
        SET(image, block + 16, CodeBlob, _kind, 1);
        SET(image, block + 16, CodeBlob, _mutable_data_size, 1024);
        SET(image, block + 16, nmethod, _immutable_data_size, 2048);
    }
}

static void add_classes(struct jvm *jvm)
{
    struct image *image = jvm->image;
    const uint64_t space = image_map(image, 16 * MR_MIB, FAKE_RW);
    const uint64_t archive = image_map(image, MR_MIB, FAKE_RW);
    uint64_t loader = 0, node = 0;

    set_static(jvm, "MetaspaceObj", "_shared_metaspace_base", archive);
    set_static(jvm, "MetaspaceObj", "_shared_metaspace_top", archive + MR_MIB);
    image_offset(image, "InstanceKlass", "base", 16);
    for (uint64_t start = space; start < space + 16 * MR_MIB; start += 8 * MR_MIB) {
        const uint64_t next = loader;

        for (uint64_t class = start; class <= start + 64; class += 64) {
            SET(image, class, Klass, _next_link, class == start ? class + 64 : 0);
            SET(image, class, Klass, _layout_helper, 16);
            SET(image, class, InstanceKlass, _constants, class + 4 * MR_MIB);
            SET(image, class, InstanceKlass, _methods, class + 1024);
        }
        loader = image_new(image, 16);
        SET(image, loader, ClassLoaderData, _next, next);
        SET(image, loader, ClassLoaderData, _klasses, start);
        node = jvm->is_old ? PUT(image, image_new(image, 40), node, 0, 0, start, 8 * MR_MIB)
                           : PUT(image, image_new(image, 40), node, start, 8 * MR_MIB);
    }
    set_static(jvm, "ClassLoaderDataGraph", "_head", loader);
    if (jvm->is_old) {
        variable(jvm, "_ZN9Metaspace11_space_listE", PUT(image, image_new(image, 8), node));
        PUT(image, symbol(jvm, "_ZN12MetaspaceAux11_used_wordsE", 16), 512, 512);
        return;
    }

    const uint64_t list = PUT(image, image_new(image, 24), 0, 0, node);
    variable(jvm, "_ZN9metaspace16MetaspaceContext23_nonclass_space_contextE",
             PUT(image, image_new(image, 32), 0, list, 0, 1024));
}

/* A prologue of 32 bytes, then entries of 80: a header, a value and a name. */
static void add_counters(struct jvm *jvm)
{
    static const char *const names[] = {"sun.gc.generation.0.space.0.used",
                                        "sun.gc.metaspace.used"};
    struct image *image = jvm->image;
    const uint64_t start = image_map(image, 8 * FAKE_PAGE, FAKE_RW);
    uint64_t at = start + 32;

    PUT(image, start, UINT64_C(0x01000201c0c0feca), 0, 0, 32);
    for (size_t i = 0; i < MR_COUNT_OF(names); i++, at += 80) {
        PUT(image, at, 80 | UINT64_C(32) << 32, (uint64_t)'J' << 32, 24, MR_MIB);
        fake_write(image->target, at + 32, names[i], strlen(names[i]));
    }
    set_static(jvm, "PerfMemory", "_start", start);
    set_static(jvm, "PerfMemory", "_top", at);
    set_static(jvm, "PerfMemory", "_end", start + 8 * FAKE_PAGE);

    variable(jvm, "_ZN10MemTracker15_tracking_levelE", 2);
    PUT(image, symbol(jvm, "_ZN7NMTUtil18_memory_type_namesE", 16), image_string(image, "Thread"),
        image_string(image, "Arena Chunk"));
    PUT(image, symbol(jvm, "_ZN19MallocMemorySummary9_snapshotE", 64), 1, 4096, 1, 4096, 1, 65536,
        0, 0);
}

/* A manager with its last record, in which the one pool has `used`. */
static uint64_t add_manager(struct jvm *jvm, const char *name, uint64_t end_time, uint64_t used)
{
    struct image *image = jvm->image;
    const uint64_t manager = image_new(image, 256), text = new_data(jvm, strlen(name) + 1);
    const uint64_t usage = PUT(image, image_new(image, 32), 0, used, 0, 0);

    fake_write(image->target, text, name, strlen(name) + 1);
    PUT(image, manager + 96, text, 0,
        PUT(image, image_new(image, 48), 1, 0, end_time, usage, usage, 1));
    return manager;
}

static void add_pools(struct jvm *jvm)
{
    struct image *image = jvm->image;
    const uint64_t list = image_new(image, 32), pool = image_new(image, 160);

    PUT(image, pool, 0, image_string(image, "G1 Old Gen"), 1, 0, 0, 0,
        add_manager(jvm, "G1 Old Generation", 1, MR_MIB),
        add_manager(jvm, "G1 Young Generation", 2, 2 * MR_MIB), 0, 0, 0, 2, 0, 0, 0, 0, 0, MR_MIB);
    SET(image, list, GrowableArrayBase, _len, 1);
    image_offset(image, "GrowableArray<int>", "_len", 8);
    SET(image, list, GrowableArray<int>, _data, PUT(image, image_new(image, 8), pool));
    variable(jvm, "_ZN13MemoryService11_pools_listE", list);
}

static uint64_t add_subclass(struct image *image, const char *name, uint64_t sibling)
{
    const uint64_t class = image_new(image, 128), symbol = image_new(image, 64);

    SET(image, symbol, Symbol, _length, strlen(name));
    fake_write(image->target, INNER(image, symbol, Symbol, _body, 8), name, strlen(name));
    SET(image, class, Klass, _name, symbol);
    SET(image, class, Klass, _next_sibling, sibling);
    return class;
}

/* java.nio.Bits, whose Class object ends with references to three AtomicLongs. */
static void add_buffers(struct jvm *jvm)
{
    struct image *image = jvm->image;
    const uint64_t bits = add_subclass(image, "java/nio/Bits", 0), object = image_new(image, 128);
    const uint64_t mirror = PUT(image, image_new(image, 128), 0, 8);
    uint64_t longs[3];

    set_static(jvm, "vmClasses", "_klasses[static_cast<int>(vmClassID::Object_klass_knum)]",
               object);
    set_static(jvm, "java_lang_Class", "_oop_size_offset", 8);
    set_static(jvm, "CompressedOops", "_base", IMAGE_OBJECTS);
    set_static(jvm, "CompressedOops", "_shift", 3);
    SET(image, object, Klass, _subklass, add_subclass(image, "java/lang/Thread", bits));
    SET(image, bits, Klass, _java_mirror, PUT(image, image_new(image, 8), mirror));
    image_offset(image, "InstanceKlass", "rest of Klass", 32);
    SET(image, bits, InstanceKlass, _static_field_size, 4);
    for (size_t i = 0; i < MR_COUNT_OF(longs); i++) {
        longs[i] = PUT(image, image_new(image, 24), 1, 77, BUFFER_BYTES >> i);
        longs[i] = jvm->has_narrow_oops ? (longs[i] - IMAGE_OBJECTS) >> 3 : longs[i];
    }
    if (jvm->has_narrow_oops)
        PUT(image, mirror + 32, longs[0] | longs[1] << 32, longs[2]);
    else
        image_put(image, mirror + 32, longs, MR_COUNT_OF(longs));
}

static void add_flags(struct jvm *jvm)
{
    static const char *const names[] = {"UseG1GC", "ReduceSignalUsage", "DisableAttachMechanism",
                                        "UseCompressedOops"};
    struct image *image = jvm->image;
    const size_t count = MR_COUNT_OF(names) - !jvm->has_narrow_oops;
    const uint64_t flags = image_new(image, 16 * count);
    uint64_t value = 0;

    for (size_t i = 0; i < count; i++) {
        value = new_data(jvm, 1);
        SET(image, flags + 16 * i, JVMFlag, _name, image_string(image, names[i]));
        SET(image, flags + 16 * i, JVMFlag, _addr, value);
    }
    if (jvm->has_narrow_oops)
        PUT(image, value, 1);
    set_static(jvm, "JVMFlag", "flags", flags);
    set_static(jvm, "JVMFlag", "numFlags", count);
    set_static(jvm, "Abstract_VM_Version", "_vm_major_version", 25);
}

static void add_tables(struct jvm *jvm)
{
    struct image *image = jvm->image;
    uint64_t entry = image_new(image, 32 * (image->members.count + 1));

    variable(jvm, "gHotSpotVMStructs", entry);
    MR_FOR_EACH(member, &image->members) {
        const uint64_t words[] = {image_string(image, member->type),
                                  image_string(image, member->name), member->size == 0};

        fake_write(image->target, entry, words, sizeof(words));
        entry = PUT(image, entry + sizeof(words), member->offset) + 8;
    }
    variable(jvm, "gHotSpotVMStructEntryArrayStride", 32);
    variable(jvm, "gHotSpotVMStructEntryTypeNameOffset", 0);
    variable(jvm, "gHotSpotVMStructEntryFieldNameOffset", 8);
    variable(jvm, "gHotSpotVMStructEntryIsStaticOffset", 16);
    variable(jvm, "gHotSpotVMStructEntryOffsetOffset", 24);
    variable(jvm, "gHotSpotVMStructEntryAddressOffset", 24);

    variable(jvm, "gHotSpotVMTypes",
             PUT(image, image_new(image, 80), image_string(image, "JVMFlag"), 16,
                 image_string(image, "CodeHeap"), 128, image_string(image, "HeapBlock"), 16,
                 image_string(image, "ZCollectedHeap"), 4096, 0));
    variable(jvm, "gHotSpotVMTypeEntryArrayStride", 16);
    variable(jvm, "gHotSpotVMTypeEntryTypeNameOffset", 0);
    variable(jvm, "gHotSpotVMTypeEntrySizeOffset", 8);
}

static void write_library(struct jvm *jvm)
{
    struct file *file = &jvm->file;

    file->header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_version = EV_CURRENT,
        .e_phoff = offsetof(struct file, segments),
        .e_shoff = offsetof(struct file, sections),
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = MR_COUNT_OF(file->segments),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = MR_COUNT_OF(file->sections),
    };
    file->segments[0] = (Elf64_Phdr){.p_type = PT_LOAD, .p_flags = PF_X, .p_memsz = FAKE_PAGE};
    file->segments[1] = (Elf64_Phdr){.p_type = PT_LOAD, .p_vaddr = FAKE_PAGE, .p_memsz = FAKE_PAGE};
    file->sections[1] = (Elf64_Shdr){.sh_type = SHT_SYMTAB,
                                     .sh_offset = offsetof(struct file, symbols),
                                     .sh_size = sizeof(file->symbols),
                                     .sh_link = 2};
    file->sections[2] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                     .sh_offset = offsetof(struct file, names),
                                     .sh_size = sizeof(file->names)};
    fake_file(jvm->image->target, PATH, file, sizeof(*file));
}

static void build(struct jvm *jvm)
{
    struct fake_target *target = jvm->image->target;

    fake_file(target, "/memfd:java_heap", "", 0);
    fake_map(target, LIBRARY, FAKE_PAGE, FAKE_RX, PATH);
    fake_map(target, DATA, FAKE_PAGE, FAKE_RW, PATH)->offset = FAKE_PAGE;
    add_heap(jvm);
    add_code(jvm);
    add_classes(jvm);
    add_counters(jvm);
    add_pools(jvm);
    if (jvm->has_buffers)
        add_buffers(jvm);
    add_flags(jvm);
    add_tables(jvm);
    write_library(jvm);
}

static void build_recent(struct image *image)
{
    build(&(struct jvm){.image = image});
}

static void build_old(struct image *image)
{
    build(&(struct jvm){.image = image, .is_old = true});
}

static void build_stripped_zgc(struct image *image)
{
    build(&(struct jvm){.image = image, .is_stripped = true, .is_zgc = true});
}

static void build_g1(struct image *image)
{
    build(&(struct jvm){.image = image, .add_generations = add_g1});
}

static void build_parallel(struct image *image)
{
    build(&(struct jvm){.image = image, .add_generations = add_parallel});
}

static void build_serial(struct image *image)
{
    build(&(struct jvm){.image = image, .add_generations = add_serial});
}

static void build_buffers(struct image *image)
{
    build(&(struct jvm){.image = image, .has_buffers = true});
}

static void build_narrow_buffers(struct image *image)
{
    build(&(struct jvm){.image = image, .has_buffers = true, .has_narrow_oops = true});
}

static void check_buffers(const struct fake_target *target)
{
    assert(fake_counter(target, MR_BUFFERS_COUNTER) == BUFFER_BYTES);
}

static void check_generations(const struct fake_target *target)
{
    assert(fake_generation_bytes(&target->layout.old_generation) == HEAP_BYTES / 4);
    assert(fake_generation_bytes(&target->layout.young_generation) == HEAP_BYTES / 4 * 3);
}

static void check_any(const struct fake_target *target)
{
    assert(target->layout.hotspot.version == 25 && fake_counter(target, "heap_used") == MR_MIB);
    assert(fake_counter(target, "heap_live") == MR_MIB);
    assert(target->layout.reserved[MR_CLASS_SEGMENTS] == 16 * MR_MIB);
    assert(image_has_label(target, "profiled code") && image_has_label(target, "card table"));
}

static void check_old(const struct fake_target *target)
{
    check_any(target);
    assert(image_has_label(target, "bitmap-sized table") && image_has_label(target, "mark stack"));
    assert(image_has_label(target, "region table") && image_has_label(target, "side table"));
    assert(fake_counter(target, "nmt.thread") == 8192);
    assert(fake_counter(target, "metaspace_used") == 8192);
}

static void check_recent(const struct fake_target *target)
{
    check_old(target);
    assert(fake_counter(target, "jit_data_allocated") == 6 * MR_KIB);
}

static void check_stripped_zgc(const struct fake_target *target)
{
    check_any(target);
    assert(fake_has_warning(target, "hotspot_stripped") && image_has_label(target, "page map"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct image_kind kinds[] = {
        {build_recent, check_recent},
        {build_old, check_old},
        {build_stripped_zgc, check_stripped_zgc},
        {build_g1, check_generations},
        {build_parallel, check_generations},
        {build_serial, check_generations},
        {build_buffers, check_buffers},
        {build_narrow_buffers, check_buffers},
    };

    image_fuzz(kinds, MR_COUNT_OF(kinds), data, size);
    return 0;
}
