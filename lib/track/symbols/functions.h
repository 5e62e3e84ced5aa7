/* The functions in a file's symbol table. Zero it to start. */
#pragma once

#include <libelf.h>

#include "track/symbols/extents.h"

struct mr_functions {
    struct mr_extents extents;
    const char *names; /* the Elf's */
};

/*
 * Reads SHT_SYMTAB or SHT_DYNSYM, and takes its size out of `budget`. -ENOENT if there is none, or
 * `elf` is NULL; -E2BIG if the budget is too small.
 */
int mr_functions_read(struct mr_functions *functions, Elf *elf, unsigned type, uint64_t *budget);

/* The name as the linker has it, or NULL. A function nearby is never offered. */
const char *mr_functions_find(const struct mr_functions *functions, uint64_t address);
