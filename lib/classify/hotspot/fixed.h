/* What HotSpot reserves while it starts and never moves, from its exported tables. */
#pragma once

#include "classify/areas.h"
#include "classify/hotspot/vmstructs.h"

/* Each adds its areas and returns true, or adds nothing: the VM may not have come so far yet. */
bool mr_vm_find_heap(struct mr_chain walk, struct mr_areas *areas);
bool mr_vm_find_code_cache(struct mr_chain walk, struct mr_areas *areas);
bool mr_vm_find_archive(struct mr_chain walk, struct mr_areas *areas);
bool mr_vm_find_card_table(struct mr_chain walk, struct mr_areas *areas);
bool mr_vm_find_perf_data(struct mr_chain walk, struct mr_areas *areas);

/* The Java heap's reservation. It means nothing under ZGC. */
struct mr_span mr_vm_heap_span(struct mr_chain *walk);

/* The addresses of the CodeHeap objects, and how many there are: 0 if they cannot be read. */
#define MR_VM_CODE_HEAPS_MAX 8
size_t mr_vm_list_code_heaps(struct mr_chain *walk, uint64_t heaps[MR_VM_CODE_HEAPS_MAX]);
