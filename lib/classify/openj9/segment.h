/* What an OpenJ9 memory segment holds. A live VM and a javacore describe segments alike. */
#pragma once

#include "classify/areas.h"

enum mr_j9_list {
    MR_J9_INTERNAL,
    MR_J9_CLASSES,
    MR_J9_CODE_CACHE,
    MR_J9_DATA_CACHE,
    MR_J9_LIST_COUNT
};

/* Bits of a segment's type. */
enum {
    MR_J9_ALLOCATED = 0x40,
    MR_J9_VIRTUAL = 0x400, /* mapped, not taken from malloc */
    MR_J9_RAM_CLASS = 0x10000,
    MR_J9_ROM_CLASS = 0x20000,
    MR_J9_JIT_PERSISTENT = 0x800000,
    MR_J9_JIT_SCRATCH = 0x1000000,
};

/*
 * Sets the category and the label. False for a segment that is only a view of other memory: classes
 * in the shared cache, or built into a library.
 */
bool mr_j9_describe_segment(enum mr_j9_list list, uint64_t type, struct mr_area *area);

/* libj9vm, if this is an OpenJ9; else NULL. */
const struct mr_module *mr_j9_find_vm_library(const struct mr_scene *scene);
