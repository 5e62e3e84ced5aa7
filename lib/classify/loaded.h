/*
 * A module as the loader left it in the target's memory, for when its file has been replaced or may
 * not be opened. Only resident pages are read. Private to the driver.
 */
#pragma once

#include "classify/classifier.h"
#include "proc/elf.h"

/* The program headers of the 64-bit module whose file starts at `address`. */
int mr_loaded_read_image(const struct mr_view *view, uint64_t address, struct mr_elf_image *image);

/* Fills in the exported symbols: local ones are not loaded. Returns how many, or -errno. */
int mr_loaded_find_symbols(const struct mr_view *view, const struct mr_module *module,
                           struct mr_symbol *symbols, size_t count);
