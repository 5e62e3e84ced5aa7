/*
 * The blob is a header, then each structure with its fields and constants, then a table of strings.
 * All is in the VM's byte order, and names are offsets into that table.
 */
#include "classify/openj9/ddr.h"

#include <string.h>

/* A row with no member asks for the structure's size. */
static const struct {
    const char *structure, *member;
} wanted[MR_J9_FIELD_COUNT] = {
    [MR_J9_VM_RAS] = {"J9JavaVM", "j9ras"},
    [MR_J9_VM_SEGMENTS] = {"J9JavaVM", "memorySegments"},
    [MR_J9_VM_CLASS_SEGMENTS] = {"J9JavaVM", "classMemorySegments"},
    [MR_J9_VM_JIT] = {"J9JavaVM", "jitConfig"},
    [MR_J9_VM_GC] = {"J9JavaVM", "gcExtensions"},
    [MR_J9_VM_SHARED_CLASSES] = {"J9JavaVM", "sharedClassConfig"},
    [MR_J9_VM_MAIN_THREAD] = {"J9JavaVM", "mainThread"},
    [MR_J9_VM_PORT_LIBRARY] = {"J9JavaVM", "portLibrary"},
    [MR_J9_JIT_CODE_CACHES] = {"J9JITConfig", "codeCacheList"},
    [MR_J9_JIT_DATA_CACHES] = {"J9JITConfig", "dataCacheList"},
    [MR_J9_LIST_FIRST] = {"J9MemorySegmentList", "nextSegment"},
    [MR_J9_LIST_BYTES] = {"J9MemorySegmentList", "totalSegmentSize"},
    [MR_J9_SIZE_OF_SEGMENT] = {"J9MemorySegment", NULL},
    [MR_J9_SEGMENT_TYPE] = {"J9MemorySegment", "type"},
    [MR_J9_SEGMENT_BASE] = {"J9MemorySegment", "heapBase"},
    [MR_J9_SEGMENT_TOP] = {"J9MemorySegment", "heapTop"},
    [MR_J9_SEGMENT_NEXT] = {"J9MemorySegment", "nextSegment"},
    [MR_J9_GC_HEAP] = {"MM_GCExtensionsBase", "heap"},
    [MR_J9_GC_REGIONS] = {"MM_GCExtensionsBase", "heapRegionManager"},
    [MR_J9_GC_LARGE_OBJECTS] = {"MM_GCExtensionsBase", "largeObjectVirtualMemory"},
    [MR_J9_GC_CARD_TABLE] = {"MM_GCExtensionsBase", "cardTable"},
    [MR_J9_GC_COLLECTOR] = {"MM_GCExtensionsBase", "_globalCollector"},
    [MR_J9_GC_SWEEP] = {"MM_GCExtensionsBase", "sweepHeapSectioning"},
    [MR_J9_GC_REMEMBERED] = {"MM_GCExtensionsBase", "interRegionRememberedSet"},
    [MR_J9_REGIONS_FIRST] = {"MM_HeapRegionManager", "_auxRegionDescriptorList"},
    [MR_J9_REGIONS_LOW] = {"MM_HeapRegionManager", "_lowTableEdge"},
    [MR_J9_REGIONS_HIGH] = {"MM_HeapRegionManager", "_highTableEdge"},
    [MR_J9_REGION_LOW] = {"MM_HeapRegionDescriptor", "_lowAddress"},
    [MR_J9_REGION_HIGH] = {"MM_HeapRegionDescriptor", "_highAddress"},
    [MR_J9_REGION_NEXT] = {"MM_HeapRegionDescriptor", "_nextRegion"},
    [MR_J9_REGION_SUBSPACE] = {"MM_HeapRegionDescriptor", "_memorySubSpace"},
    [MR_J9_SUBSPACE_TYPE] = {"MM_MemorySubSpace", "_memoryType"},
    [MR_J9_HEAP_HANDLE] = {"MM_HeapVirtualMemory", "_vmemHandle"},
    [MR_J9_HANDLE_MEMORY] = {"MM_MemoryHandle", "_virtualMemory"},
    [MR_J9_MEMORY_BASE] = {"MM_VirtualMemory", "_baseAddress"},
    [MR_J9_MEMORY_BYTES] = {"MM_VirtualMemory", "_reserveSize"},
    [MR_J9_MEMORY_GC] = {"MM_VirtualMemory", "_extensions"},
    [MR_J9_HANDLE_BASE] = {"MM_MemoryHandle", "_memoryBase"},
    [MR_J9_HANDLE_TOP] = {"MM_MemoryHandle", "_memoryTop"},
    [MR_J9_CARD_TABLE_HANDLE] = {"MM_CardTable", "_cardTableMemoryHandle"},
    [MR_J9_CARD_TABLE_MARKS] = {"MM_ConcurrentCardTable", "_tlhMarkMapMemoryHandle"},
    [MR_J9_REMEMBERED_HANDLE] = {"MM_InterRegionRememberedSet",
                                 "_rsclBufferControlBlockPoolMemoryHandle"},
    [MR_J9_COLLECTOR_MARKING] = {"MM_ParallelGlobalGC", "_markingScheme"},
    [MR_J9_MARKING_MAP] = {"MM_MarkingScheme", "_markMap"},
    [MR_J9_COLLECTOR_MAPS] = {"MM_IncrementalGenerationalGC", "_markMapManager"},
    [MR_J9_MAPS_NEXT] = {"MM_MarkMapManager", "_nextMarkMap"},
    [MR_J9_MAPS_PREVIOUS] = {"MM_MarkMapManager", "_previousMarkMap"},
    [MR_J9_MAP_HANDLE] = {"MM_HeapMap", "_heapMapMemoryHandle"},
    [MR_J9_SWEEP_FIRST] = {"MM_SweepHeapSectioning", "_head"},
    [MR_J9_SWEEP_HANDLE] = {"MM_ParallelSweepChunkArray", "_memoryHandle"},
    [MR_J9_SWEEP_NEXT] = {"MM_ParallelSweepChunkArray", "_next"},
    [MR_J9_SHARED_FIRST_CACHE] = {"J9SharedClassConfig", "cacheDescriptorList"},
    [MR_J9_CACHE_START] = {"J9SharedClassCacheDescriptor", "cacheStartAddress"},
    [MR_J9_CACHE_BYTES] = {"J9SharedClassCacheDescriptor", "cacheSizeBytes"},
    [MR_J9_CACHE_NEXT] = {"J9SharedClassCacheDescriptor", "next"},
    [MR_J9_THREAD_NEXT] = {"J9VMThread", "linkNext"},
    [MR_J9_THREAD_STACK] = {"J9VMThread", "stackObject"},
    [MR_J9_STACK_END] = {"J9JavaStack", "end"},
    [MR_J9_PORT_OMR] = {"J9PortLibrary", "omrPortLibrary"},
    [MR_J9_PORT_GLOBALS] = {"OMRPortLibrary", "portGlobals"},
    [MR_J9_GLOBALS_CONTROL] = {"OMRPortLibraryGlobalData", "control"},
    [MR_J9_GLOBALS_PLATFORM] = {"OMRPortLibraryGlobalData", "platformGlobals"},
    [MR_J9_PLATFORM_LOW_HEAPS] = {"OMRPortPlatformGlobals", "subAllocHeapMem32"},
    [MR_J9_LOW_HEAPS_FIRST] = {"J9SubAllocateHeapMem32", "firstHeapWrapper"},
    [MR_J9_LOW_HEAP_NEXT] = {"J9HeapWrapper", "nextHeapWrapper"},
    [MR_J9_LOW_HEAP_BYTES] = {"J9HeapWrapper", "heapSize"},
    [MR_J9_LOW_HEAP_MEMORY] = {"J9HeapWrapper", "vmemID"},
    [MR_J9_VMEM_ADDRESS] = {"J9PortVmemIdentifier", "address"},
    [MR_J9_VMEM_BYTES] = {"J9PortVmemIdentifier", "size"},
    [MR_J9_CONTROL_LANGUAGE_CATEGORIES] = {"J9PortControlData", "language_memory_categories"},
    [MR_J9_CONTROL_OMR_CATEGORIES] = {"J9PortControlData", "omr_memory_categories"},
    [MR_J9_SET_COUNT] = {"OMRMemCategorySet", "numberOfCategories"},
    [MR_J9_SET_ITEMS] = {"OMRMemCategorySet", "categories"},
    [MR_J9_CATEGORY_NAME] = {"OMRMemCategory", "name"},
    [MR_J9_CATEGORY_CODE] = {"OMRMemCategory", "categoryCode"},
    [MR_J9_CATEGORY_BYTES] = {"OMRMemCategory", "liveBytes"},
    [MR_J9_CATEGORY_CHILD_COUNT] = {"OMRMemCategory", "numberOfChildren"},
    [MR_J9_CATEGORY_CHILDREN] = {"OMRMemCategory", "children"},
    [MR_J9_SIZE_OF_TAG] = {"J9MemTag", NULL},
    [MR_J9_TAG_BYTES] = {"J9MemTag", "allocSize"},
    [MR_J9_TAG_SITE] = {"J9MemTag", "callSite"},
};

