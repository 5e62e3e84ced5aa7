/* The tracker's part in dlclose and dlmopen. */
#pragma once

#include <stdint.h>

/* Call it from calloc: the loader calls that between mapping a library and relocating it. */
void mr_namespaces_check(uintptr_t caller);
