/*
 * A module as the loader has left it in memory: its exported symbols and its build id. They can be
 * read there when the file has been deleted, or may not be opened.
 */
#pragma once

#include <elf.h>

#include "track/unwind/memory.h"

/* The tables that PT_DYNAMIC names, as addresses; 0 for one that the module lacks. */
struct mr_dynamic {
    const struct mr_memory *memory;
    uint64_t bias;
    uint64_t symbols, names, gnu_hash, hash;
};

/* `section` is the address of PT_DYNAMIC, and `start` the module's lowest. */
bool mr_dynamic_open(struct mr_dynamic *dynamic, const struct mr_memory *memory, uint64_t section,
                     uint64_t start, uint64_t bias);

/* Returns the address of a symbol that the module defines, or 0. `size` may be NULL. */
uint64_t mr_dynamic_find(const struct mr_dynamic *dynamic, const char *name, uint64_t *size);

/* Copies the name of the function that has `address`, cut to fit. It reads every symbol. */
bool mr_dynamic_function_at(const struct mr_dynamic *dynamic, uint64_t address, char *name,
                            size_t size);

/* Returns true for the base name of a library that allocates for its callers, as libc does. */
bool mr_is_support_library(const char *name);

/* Searches the bytes of a PT_NOTE for the build id. Returns its size, or 0. */
size_t mr_notes_find_build_id(const uint8_t *notes, size_t size, uint64_t alignment,
                              const uint8_t **id);
