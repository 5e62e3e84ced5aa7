/* What the dynamic loader has at an address, found without its locks. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct mr_loaded_file {
    const char *name; /* as it was opened; "" for the program */
    uintptr_t bias;
    const Elf64_Phdr *headers;
    size_t count;
};

/* The result lasts until the file is unloaded. */
bool mr_loader_find(uintptr_t pc, struct mr_loaded_file *file);

/* The readable PT_LOAD that holds an address in memory, or NULL. */
const Elf64_Phdr *mr_loader_segment(const struct mr_loaded_file *file, uintptr_t address);

/* Its size, or 0. */
size_t mr_loader_build_id(const struct mr_loaded_file *file, const uint8_t **id);

/* An absolute path where there is one and it fits, or else the base name. May change errno. */
void mr_loader_path(const struct mr_loaded_file *file, char *path, size_t size);
