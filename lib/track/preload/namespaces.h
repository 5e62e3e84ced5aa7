/*
 * dlmopen loads a second copy of libc, with a heap of its own, and preloads nothing there. The
 * tracker redirects that copy's allocator before the loader binds anything to it.
 */
#pragma once

#include <stdint.h>

void mr_namespaces_start(void);

/* Call it from calloc: the loader calls that between mapping a library and relocating it. */
void mr_namespaces_check(uintptr_t caller);
