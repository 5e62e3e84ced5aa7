/*
 * HotSpot describes its own structures for debuggers, in the exported tables gHotSpotVMStructs and
 * gHotSpotVMTypes. Its constructors fill them.
 */
#pragma once

#include "track/unwind/memory.h"

/* The symbols that give the two tables, and the layout of an entry. */
#define MR_VMSTRUCTS_SYMBOLS(ROW)                                       \
    ROW(MR_VMSTRUCTS, "gHotSpotVMStructs")                              \
    ROW(MR_VMSTRUCT_STRIDE, "gHotSpotVMStructEntryArrayStride")         \
    ROW(MR_VMSTRUCT_TYPE_NAME, "gHotSpotVMStructEntryTypeNameOffset")   \
    ROW(MR_VMSTRUCT_FIELD_NAME, "gHotSpotVMStructEntryFieldNameOffset") \
    ROW(MR_VMSTRUCT_IS_STATIC, "gHotSpotVMStructEntryIsStaticOffset")   \
    ROW(MR_VMSTRUCT_OFFSET, "gHotSpotVMStructEntryOffsetOffset")        \
    ROW(MR_VMSTRUCT_ADDRESS, "gHotSpotVMStructEntryAddressOffset")      \
    ROW(MR_VMTYPES, "gHotSpotVMTypes")                                  \
    ROW(MR_VMTYPE_STRIDE, "gHotSpotVMTypeEntryArrayStride")             \
    ROW(MR_VMTYPE_NAME, "gHotSpotVMTypeEntryTypeNameOffset")            \
    ROW(MR_VMTYPE_SIZE, "gHotSpotVMTypeEntrySizeOffset")

/* For a table of fields whose rows give both an enum's names and the VM's names. */
#define MR_ROW_ID(id, ...) id,

enum mr_vmstructs_symbol {
    MR_VMSTRUCTS_SYMBOLS(MR_ROW_ID) MR_VMSTRUCTS_SYMBOL_COUNT
};

/* No structure that we follow is larger, so a greater offset is garbage. */
#define MR_VM_OFFSET_MAX (1 << 20)

struct mr_vm_field {
    bool found;
    uint64_t value; /* a member's offset, a static field's address, or a type's size */
};

/* Several rows may have one `field`, for the names that it has had. */
struct mr_vmstructs_row {
    size_t field;
    const char *type;
    const char *member; /* NULL for the size of the type */
};

/* Sets those of `fields` that the tables have. `symbols` are addresses. */
bool mr_vmstructs_read(const struct mr_memory *memory,
                       const uint64_t symbols[MR_VMSTRUCTS_SYMBOL_COUNT],
                       const struct mr_vmstructs_row *rows, size_t row_count,
                       struct mr_vm_field *fields);
