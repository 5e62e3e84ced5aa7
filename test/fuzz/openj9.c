/* OpenJ9's record, its blob, and all the lists that they lead to. */
#include "classify/openj9/openj9.h"
#include "support/image.h"

#define LIBRARY FAKE_BASE
#define RAS (LIBRARY + FAKE_PAGE + 64)
#define LOW_HEAP (16 * MR_MIB)
#define OMR UINT64_C(0x80000000)
#define OBJECT 128

static uint64_t object(struct image *image)
{
    return image_new(image, OBJECT);
}

/* A list of two segments: one in a mapping of its own, one among the objects. */
static uint64_t segments(struct image *image, uint64_t first_type, uint64_t second_type)
{
    const uint64_t list = object(image), items[] = {object(image), object(image), 0};
    const uint64_t starts[] = {image_map(image, MR_MIB, FAKE_RW), image_new(image, 200)};

    for (size_t i = 0; i < 2; i++) {
        SET(image, items[i], J9MemorySegment, nextSegment, items[i + 1]);
        SET(image, items[i], J9MemorySegment, type,
            MR_J9_ALLOCATED | (i == 0 ? first_type | MR_J9_VIRTUAL : second_type));
        SET(image, items[i], J9MemorySegment, heapBase, starts[i]);
        SET(image, items[i], J9MemorySegment, heapTop, starts[i] + (i == 0 ? MR_MIB : 200));
    }
    SET(image, list, J9MemorySegmentList, nextSegment, items[0]);
    SET(image, list, J9MemorySegmentList, totalSegmentSize, MR_MIB);
    return list;
}

static uint64_t region(struct image *image, uint64_t type, uint64_t next)
{
    const uint64_t self = object(image), subspace = object(image);
    const uint64_t start = image_map(image, MR_MIB, FAKE_RW);

    SET(image, subspace, MM_MemorySubSpace, _memoryType, type);
    SET(image, self, MM_HeapRegionDescriptor, _nextRegion, next);
    SET(image, self, MM_HeapRegionDescriptor, _memorySubSpace, subspace);
    SET(image, self, MM_HeapRegionDescriptor, _lowAddress, start);
    SET(image, self, MM_HeapRegionDescriptor, _highAddress, start + MR_MIB);
    return self;
}

/* Returns its MM_VirtualMemory. */
static uint64_t fill_handle(struct image *image, uint64_t handle, uint64_t gc)
{
    const uint64_t memory = object(image), start = image_map(image, MR_MIB, FAKE_RW);

    SET(image, memory, MM_VirtualMemory, _extensions, gc);
    SET(image, memory, MM_VirtualMemory, _baseAddress, start);
    SET(image, memory, MM_VirtualMemory, _reserveSize, MR_MIB);
    SET(image, handle, MM_MemoryHandle, _virtualMemory, memory);
    SET(image, handle, MM_MemoryHandle, _memoryBase, start);
    SET(image, handle, MM_MemoryHandle, _memoryTop, start + MR_MIB);
    return memory;
}

/* Regions of 1 MiB: a free one, eden, one of the nursery's age and an old one. */
static void add_region_table(struct image *image, uint64_t gc, uint64_t manager)
{
    static const uint64_t types[] = {1, 5, 7, 7}, ages[] = {0, 0, 1, 2};
    const uint64_t start = image_map(image, 4 * MR_MIB, FAKE_RW);
    const uint64_t table = image_new(image, 4 * (uint64_t)OBJECT);

    image_offset(image, "MM_HeapRegionDescriptorVLHGC", "base", 64);
    for (size_t i = 0; i < MR_COUNT_OF(types); i++) {
        SET(image, table + i * OBJECT, MM_HeapRegionDescriptor, _regionType, types[i]);
        SET(image, table + i * OBJECT, MM_HeapRegionDescriptorVLHGC, _age, ages[i]);
    }
    SET(image, manager, MM_HeapRegionManager, _auxRegionDescriptorList, 0);
    SET(image, manager, MM_HeapRegionManager, _lowTableEdge, start);
    SET(image, manager, MM_HeapRegionManager, _highTableEdge, start + 4 * MR_MIB);
    SET(image, manager, MM_HeapRegionManager, _regionTable, table);
    SET(image, manager, MM_HeapRegionManager, _tableRegionCount, MR_COUNT_OF(types));
    SET(image, manager, MM_HeapRegionManager, _tableDescriptorSize, OBJECT);
    SET(image, gc, MM_GCExtensionsBase, interRegionRememberedSet, object(image));
    SET(image, INNER(image, gc, MM_GCExtensionsBase, tarokNurseryMaxAge, 8),
        MM_UserSpecifiedParameterUDATA, _valueSpecified, 1);
}

