/*
 * The calling thread's stack, without frame pointers. Both walks skip the tracker's own frames, and
 * stop where a table leads nowhere. The first also stops at code that has none, such as a JIT's.
 *
 * Both are safe wherever mr_modules_find() is. libgcc's unwinder is not: it reads wherever a table
 * points, aborts on a table that it does not understand, and parses each frame's anew every time.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "track/preload/stack/modules.h"

/*
 * The first module up the stack that is not a support library; if there is none, the one that
 * called the tracker. MR_TRACK_NO_MODULE if that call came from no file.
 */
uint32_t mr_unwind_owner(void);

/* As mr_stack_walk(). */
size_t mr_unwind_stack(uint64_t *frames, size_t capacity);
