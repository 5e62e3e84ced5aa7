/*
 * Names for places in the code of tracked processes, from the files' symbols and DWARF. The files
 * are untrusted, so a sandbox parses them, and the network is never asked. One thread at a time may
 * use a resolver. Reading a large file's DWARF can take seconds, so keep it off the thread that
 * owns the clock.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proc/process.h"

struct mr_symbols;

/* NULL when memory is out. libdw and the sandbox are not needed until a file is added. */
struct mr_symbols *mr_symbols_new(void);
void mr_symbols_freep(struct mr_symbols **symbols);

struct mr_symbols_file {
    const char *path; /* as the process saw it */
    const unsigned char *build_id;
    size_t build_id_size; /* 0 if it has none */
    uint64_t address;     /* where the process has mapped it, for when it has been deleted; or 0 */
};

/*
 * Returns a number for the file, the same for every process that has it; or -E2BIG or -ENOMEM.
 * It opens the file and keeps it, without reading its symbols, so call it as soon as a module is
 * known: the file may be deleted later. It looks under the root of `process`, which may be NULL or
 * gone, and then under ours. A file with another build id is left alone.
 */
int mr_symbols_add(struct mr_symbols *symbols, const struct mr_process *process,
                   const struct mr_symbols_file *name);

/* Raw bytes, which last as long as the resolver. */
struct mr_symbol {
    const char *function; /* demangled; NULL if unknown */
    const char *file;     /* NULL if unknown */
    uint32_t line;        /* 0 if unknown */
};

#define MR_SYMBOLS_INLINED_MAX 16

/*
 * The functions at `offset`, which is an address as the file numbers them: the innermost inlined
 * one first, the real one last. Returns how many, at least 1, even if nothing is known or `index`
 * is negative. Within a vtable, the function is "vtable for CLASS". Answers are cached.
 */
size_t mr_symbols_resolve(struct mr_symbols *symbols, int index, uint64_t offset,
                          struct mr_symbol found[MR_SYMBOLS_INLINED_MAX]);

/* Returns what a C++ symbol stands for, or NULL. The text lasts as long as the resolver. */
const char *mr_symbols_demangle(struct mr_symbols *symbols, const char *symbol);

/* Why names are missing from the file, as "is not the file that was loaded"; or NULL. */
const char *mr_symbols_problem(const struct mr_symbols *symbols, int index);
