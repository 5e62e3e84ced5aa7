/*
 * OpenJ9. It describes its own structures for debuggers in the DDR blob, j9ddr.dat, so that no
 * offset here depends on a version or a build.
 */
#pragma once

#include "classify/target/read.h"

/* The DDR entries that we use. A row without a member stands for the size of the structure. */
#define MR_J9_FIELDS(ROW)                                                                     \
    ROW(MR_J9_VM_RAS, "J9JavaVM", "j9ras")                                                    \
    ROW(MR_J9_VM_SEGMENTS, "J9JavaVM", "memorySegments")                                      \
    ROW(MR_J9_VM_CLASS_SEGMENTS, "J9JavaVM", "classMemorySegments")                           \
    ROW(MR_J9_VM_JIT, "J9JavaVM", "jitConfig")                                                \
    ROW(MR_J9_VM_GC, "J9JavaVM", "gcExtensions")                                              \
    ROW(MR_J9_VM_SHARED_CLASSES, "J9JavaVM", "sharedClassConfig")                             \
    ROW(MR_J9_VM_MAIN_THREAD, "J9JavaVM", "mainThread")                                       \
    ROW(MR_J9_VM_PORT_LIBRARY, "J9JavaVM", "portLibrary")                                     \
    ROW(MR_J9_VM_MANAGEMENT, "J9JavaVM", "managementData")                                    \
    ROW(MR_J9_MANAGEMENT_POOL_COUNT, "J9JavaLangManagementData", "supportedMemoryPools")      \
    ROW(MR_J9_MANAGEMENT_COLLECTOR_COUNT, "J9JavaLangManagementData", "supportedCollectors")  \
    ROW(MR_J9_MANAGEMENT_COLLECTORS, "J9JavaLangManagementData", "garbageCollectors")         \
    ROW(MR_J9_MANAGEMENT_LAST_COLLECTOR, "J9JavaLangManagementData", "lastGCID")              \
    ROW(MR_J9_MANAGEMENT_POOLS, "J9JavaLangManagementData", "memoryPools")                    \
    ROW(MR_J9_SIZE_OF_POOL, "J9MemoryPoolData", NULL)                                         \
    ROW(MR_J9_POOL_ID, "J9MemoryPoolData", "id")                                              \
    ROW(MR_J9_SIZE_OF_COLLECTOR, "J9GarbageCollectorData", NULL)                              \
    ROW(MR_J9_COLLECTOR_ID, "J9GarbageCollectorData", "id")                                   \
    ROW(MR_J9_COLLECTOR_RECORD, "J9GarbageCollectorData", "lastGcInfo")                       \
    ROW(MR_J9_RECORD_USED, "J9GarbageCollectionInfo", "postUsed")                             \
    ROW(MR_J9_JIT_CODE_CACHES, "J9JITConfig", "codeCacheList")                                \
    ROW(MR_J9_JIT_DATA_CACHES, "J9JITConfig", "dataCacheList")                                \
    ROW(MR_J9_LIST_FIRST, "J9MemorySegmentList", "nextSegment")                               \
    ROW(MR_J9_LIST_BYTES, "J9MemorySegmentList", "totalSegmentSize")                          \
    ROW(MR_J9_SIZE_OF_SEGMENT, "J9MemorySegment", NULL)                                       \
    ROW(MR_J9_SEGMENT_TYPE, "J9MemorySegment", "type")                                        \
    ROW(MR_J9_SEGMENT_BASE, "J9MemorySegment", "heapBase")                                    \
    ROW(MR_J9_SEGMENT_TOP, "J9MemorySegment", "heapTop")                                      \
    ROW(MR_J9_SEGMENT_NEXT, "J9MemorySegment", "nextSegment")                                 \
    ROW(MR_J9_GC_HEAP, "MM_GCExtensionsBase", "heap")                                         \
    ROW(MR_J9_GC_REGIONS, "MM_GCExtensionsBase", "heapRegionManager")                         \
    ROW(MR_J9_GC_LARGE_OBJECTS, "MM_GCExtensionsBase", "largeObjectVirtualMemory")            \
    ROW(MR_J9_GC_CARD_TABLE, "MM_GCExtensionsBase", "cardTable")                              \
    ROW(MR_J9_GC_COLLECTOR, "MM_GCExtensionsBase", "_globalCollector")                        \
    ROW(MR_J9_GC_SWEEP, "MM_GCExtensionsBase", "sweepHeapSectioning")                         \
    ROW(MR_J9_GC_REMEMBERED, "MM_GCExtensionsBase", "interRegionRememberedSet")               \
    ROW(MR_J9_GC_NURSERY_AGE, "MM_GCExtensionsBase", "tarokNurseryMaxAge")                    \
    ROW(MR_J9_PARAMETER_VALUE, "MM_UserSpecifiedParameterUDATA", "_valueSpecified")           \
    ROW(MR_J9_REGIONS_TABLE, "MM_HeapRegionManager", "_regionTable")                          \
    ROW(MR_J9_REGIONS_COUNT, "MM_HeapRegionManager", "_tableRegionCount")                     \
    ROW(MR_J9_REGIONS_STRIDE, "MM_HeapRegionManager", "_tableDescriptorSize")                 \
    ROW(MR_J9_REGIONS_FIRST, "MM_HeapRegionManager", "_auxRegionDescriptorList")              \
    ROW(MR_J9_REGIONS_LOW, "MM_HeapRegionManager", "_lowTableEdge")                           \
    ROW(MR_J9_REGIONS_HIGH, "MM_HeapRegionManager", "_highTableEdge")                         \
    ROW(MR_J9_REGION_LOW, "MM_HeapRegionDescriptor", "_lowAddress")                           \
    ROW(MR_J9_REGION_HIGH, "MM_HeapRegionDescriptor", "_highAddress")                         \
    ROW(MR_J9_REGION_NEXT, "MM_HeapRegionDescriptor", "_nextRegion")                          \
    ROW(MR_J9_REGION_SUBSPACE, "MM_HeapRegionDescriptor", "_memorySubSpace")                  \
    ROW(MR_J9_REGION_TYPE, "MM_HeapRegionDescriptor", "_regionType")                          \
    ROW(MR_J9_REGION_AGE, "MM_HeapRegionDescriptorVLHGC", "_age")                             \
    ROW(MR_J9_SUBSPACE_TYPE, "MM_MemorySubSpace", "_memoryType")                              \
    ROW(MR_J9_HEAP_HANDLE, "MM_HeapVirtualMemory", "_vmemHandle")                             \
    ROW(MR_J9_HANDLE_MEMORY, "MM_MemoryHandle", "_virtualMemory")                             \
    ROW(MR_J9_MEMORY_BASE, "MM_VirtualMemory", "_baseAddress")                                \
    ROW(MR_J9_MEMORY_BYTES, "MM_VirtualMemory", "_reserveSize")                               \
    ROW(MR_J9_MEMORY_GC, "MM_VirtualMemory", "_extensions")                                   \
    ROW(MR_J9_HANDLE_BASE, "MM_MemoryHandle", "_memoryBase")                                  \
    ROW(MR_J9_HANDLE_TOP, "MM_MemoryHandle", "_memoryTop")                                    \
    ROW(MR_J9_CARD_TABLE_HANDLE, "MM_CardTable", "_cardTableMemoryHandle")                    \
    ROW(MR_J9_CARD_TABLE_MARKS, "MM_ConcurrentCardTable", "_tlhMarkMapMemoryHandle")          \
    ROW(MR_J9_REMEMBERED_HANDLE, "MM_InterRegionRememberedSet",                               \
        "_rsclBufferControlBlockPoolMemoryHandle")                                            \
    ROW(MR_J9_COLLECTOR_MARKING, "MM_ParallelGlobalGC", "_markingScheme")                     \
    ROW(MR_J9_MARKING_MAP, "MM_MarkingScheme", "_markMap")                                    \
    ROW(MR_J9_COLLECTOR_MAPS, "MM_IncrementalGenerationalGC", "_markMapManager")              \
    ROW(MR_J9_MAPS_NEXT, "MM_MarkMapManager", "_nextMarkMap")                                 \
    ROW(MR_J9_MAPS_PREVIOUS, "MM_MarkMapManager", "_previousMarkMap")                         \
    ROW(MR_J9_MAP_HANDLE, "MM_HeapMap", "_heapMapMemoryHandle")                               \
    ROW(MR_J9_SWEEP_FIRST, "MM_SweepHeapSectioning", "_head")                                 \
    ROW(MR_J9_SWEEP_HANDLE, "MM_ParallelSweepChunkArray", "_memoryHandle")                    \
    ROW(MR_J9_SWEEP_NEXT, "MM_ParallelSweepChunkArray", "_next")                              \
    ROW(MR_J9_SHARED_FIRST_CACHE, "J9SharedClassConfig", "cacheDescriptorList")               \
    ROW(MR_J9_CACHE_START, "J9SharedClassCacheDescriptor", "cacheStartAddress")               \
    ROW(MR_J9_CACHE_BYTES, "J9SharedClassCacheDescriptor", "cacheSizeBytes")                  \
    ROW(MR_J9_CACHE_NEXT, "J9SharedClassCacheDescriptor", "next")                             \
    ROW(MR_J9_THREAD_NEXT, "J9VMThread", "linkNext")                                          \
    ROW(MR_J9_THREAD_STACK, "J9VMThread", "stackObject")                                      \
    ROW(MR_J9_STACK_END, "J9JavaStack", "end")                                                \
    ROW(MR_J9_PORT_OMR, "J9PortLibrary", "omrPortLibrary")                                    \
    ROW(MR_J9_PORT_GLOBALS, "OMRPortLibrary", "portGlobals")                                  \
    ROW(MR_J9_GLOBALS_CONTROL, "OMRPortLibraryGlobalData", "control")                         \
    ROW(MR_J9_GLOBALS_PLATFORM, "OMRPortLibraryGlobalData", "platformGlobals")                \
    ROW(MR_J9_PLATFORM_LOW_HEAPS, "OMRPortPlatformGlobals", "subAllocHeapMem32")              \
    ROW(MR_J9_LOW_HEAPS_FIRST, "J9SubAllocateHeapMem32", "firstHeapWrapper")                  \
    ROW(MR_J9_LOW_HEAP_NEXT, "J9HeapWrapper", "nextHeapWrapper")                              \
    ROW(MR_J9_LOW_HEAP_MEMORY, "J9HeapWrapper", "vmemID")                                     \
    ROW(MR_J9_VMEM_ADDRESS, "J9PortVmemIdentifier", "address")                                \
    ROW(MR_J9_VMEM_BYTES, "J9PortVmemIdentifier", "size")                                     \
    ROW(MR_J9_CONTROL_LANGUAGE_CATEGORIES, "J9PortControlData", "language_memory_categories") \
    ROW(MR_J9_CONTROL_OMR_CATEGORIES, "J9PortControlData", "omr_memory_categories")           \
    ROW(MR_J9_SET_COUNT, "OMRMemCategorySet", "numberOfCategories")                           \
    ROW(MR_J9_SET_ITEMS, "OMRMemCategorySet", "categories")                                   \
    ROW(MR_J9_CATEGORY_NAME, "OMRMemCategory", "name")                                        \
    ROW(MR_J9_CATEGORY_BYTES, "OMRMemCategory", "liveBytes")                                  \
    ROW(MR_J9_CATEGORY_CHILD_COUNT, "OMRMemCategory", "numberOfChildren")                     \
    ROW(MR_J9_CATEGORY_CHILDREN, "OMRMemCategory", "children")                                \
    ROW(MR_J9_SIZE_OF_TAG, "J9MemTag", NULL)                                                  \
    ROW(MR_J9_TAG_BYTES, "J9MemTag", "allocSize")                                             \
    ROW(MR_J9_TAG_SITE, "J9MemTag", "callSite")