static uint64_t collector(struct image *image, bool is_balanced)
{
    const uint64_t gc = object(image), regions = object(image), global = object(image);
    const uint64_t cards = object(image), marking = object(image), marks = object(image);
    const uint64_t sweep = object(image), chunks = object(image);

    SET(image, regions, MM_HeapRegionManager, _lowTableEdge, 0);
    SET(image, regions, MM_HeapRegionManager, _highTableEdge, 0);
    SET(image, regions, MM_HeapRegionManager, _auxRegionDescriptorList,
        region(image, 1, region(image, 2, 0)));
    fill_handle(image, INNER(image, cards, MM_CardTable, _cardTableMemoryHandle, 24), gc);
    fill_handle(image, INNER(image, marks, MM_HeapMap, _heapMapMemoryHandle, 24), gc);
    SET(image, chunks, MM_ParallelSweepChunkArray, _next, 0);
    fill_handle(image, INNER(image, chunks, MM_ParallelSweepChunkArray, _memoryHandle, 24), gc);
    SET(image, sweep, MM_SweepHeapSectioning, _head, chunks);
    SET(image, marking, MM_MarkingScheme, _markMap, marks);
    SET(image, global, MM_ParallelGlobalGC, _markingScheme, marking);
    SET(image, gc, MM_GCExtensionsBase, heapRegionManager, regions);
    SET(image, gc, MM_GCExtensionsBase, _globalCollector, global);
    SET(image, gc, MM_GCExtensionsBase, cardTable, cards);
    SET(image, gc, MM_GCExtensionsBase, sweepHeapSectioning, sweep);
    SET(image, gc, MM_GCExtensionsBase, largeObjectVirtualMemory,
        fill_handle(image, object(image), gc));
    if (is_balanced)
        add_region_table(image, gc, regions);
    return gc;
}

static uint64_t shared_classes(struct image *image)
{
    const uint64_t config = object(image), cache = object(image);

    SET(image, cache, J9SharedClassCacheDescriptor, next, cache);
    SET(image, cache, J9SharedClassCacheDescriptor, cacheSizeBytes, MR_MIB);
    SET(image, cache, J9SharedClassCacheDescriptor, cacheStartAddress,
        image_map(image, MR_MIB, FAKE_RW));
    SET(image, config, J9SharedClassConfig, cacheDescriptorList, cache);
    return config;
}

static uint64_t threads(struct image *image)
{
    const uint64_t ring[] = {object(image), object(image)};

    for (size_t i = 0; i < 2; i++) {
        const uint64_t stack = object(image);

        SET(image, stack, J9JavaStack, end, stack + OBJECT);
        SET(image, ring[i], J9VMThread, linkNext, ring[1 - i]);
        SET(image, ring[i], J9VMThread, stackObject, stack);
    }
    return ring[0];
}

/* With the codes of two children in one word, or with none. */
static uint64_t category(struct image *image, const char *name, uint64_t children)
{
    const uint64_t self = object(image);

    SET(image, self, OMRMemCategory, name, image_string(image, name));
    SET(image, self, OMRMemCategory, liveBytes, MR_MIB);
    SET(image, self, OMRMemCategory, numberOfChildren, children ? 2 : 0);
    SET(image, self, OMRMemCategory, children, PUT(image, image_new(image, 8), children));
    return self;
}

static void fill_set(struct image *image, uint64_t set, uint64_t a, uint64_t b, uint64_t c)
{
    SET(image, set, OMRMemCategorySet, categories, PUT(image, object(image), a, b, c));
    SET(image, set, OMRMemCategorySet, numberOfCategories, 3);
}

