/* What compiled methods keep in malloc's memory. Before Java 23 all of it is in the code cache. */
#pragma once

#include "classify/hotspot/vmstructs.h"

bool mr_vm_has_jit_data(const struct mr_chain *walk);

/* Walks the code cache. MR_ABSENT if the compilers disturbed that. Adds its reads to `reads`. */
uint64_t mr_vm_sum_jit_data(struct mr_chain walk, size_t *reads);