enum mr_j9_field {
    MR_J9_FIELDS(MR_ROW_ID) MR_J9_FIELD_COUNT
};

/* The VM's lists of J9MemorySegment, and the bits of a segment's type. A javacore prints both. */
enum mr_j9_list {
    MR_J9_INTERNAL,
    MR_J9_CLASSES,
    MR_J9_CODE_CACHE,
    MR_J9_DATA_CACHE,
    MR_J9_LIST_COUNT
};

enum {
    MR_J9_ALLOCATED = 0x40,
    MR_J9_VIRTUAL = 0x400, /* mapped, and not taken from malloc */
    MR_J9_RAM_CLASS = 0x10000,
    MR_J9_ROM_CLASS = 0x20000,
    MR_J9_JIT_PERSISTENT = 0x800000,
    MR_J9_JIT_SCRATCH = 0x1000000,
};

/* The parts of the VM's memory, each found by a walk of its own, in the order of their claims. */
enum mr_j9_part_id {
    MR_J9_PART_HEAP,
    MR_J9_PART_GC_TABLES,
    MR_J9_PART_SHARED_CACHES,
    MR_J9_PART_CODE_CACHE,
    MR_J9_PART_DATA_CACHE, /* this part and the later ones lie among the port library's blocks */
    MR_J9_PART_INTERNAL_SEGMENTS,
    MR_J9_PART_CLASS_SEGMENTS,
    MR_J9_PART_JAVA_STACKS,
    MR_J9_PART_LOW_HEAPS,
    MR_J9_PART_COUNT
};

