/*
 * HotSpot describes its own structures for debuggers, in the exported tables gHotSpotVMStructs and
 * gHotSpotVMTypes. This reads the few entries that we use, so that no offset depends on a version.
 */
#pragma once

#include "classify/chain.h"

enum mr_vm_field {
    MR_VM_COLLECTED_HEAP,
    MR_VM_HEAP_RESERVED,
    MR_VM_REGION_START,
    MR_VM_REGION_WORDS,
    MR_VM_CODE_HEAP,
    MR_VM_CODE_HEAPS,
    MR_VM_CODE_HEAP_MEMORY,
    MR_VM_CODE_HEAP_SEGMAP,
    MR_VM_SPACE_LOW_BOUNDARY,
    MR_VM_SPACE_HIGH_BOUNDARY,
    MR_VM_ARRAY_LENGTH,
    MR_VM_ARRAY_DATA,
    MR_VM_SHARED_BASE,
    MR_VM_SHARED_TOP,
    MR_VM_BARRIER_SET,
    MR_VM_HEAP_BARRIER_SET,
    MR_VM_CARD_TABLE,
    MR_VM_CARDS_HEAP,
    MR_VM_CARDS,
    MR_VM_CARDS_BYTES,
    MR_VM_PERF_START,
    MR_VM_PERF_TOP,
    MR_VM_PERF_END,
    MR_VM_FIRST_LOADER,
    MR_VM_LOADER_NEXT,
    MR_VM_LOADER_CLASSES,
    MR_VM_CLASS_NEXT,
    MR_VM_CLASS_LAYOUT,
    MR_VM_CLASS_CONSTANTS,
    MR_VM_CLASS_METHODS,
    MR_VM_SPACE_HIGH,
    MR_VM_CODE_HEAP_SEGMENT_SHIFT,
    MR_VM_BLOCK_SEGMENTS,
    MR_VM_BLOCK_USED,
    MR_VM_BLOB_KIND,
    MR_VM_BLOB_MUTABLE_BYTES,
    MR_VM_METHOD_IMMUTABLE_BYTES,
    MR_VM_FLAGS,
    MR_VM_FLAG_COUNT,
    MR_VM_FLAG_NAME,
    MR_VM_FLAG_VALUE,
    MR_VM_MAJOR_VERSION,
    MR_VM_SIZE_OF_FLAG,
    MR_VM_SIZE_OF_CODE_HEAP,
    MR_VM_SIZE_OF_CODE_BLOCK,
    MR_VM_SIZE_OF_Z_HEAP,
    MR_VM_FIELD_COUNT,
};

/* A size that was not found is 0. */
struct mr_vmstructs {
    struct mr_field fields[MR_VM_FIELD_COUNT];
};

/* Where the tables are, and how their own entries are laid out. */
enum {
    MR_VMSTRUCTS_SYMBOL_COUNT = 11
};
void mr_vmstructs_name_symbols(struct mr_symbol symbols[MR_VMSTRUCTS_SYMBOL_COUNT]);

/* False if the tables make no sense, as they do not until the library's constructors have run. */
bool mr_vmstructs_load(struct mr_vmstructs *structs, struct mr_scene *scene,
                       const struct mr_symbol symbols[MR_VMSTRUCTS_SYMBOL_COUNT]);