struct header {
    uint32_t version;
    uint8_t bool_size, pointer_size, bit_field_format, unused;
    uint32_t structure_bytes, string_bytes, structure_count;
};

struct structure {
    uint32_t name, superclass, size, member_count, constant_count;
};

struct member {
    uint32_t name, type, offset;
};

enum {
    CONSTANT_BYTES = 12,
    MAX_ANCESTORS = 8
};

struct blob {
    const unsigned char *structures, *strings;
    struct header header;
};

size_t mr_ddr_size(const unsigned char header[MR_DDR_HEADER_BYTES])
{
    struct header parsed;

    memcpy(&parsed, header, sizeof(parsed));

    uint64_t size = sizeof(parsed) + (uint64_t)parsed.structure_bytes + parsed.string_bytes;
    return parsed.version == 1 && parsed.pointer_size == sizeof(uint64_t) &&
                   size <= MR_DDR_BYTES_MAX
               ? (size_t)size
               : 0;
}

/* A string is its length in 16 bits, then its bytes. */
static bool is_named(const struct blob *blob, uint32_t string, const char *name)
{
    const size_t wanted_length = strlen(name);
    uint16_t length;

    if ((uint64_t)string + sizeof(length) + wanted_length > blob->header.string_bytes)
        return false;
    memcpy(&length, blob->strings + string, sizeof(length));
    return length == wanted_length &&
           memcmp(blob->strings + string + sizeof(length), name, length) == 0;
}

