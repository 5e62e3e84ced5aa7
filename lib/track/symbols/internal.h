/*
 * The parts that run in the sandbox: reader.c serves the resolver, debug_files.c finds the files,
 * and symtab.c, dwarf.c and go_table.c read them.
 */
#pragma once

#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <libelf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "track/symbols.h"
#include "track/symbols/messages.h"

/*
 * libdw, loaded on first use: with its three decompressors it would cost every recorder memory and
 * start-up time. libdwfl is left out, as it opens files by itself and may ask debuginfod.
 */

#define MR_LIBDW_FUNCTIONS(F) \
    F(dwarf_attr)             \
    F(dwarf_attr_integrate)   \
    F(dwarf_begin_elf)        \
    F(dwarf_child)            \
    F(dwarf_dieoffset)        \
    F(dwarf_end)              \
    F(dwarf_filesrc)          \
    F(dwarf_formstring)       \
    F(dwarf_formudata)        \
    F(dwarf_getsrc_die)       \
    F(dwarf_getsrcfiles)      \
    F(dwarf_haspc)            \
    F(dwarf_lineno)           \
    F(dwarf_linesrc)          \
    F(dwarf_nextcu)           \
    F(dwarf_offdie)           \
    F(dwarf_ranges)           \
    F(dwarf_setalt)           \
    F(dwarf_siblingof)        \
    F(dwarf_tag)              \
    F(dwelf_elf_gnu_build_id) \
    F(dwelf_elf_gnu_debuglink)

struct mr_libdw {
#define MR_LIBDW_MEMBER(name) __typeof__(name) *(name);
    MR_LIBDW_FUNCTIONS(MR_LIBDW_MEMBER)
    unsigned long (*crc32)(unsigned long crc, const void *bytes, unsigned size); /* its zlib's */
};

/* Valid once mr_libdw_load() has returned true. */
extern struct mr_libdw mr_libdw;

/* Call it before the sandbox starts, as that cannot open the library. */
bool mr_libdw_load(void);

/* Finds and checks the files that can name a module's code. Needs mr_libdw_load(). */

/* An ELF file is read and never mapped, since a file that shrinks would raise SIGBUS. */
struct mr_elf_file {
    Elf *elf; /* NULL if there is none */
    int fd;
    char *folder; /* with symbolic links resolved, as names in the file are relative to that */
};

struct mr_debug_files {
    struct mr_elf_file program; /* the module's own file */
    struct mr_elf_file debug;   /* the separate one, if the module has no DWARF */
    struct mr_elf_file common;  /* what dwz moved out of either */
    bool lacks_common;
};

/*
 * Asks the resolver for the files, over `socket_fd`. Returns 0 if there is a program or a debug
 * file. -ESTALE: the path leads to another build.
 */
int mr_debug_files_open(struct mr_debug_files *files, int socket_fd,
                        const struct mr_symbols_file *file);

/* Returns NULL if there is no such section, or it has no contents. */
Elf_Scn *mr_elf_find_section(Elf *elf, const char *name);

/* What has been read stays usable. */
void mr_debug_files_close_descriptors(struct mr_debug_files *files);

/* The memory that libdw would take for the file's sections; 0 if it has no DWARF. */
uint64_t mr_elf_file_dwarf_bytes(const struct mr_elf_file *source);

/* Ranges of code, each with a number: add them, sort them, look addresses up. Zero it to start. */

#define MR_EXTENTS_MAX (4 << 20)

struct mr_extent {
    uint64_t start, end, value;
};

struct mr_extents {
    struct mr_extent *items;
    size_t count, capacity;
};

/* Skips an extent that is empty or at 0, where a linker leaves dropped code. False if full. */
bool mr_extents_add(struct mr_extents *extents, struct mr_extent extent);
void mr_extents_sort(struct mr_extents *extents);

/*
 * Returns the extent that holds `address`, or NULL. If several start together, the greatest value
 * wins.
 */
const struct mr_extent *mr_extents_find(const struct mr_extents *extents, uint64_t address);

/* The functions and vtables in a file's symbol table. Zero it to start. */

struct mr_functions {
    struct mr_extents extents;
    const char *names; /* the Elf's */
};

/*
 * Reads SHT_SYMTAB or SHT_DYNSYM, and takes its size out of `bytes_left`. -ENOENT if there is none,
 * or `elf` is NULL; -E2BIG if too few are left.
 */
int mr_functions_read(struct mr_functions *functions, Elf *elf, unsigned type,
                      uint64_t *bytes_left);

/* The name as the linker has it, or NULL. A function nearby is never offered. */
const char *mr_functions_find(const struct mr_functions *functions, uint64_t address);

/* Demangles C++, drops a version and suffixes such as ".cold", and cuts to fit. */
void mr_demangle(const char *symbol, char name[MR_DEMANGLED_BYTES]);

/* Source lines and inlined calls, from DWARF. Needs mr_libdw_load(). */

struct mr_source_lines;

/* `common` may be NULL. Returns NULL if the DWARF is unusable. The result is never freed. */
struct mr_source_lines *mr_source_lines_open(Elf *elf, Elf *common);

/*
 * As mr_symbols_resolve(), but 0 if nothing is known. Functions may be mangled, and files relative
 * to `folder`, which is set to NULL if unknown.
 */
size_t mr_source_lines_find(struct mr_source_lines *lines, uint64_t address,
                            struct mr_symbol found[MR_SYMBOLS_INLINED_MAX], const char **folder);

/* The table of functions and lines that a Go program keeps even when it is stripped. */

struct mr_go_table {
    const uint8_t *bytes; /* the Elf's; NULL if there is no table */
    size_t size;
    uint64_t text; /* the address from which it counts */
};

/* Takes the table's size out of `bytes_left`. `elf` may be NULL. */
void mr_go_table_read(struct mr_go_table *table, Elf *elf, uint64_t *bytes_left);

/* Leaves `found` alone unless the table has the address. */
void mr_go_table_find(const struct mr_go_table *table, uint64_t address, struct mr_symbol *found);
