/* HotSpot's own table of -XX flags, which is right wherever a flag was given. From JDK 11. */
#pragma once

#include "classify/hotspot/vmstructs.h"

/* Leaves `flags` as it is unless all of them could be read. */
void mr_vm_flags_read(struct mr_hotspot_flags *flags, struct mr_chain walk);