/* Reads the structure at `*at` and moves on. Its members, or NULL at the end or where it is cut. */
static const unsigned char *next_structure(const struct blob *blob, uint64_t *at,
                                           struct structure *structure)
{
    const uint64_t members = *at + sizeof(*structure);

    if (members > blob->header.structure_bytes)
        return NULL;
    memcpy(structure, blob->structures + *at, sizeof(*structure));
    *at = members + (uint64_t)structure->member_count * sizeof(struct member) +
          (uint64_t)structure->constant_count * CONSTANT_BYTES;
    return *at <= blob->header.structure_bytes ? blob->structures + members : NULL;
}

/* By `name`, or if that is NULL by the string's offset. */
static const unsigned char *find_structure(const struct blob *blob, const char *name,
                                           uint32_t string, struct structure *structure)
{
    const unsigned char *members;

    for (uint64_t at = 0; (members = next_structure(blob, &at, structure));) {
        if (name ? is_named(blob, structure->name, name) : structure->name == string)
            return members;
    }
    return NULL;
}

static struct mr_field find_field(const struct blob *blob, const char *structure_name,
                                  const char *member_name)
{
    struct structure structure;
    const unsigned char *members = find_structure(blob, structure_name, 0, &structure);

    if (members && !member_name)
        return (struct mr_field){structure.size < MR_CHAIN_OFFSET_MAX, structure.size};
    for (int generation = 0; members && generation < MAX_ANCESTORS; generation++) {
        for (size_t i = 0; i < structure.member_count; i++) {
            struct member member;

            memcpy(&member, members + i * sizeof(member), sizeof(member));
            if (is_named(blob, member.name, member_name))
                return (struct mr_field){member.offset < MR_CHAIN_OFFSET_MAX, member.offset};
        }
        members = find_structure(blob, NULL, structure.superclass, &structure);
    }
    return (struct mr_field){0};
}

bool mr_ddr_parse(const unsigned char *blob, size_t size, struct mr_field fields[MR_J9_FIELD_COUNT])
{
    struct blob parts;

    if (size < MR_DDR_HEADER_BYTES || mr_ddr_size(blob) == 0 || mr_ddr_size(blob) > size)
        return false;
    memcpy(&parts.header, blob, sizeof(parts.header));
    parts.structures = blob + MR_DDR_HEADER_BYTES;
    parts.strings = parts.structures + parts.header.structure_bytes;
    if (!find_field(&parts, "J9JavaVM", NULL).found)
        return false;
    for (size_t i = 0; i < MR_J9_FIELD_COUNT; i++)
        fields[i] = find_field(&parts, wanted[i].structure, wanted[i].member);
    return true;
}
