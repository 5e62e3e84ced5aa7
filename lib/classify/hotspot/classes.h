/* Metaspace without local symbols: wherever the loaded classes are. It takes Java 17 or later. */
#pragma once

#include "classify/areas.h"
#include "classify/hotspot/vmstructs.h"

/*
 * Adds the blocks that hold classes to `areas`, which stays sorted, and returns the number of reads
 * that it took. Call it when the CDS archive is claimed.
 */
size_t mr_vm_classes_find_blocks(struct mr_chain walk, struct mr_areas *areas);
