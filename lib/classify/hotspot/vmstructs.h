/*
 * HotSpot describes its own structures for debuggers, in the exported tables gHotSpotVMStructs and
 * gHotSpotVMTypes. This reads the few entries that we use, so that no offset depends on a version.
 */
#pragma once

#include "classify/classifier.h"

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
    MR_VM_FIELD_COUNT,
};

enum mr_vm_type {
    MR_VM_TYPE_CODE_HEAP,
    MR_VM_TYPE_CODE_BLOCK,
    MR_VM_TYPE_Z_HEAP,
    MR_VM_TYPE_COUNT,
};

struct mr_vmstructs {
    struct {
        bool found;
        uint64_t place; /* the offset of a member, or the address of a static field */
    } fields[MR_VM_FIELD_COUNT];
    uint64_t sizes[MR_VM_TYPE_COUNT]; /* 0 if not found */
};

/* Where the tables are, and how their own entries are laid out. */
enum {
    MR_VMSTRUCTS_SYMBOL_COUNT = 11
};
void mr_vmstructs_name_symbols(struct mr_symbol symbols[MR_VMSTRUCTS_SYMBOL_COUNT]);

/* False if the tables make no sense, as they do not until the library's constructors have run. */
bool mr_vmstructs_load(struct mr_vmstructs *structs, struct mr_scene *scene,
                       const struct mr_symbol symbols[MR_VMSTRUCTS_SYMBOL_COUNT]);

/*
 * One walk over the VM's structures. A step that fails gives 0 and sets `failed`, so a chain of
 * steps needs one check, at its end.
 */
struct mr_vm_walk {
    struct mr_scene *scene;
    const struct mr_vmstructs *structs;
    bool failed;
};

bool mr_vm_has(const struct mr_vm_walk *walk, enum mr_vm_field field);

/* The address of a field. For a static one, `object` is 0. */
uint64_t mr_vm_address(struct mr_vm_walk *walk, uint64_t object, enum mr_vm_field field);

/* The value of a field of 64 or 32 bits. */
uint64_t mr_vm_word(struct mr_vm_walk *walk, uint64_t object, enum mr_vm_field field);
int32_t mr_vm_int(struct mr_vm_walk *walk, uint64_t object, enum mr_vm_field field);

uint64_t mr_vm_word_at(struct mr_vm_walk *walk, uint64_t address);
