/* The collector's bitmaps and side tables, which no exported table describes. */
#pragma once

#include "classify/areas.h"
#include "classify/hotspot/vmstructs.h"

enum {
    MR_VM_GC_SYMBOL_COUNT = 2
};
void mr_vm_gc_name_symbols(struct mr_symbol symbols[MR_VM_GC_SYMBOL_COUNT]);

struct mr_vm_gc_options {
    bool is_zgc;
    bool by_size_only; /* metaspace is not all claimed, and its nodes have bounds too */
};

/*
 * Adds what it finds to `areas`, and returns the number of reads that it took. Call it when all
 * else is claimed: it takes only what nobody has.
 */
size_t mr_vm_gc_find_tables(struct mr_chain walk,
                            const struct mr_symbol symbols[MR_VM_GC_SYMBOL_COUNT],
                            struct mr_vm_gc_options options, struct mr_areas *areas);
