/*
 * The calling thread's stack, without frame pointers. Both walks skip the tracker's own frames, and
 * stop at code that has no unwind table, such as a JIT's, or whose table leads nowhere.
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

/*
 * Fills up to `capacity` of mr_track_frame(), the innermost first, and returns how many. Code in no
 * file ends the stack, with the address 0, so that a JIT's many copies of a caller are one site.
 */
size_t mr_unwind_stack(uint64_t *frames, size_t capacity);