struct mr_j9_part {
    struct mr_claims ranges;
    uint64_t mapped_bytes; /* of the ranges that the VM counts and did not take from malloc */
    bool is_complete;      /* the ranges are those of a walk that finished */
    bool has_mixed_heap;   /* the ranges with the label "Java heap" may hold young objects */
    struct mr_long_walk walk;
    struct mr_vm_history history;
};

/* The classifier's state. */
struct mr_j9 {
    uint64_t vm; /* the J9JavaVM; 0 until it is found */
    struct mr_vm_field fields[MR_J9_FIELD_COUNT];
    struct mr_long_walk vm_search;
    struct mr_j9_part parts[MR_J9_PART_COUNT];
    struct mr_vm_history region_history; /* of the balanced collector's table */
    uint64_t class_list_stamp;           /* changes whenever a class segment comes or goes */
    bool lists_were_read; /* in this sample, so a javacore and guesses are not needed */
    struct {
        struct mr_j9_category *items; /* parents before their children */
        size_t count, capacity;
    } categories;
    uint64_t allocated_bytes; /* by the VM, from malloc or in the parts' `mapped_bytes` */
};

/* The counter for the root of the VM's memory categories. */
#define MR_J9_TOTAL_COUNTER "openj9.total"

/* ddr.c */

