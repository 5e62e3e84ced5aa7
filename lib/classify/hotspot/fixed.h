/* What HotSpot reserves while it starts and never moves, from its exported tables. */
#pragma once

#include "classify/hotspot/areas.h"
#include "classify/hotspot/vmstructs.h"

/* Each adds its areas and returns true, or adds nothing: the VM may not have come so far yet. */
bool mr_vm_find_heap(struct mr_vm_walk walk, struct mr_vm_areas *areas);
bool mr_vm_find_code_cache(struct mr_vm_walk walk, struct mr_vm_areas *areas);
bool mr_vm_find_archive(struct mr_vm_walk walk, struct mr_vm_areas *areas);
