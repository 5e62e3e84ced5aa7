/* Native Memory Tracking's malloc counters, read from the VM. They need local symbols. */
#pragma once

#include "classify/classifier.h"

enum {
    MR_VM_NMT_SYMBOL_COUNT = 4,
    MR_VM_NMT_TAGS_MAX = 48
};
void mr_vm_nmt_name_symbols(struct mr_symbol symbols[MR_VM_NMT_SYMBOL_COUNT]);

/* Zero it to start. */
struct mr_vm_nmt {
    size_t tag_count; /* 0 until the names have been read */
    char names[MR_VM_NMT_TAGS_MAX][40];
};

/* If NMT is on, adds a gauge nmt.TAG for each tag: the bytes of malloc and of arenas together. */
void mr_vm_nmt_read(struct mr_vm_nmt *nmt, struct mr_scene *scene,
                    const struct mr_symbol symbols[MR_VM_NMT_SYMBOL_COUNT]);
