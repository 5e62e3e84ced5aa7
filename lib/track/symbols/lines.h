/* Source lines and inlined calls, from DWARF. Needs mr_libdw_load(). */
#pragma once

#include <libelf.h>

#include "track/symbols.h"

struct mr_source_lines;

/* `common` may be NULL. Both must outlive the result, which is NULL if the DWARF is unusable. */
struct mr_source_lines *mr_source_lines_open(Elf *elf, Elf *common);
void mr_source_lines_close(struct mr_source_lines *lines);

/*
 * As mr_symbols_resolve(), but 0 if nothing is known. Functions may be mangled, and files relative
 * to `folder`, which is set to NULL if unknown.
 */
size_t mr_source_lines_find(struct mr_source_lines *lines, uint64_t address,
                            struct mr_symbol found[MR_SYMBOLS_INLINED_MAX], const char **folder);
