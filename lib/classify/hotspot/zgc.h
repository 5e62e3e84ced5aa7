/* ZGC keeps its heap in a file in memory, and before its generational mode maps that three times.
 */
#pragma once

#include "classify/classifier.h"

/* Claims the heap, and gives its real size. False under any other collector. */
bool mr_vm_claim_z_heap(struct mr_scene *scene);