static uint64_t port_library(struct image *image)
{
    const uint64_t port = object(image), globals = object(image);
    const uint64_t heap = object(image), memory = object(image);
    const uint64_t control = INNER(image, globals, OMRPortLibraryGlobalData, control, 32);
    const uint64_t platform = INNER(image, globals, OMRPortLibraryGlobalData, platformGlobals, 8);

    fill_set(image, INNER(image, control, J9PortControlData, language_memory_categories, 16),
             category(image, "JRE", OMR << 32 | 1), category(image, "VM", (OMR | 1) << 32 | 2),
             category(image, "Classes", 0));
    fill_set(image, INNER(image, control, J9PortControlData, omr_memory_categories, 16),
             category(image, "sun.misc.Unsafe", 0), category(image, "Port Library", 0), 0);

    fake_map(image->target, LOW_HEAP, MR_MIB, FAKE_RW, "");
    SET(image, memory, J9PortVmemIdentifier, address, LOW_HEAP);
    SET(image, memory, J9PortVmemIdentifier, size, MR_MIB);
    SET(image, heap, J9HeapWrapper, nextHeapWrapper, 0);
    SET(image, heap, J9HeapWrapper, vmemID, memory);
    SET(image, INNER(image, platform, OMRPortPlatformGlobals, subAllocHeapMem32, 8),
        J9SubAllocateHeapMem32, firstHeapWrapper, heap);
    SET(image, INNER(image, port, J9PortLibrary, omrPortLibrary, 8), OMRPortLibrary, portGlobals,
        globals);
    return port;
}

/* The header's marker, its checksum and the halves of its address and words XOR to zero. */
static void add_tagged_block(struct image *image, const char *site, uint64_t size)
{
    const uint64_t tag = image_new(image, 24 + size), name = image_string(image, site);
    const uint64_t sum = tag ^ name ^ size ^ 0xb1234567;

    SET(image, tag, J9MemTag, eyeCatcher, (sum ^ sum >> 32) << 32 | 0xb1234567);
    SET(image, tag, J9MemTag, callSite, name);
    SET(image, tag, J9MemTag, allocSize, size);
}

static void put_number(struct mr_buffer *out, uint64_t number)
{
    mr_buffer_append(out, &(uint32_t){(uint32_t)number}, sizeof(uint32_t));
}

static void put_name(struct mr_buffer *out, struct mr_buffer *strings, const char *name)
{
    put_number(out, strings->length);
    put_number(out, UINT32_MAX); /* no superclass, or no type */
    mr_buffer_append(strings, &(uint16_t){(uint16_t)strlen(name)}, sizeof(uint16_t));
    mr_buffer_puts(strings, name);
}

static void put_structure(const struct image *image, const char *type, struct mr_buffer *out,
                          struct mr_buffer *strings)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer members = {0};
    uint64_t size = 0;

    MR_FOR_EACH(member, &image->members) {
        if (strcmp(member->type, type) != 0)
            continue;
        put_name(&members, strings, member->name);
        put_number(&members, member->offset);
        size += member->size;
    }
    put_name(out, strings, type);
    put_number(out, size);
    put_number(out, members.length / 12);
    put_number(out, 0);
    mr_buffer_append(out, members.data, members.length);
}

/* Only its header may be patched: the rest has a harness of its own. */
static uint64_t blob(struct image *image)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer structures = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer strings = {0};

    MR_FOR_EACH(member, &image->members) {
        if (member->offset == 0)
            put_structure(image, member->type, &structures, &strings);
    }

    const uint64_t start = image_new(image, 20 + structures.length + strings.length);
    PUT(image, start, UINT64_C(0x010801) << 32 | 1, strings.length << 32 | structures.length);
    fake_write(image->target, start + 20, structures.data, structures.length);
    fake_write(image->target, start + 20 + structures.length, strings.data, strings.length);
    return start;
}

/* The global collector left 1 MiB in use, and a later one 2 MiB. The second pool is the survivor.
 */
