/* Each allocator's own call for giving free pages back to the kernel. */
#pragma once

#include <stdbool.h>

/* Once, before the others. `own_malloc`: the program's malloc comes before ours. It allocates. */
void mr_release_find(bool own_malloc);

/* As users know it, such as "malloc_trim"; "" if the allocator has none. */
const char *mr_release_name(void);

/* False if there is no call, or the allocator turned it down. */
bool mr_release(void);
