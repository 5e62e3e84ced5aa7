/* Who in the VM allocated what, from the header that its port library puts on each block. */
#pragma once

#include "classify/openj9/ddr.h"

/*
 * Reads every resident page of anonymous memory that is not claimed yet, and fills the layout's
 * `sites`. So call it once the heap is claimed, and before what malloc holds is.
 */
void mr_j9_find_sites(struct mr_chain chain);
