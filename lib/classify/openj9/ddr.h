/*
 * OpenJ9 describes its own structures for debuggers, in the blob j9ddr.dat. This reads the offsets
 * that we use, so that none depends on a version or a build.
 */
#pragma once

#include "classify/chain.h"

/* Real ones have about 1 MiB. */
#define MR_DDR_BYTES_MAX (16 << 20)
#define MR_DDR_HEADER_BYTES 20

enum mr_j9_field {
    MR_J9_VM_RAS,
    MR_J9_VM_SEGMENTS,
    MR_J9_VM_CLASS_SEGMENTS,
    MR_J9_VM_JIT,
    MR_J9_VM_GC,
    MR_J9_VM_SHARED_CLASSES,
    MR_J9_VM_MAIN_THREAD,
    MR_J9_VM_PORT_LIBRARY,
    MR_J9_JIT_CODE_CACHES,
    MR_J9_JIT_DATA_CACHES,
    MR_J9_LIST_FIRST,
    MR_J9_LIST_BYTES,
    MR_J9_SIZE_OF_SEGMENT,
    MR_J9_SEGMENT_TYPE,
    MR_J9_SEGMENT_BASE,
    MR_J9_SEGMENT_TOP,
    MR_J9_SEGMENT_NEXT,
    MR_J9_GC_HEAP,
    MR_J9_GC_REGIONS,
    MR_J9_GC_LARGE_OBJECTS,
    MR_J9_GC_CARD_TABLE,
    MR_J9_GC_COLLECTOR,
    MR_J9_GC_SWEEP,
    MR_J9_GC_REMEMBERED,
    MR_J9_REGIONS_FIRST,
    MR_J9_REGIONS_LOW,
    MR_J9_REGIONS_HIGH,
    MR_J9_REGION_LOW,
    MR_J9_REGION_HIGH,
    MR_J9_REGION_NEXT,
    MR_J9_REGION_SUBSPACE,
    MR_J9_SUBSPACE_TYPE,
    MR_J9_HEAP_HANDLE,
    MR_J9_HANDLE_MEMORY,
    MR_J9_MEMORY_BASE,
    MR_J9_MEMORY_BYTES,
    MR_J9_MEMORY_GC,
    MR_J9_HANDLE_BASE,
    MR_J9_HANDLE_TOP,
    MR_J9_CARD_TABLE_HANDLE,
    MR_J9_CARD_TABLE_MARKS,
    MR_J9_REMEMBERED_HANDLE,
    MR_J9_COLLECTOR_MARKING,
    MR_J9_MARKING_MAP,
    MR_J9_COLLECTOR_MAPS,
    MR_J9_MAPS_NEXT,
    MR_J9_MAPS_PREVIOUS,
    MR_J9_MAP_HANDLE,
    MR_J9_SWEEP_FIRST,
    MR_J9_SWEEP_HANDLE,
    MR_J9_SWEEP_NEXT,
    MR_J9_SHARED_FIRST_CACHE,
    MR_J9_CACHE_START,
    MR_J9_CACHE_BYTES,
    MR_J9_CACHE_NEXT,
    MR_J9_THREAD_NEXT,
    MR_J9_THREAD_STACK,
    MR_J9_STACK_END,
    MR_J9_PORT_OMR,
    MR_J9_PORT_GLOBALS,
    MR_J9_GLOBALS_CONTROL,
    MR_J9_GLOBALS_PLATFORM,
    MR_J9_PLATFORM_LOW_HEAPS,
    MR_J9_LOW_HEAPS_FIRST,
    MR_J9_LOW_HEAP_NEXT,
    MR_J9_LOW_HEAP_BYTES,
    MR_J9_LOW_HEAP_MEMORY,
    MR_J9_VMEM_ADDRESS,
    MR_J9_VMEM_BYTES,
    MR_J9_CONTROL_LANGUAGE_CATEGORIES,
    MR_J9_CONTROL_OMR_CATEGORIES,
    MR_J9_SET_COUNT,
    MR_J9_SET_ITEMS,
    MR_J9_CATEGORY_NAME,
    MR_J9_CATEGORY_CODE,
    MR_J9_CATEGORY_BYTES,
    MR_J9_CATEGORY_CHILD_COUNT,
    MR_J9_CATEGORY_CHILDREN,
    MR_J9_SIZE_OF_TAG,
    MR_J9_TAG_BYTES,
    MR_J9_TAG_SITE,
    MR_J9_FIELD_COUNT,
};

/* The size of the blob that starts so; 0 unless it is version 1, for 64 bits, within the limit. */
size_t mr_ddr_size(const unsigned char header[MR_DDR_HEADER_BYTES]);

/* False, and `fields` is left alone, if the blob is damaged or describes no J9JavaVM. */
bool mr_ddr_parse(const unsigned char *blob, size_t size,
                  struct mr_field fields[MR_J9_FIELD_COUNT]);