static uint64_t management(struct image *image, bool is_balanced)
{
    const uint64_t ids[] = {is_balanced ? 8 : 2, is_balanced ? 4 : 1};
    const uint64_t data = object(image), collectors = object(image), pools = object(image);

    for (uint64_t i = 0; i < MR_COUNT_OF(ids); i++) {
        const uint64_t self = collectors + 24 * i;

        SET(image, self, J9GarbageCollectorData, id, 0x10000 | ids[i]);
        PUT(image,
            INNER(image, INNER(image, self, J9GarbageCollectorData, lastGcInfo, 16),
                  J9GarbageCollectionInfo, postUsed, 16),
            (i + 1) * MR_MIB, 64 * MR_MIB);
        SET(image, pools + 8 * i, J9MemoryPoolData, id, UINT64_C(0x10) << i);
    }
    SET(image, data, J9JavaLangManagementData, supportedMemoryPools, 2);
    SET(image, data, J9JavaLangManagementData, memoryPools, pools);
    SET(image, data, J9JavaLangManagementData, supportedCollectors, 2);
    SET(image, data, J9JavaLangManagementData, garbageCollectors, collectors);
    SET(image, data, J9JavaLangManagementData, lastGCID, ids[1]);
    return data;
}

static void build(struct image *image, bool is_balanced)
{
    const uint64_t vm = object(image), jit = object(image);

    fake_library(image->target, LIBRARY, "/fake/lib/default/libj9vm29.so", NULL, 0);
    SET(image, jit, J9JITConfig, codeCacheList, segments(image, 0, 0));
    SET(image, jit, J9JITConfig, dataCacheList, segments(image, 0, 0));
    SET(image, vm, J9JavaVM, j9ras, RAS);
    SET(image, vm, J9JavaVM, jitConfig, jit);
    SET(image, vm, J9JavaVM, memorySegments,
        segments(image, MR_J9_JIT_SCRATCH, MR_J9_JIT_PERSISTENT));
    SET(image, vm, J9JavaVM, classMemorySegments,
        segments(image, MR_J9_ROM_CLASS, MR_J9_RAM_CLASS));
    SET(image, vm, J9JavaVM, gcExtensions, collector(image, is_balanced));
    SET(image, vm, J9JavaVM, sharedClassConfig, shared_classes(image));
    SET(image, vm, J9JavaVM, managementData, management(image, is_balanced));
    SET(image, vm, J9JavaVM, mainThread, threads(image));
    SET(image, vm, J9JavaVM, portLibrary, port_library(image));
    add_tagged_block(image, "/build/vm/many.c:12", 100);
    add_tagged_block(image, "one.c:34", 200);
    image_map(image, 16 * MR_MIB, FAKE_RW); /* the size of a scratch segment */

    fake_write(image->target, RAS, "J9VMRAS", 8);
    PUT(image, RAS + 8, UINT64_C(0xaa55aa55aa55aa55), 0, blob(image));
    PUT(image, RAS + 88, vm);
}

static void build_gencon(struct image *image)
{
    build(image, false);
}

static void build_balanced(struct image *image)
{
    build(image, true);
}

/* The large arrays are old too. */
static void check_balanced(const struct fake_target *target)
{
    assert(fake_generation_bytes(&target->layout.old_generation) == 2 * MR_MIB);
    assert(fake_generation_bytes(&target->layout.young_generation) == 3 * MR_MIB);
    assert(fake_counter(target, "heap_live") == 2 * MR_MIB);
}

static void check_gencon(const struct fake_target *target)
{
    static const char *const labels[] = {
        "nursery",
        "tenure",
        "large arrays",
        "mark map",
        "card table",
        "sweep chunks",
        "data cache",
        "compiled code",
        "persistent",
        "scratch",
        "RAM classes",
        "ROM classes",
        "Java stacks",
        "shared class cache",
        "allocations below 4 GiB",
    };

    for (size_t i = 0; i < MR_COUNT_OF(labels); i++)
        assert(image_has_label(target, labels[i]));
    assert(fake_generation_bytes(&target->layout.old_generation) == 2 * MR_MIB);
    assert(fake_generation_bytes(&target->layout.young_generation) == MR_MIB);
    assert(fake_counter(target, "openj9.total") == 5 * MR_MIB);
    assert(fake_counter(target, "heap_live") == MR_MIB);
    assert(target->layout.site_count == 2 && target->layout.warnings.count == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct image_kind kinds[] = {{build_gencon, check_gencon},
                                              {build_balanced, check_balanced}};

    image_fuzz(kinds, MR_COUNT_OF(kinds), data, size);
    return 0;
}
