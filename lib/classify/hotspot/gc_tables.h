/* The collector's bitmaps and side tables, which no exported table describes. */
#pragma once

#include "classify/hotspot/areas.h"
#include "classify/hotspot/vmstructs.h"

enum {
    MR_VM_GC_SYMBOL_COUNT = 2
};
void mr_vm_gc_name_symbols(struct mr_symbol symbols[MR_VM_GC_SYMBOL_COUNT]);

/*
 * Adds what it finds to `areas`, and returns the number of reads that it took. Call it when all
 * else is claimed: it takes only what nobody has.
 */
size_t mr_vm_gc_find_tables(struct mr_vm_walk walk,
                            const struct mr_symbol symbols[MR_VM_GC_SYMBOL_COUNT], bool is_zgc,
                            struct mr_vm_areas *areas);
