/*
 * The calling thread's stack, without frame pointers. Both walks skip the tracker's own frames, and
 * stop at code that has no unwind table, such as a JIT's, or whose table leads nowhere.
 *
 * Neither allocates, waits or changes errno, and both may run in a signal handler.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "track/preload/modules.h"

/*
 * The first module up the stack that is not a support library; if there is none, the one that
 * called the tracker. MR_SHARED_NO_MODULE if that call came from no file.
 */
uint32_t mr_unwind_owner(void);

/*
 * Fills up to `capacity` places, the innermost first, and returns how many. Each is that of the
 * call itself, one byte before the return address. Code in no file ends the stack, as offset 0 in
 * MR_SHARED_NO_MODULE.
 */
size_t mr_unwind_stack(uint64_t *places, size_t capacity);
