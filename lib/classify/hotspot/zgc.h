/* ZGC keeps its heap in a file in memory, mapped three times unless it is generational. */
#pragma once

#include "classify/classifier.h"

/* Claims the heap, and gives its real size. False under any other collector. */
bool mr_vm_claim_z_heap(struct mr_scene *scene);
