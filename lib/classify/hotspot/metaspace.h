/* Metaspace and class space, from HotSpot's own lists of their nodes. Those need local symbols. */
#pragma once

#include "classify/areas.h"

enum {
    MR_VM_METASPACE_SYMBOL_COUNT = 8
};
void mr_vm_metaspace_name_symbols(struct mr_symbol symbols[MR_VM_METASPACE_SYMBOL_COUNT]);

/*
 * Replaces `areas` by the nodes of the moment. -ENOENT: the library is stripped. -EAGAIN: the lists
 * do not exist yet, or made no sense.
 */
int mr_vm_metaspace_list(struct mr_scene *scene,
                         const struct mr_symbol symbols[MR_VM_METASPACE_SYMBOL_COUNT],
                         struct mr_areas *areas);

/* The bytes in use; 0 if they cannot be read. */
uint64_t mr_vm_metaspace_used(struct mr_scene *scene,
                              const struct mr_symbol symbols[MR_VM_METASPACE_SYMBOL_COUNT]);