/* Returns false, and `fields` is left alone, if the blob is damaged or describes no J9JavaVM. */
bool mr_j9_parse_ddr(const unsigned char *bytes, size_t size,
                     struct mr_vm_field fields[MR_J9_FIELD_COUNT]);

/* Sets `vm` and `fields`. -ENOENT: there is no VM yet. -ENODATA: there is no blob for it. */
int mr_j9_find_vm(struct mr_classify_ctx *ctx, struct mr_j9 *j9, const struct mr_module *libj9vm);

/* lists.c */

/* Walks the VM's lists, and brings `parts` up to date. */
void mr_j9_update_parts(struct mr_classify_ctx *ctx, struct mr_j9 *j9);

/*
 * What a segment holds. NULL for one that only describes other memory: classes in the shared cache,
 * or built into a library.
 */
const struct mr_claim_kind *mr_j9_segment_kind(enum mr_j9_list list, uint64_t type);

/* Returns the port library's OMRPortLibraryGlobalData. */
uint64_t mr_j9_port_globals(struct mr_vm_reader *reader, uint64_t vm);

/* generations.c */

/* Call it after mr_j9_update_parts(). */
void mr_j9_report_generations(struct mr_classify_ctx *ctx, struct mr_j9 *j9);

/* collections.c */

void mr_j9_report_heap_live(struct mr_classify_ctx *ctx, const struct mr_j9 *j9);

/* allocations.c */

/* Returns our category for the VM's category of that name, or MR_UNKNOWN if it inherits one. */
enum mr_category mr_j9_category_explains(const char *name);

/* Makes the name of a category's counter from that of its parent's. `name` is edited. */
bool mr_j9_name_counter(char counter[MR_COUNTER_NAME_BYTES], const char *parent, char *name);

/* True if the counter of that name has the bytes of Java's direct buffers. */
bool mr_j9_counts_buffers(const char *counter);

/*
 * Reports a counter for each of the VM's memory categories that has had bytes, such as openj9.jit,
 * openj9.jit.jit_data_cache and openj9.jit.other. Also sets `allocated_bytes`, or makes it absent.
 */
void mr_j9_report_categories(struct mr_classify_ctx *ctx, struct mr_j9 *j9);

/*
 * Fills the layout's `sites` by reading every resident page of unclaimed anonymous memory. So call
 * it after the heap is claimed, and before the parts that malloc holds are.
 */
void mr_j9_find_sites(struct mr_classify_ctx *ctx, const struct mr_j9 *j9);

/* mappings.c: for when the lists cannot be read. */

/* Takes from ctx->javacore the counters and the ranges that the running VM has not given. */
void mr_j9_use_javacore(struct mr_classify_ctx *ctx, const struct mr_j9 *j9);

void mr_j9_guess_from_smaps(struct mr_classify_ctx *ctx);
