/*
 * C++'s operator new and delete, in every form. They count the block to their caller without an
 * unwind, and keep sizes from the allocator (see sized.h).
 */
#pragma once

#include <stdbool.h>

/* False if the program has operators or a malloc of its own: ours then only pass calls on. */
bool mr_new_start(void);
