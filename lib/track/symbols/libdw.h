/*
 * libdw, loaded on first use: with its three decompressors it would cost every recorder memory and
 * start-up time. libdwfl is left out, as it opens files by itself and may ask debuginfod.
 */
#pragma once

#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <stdbool.h>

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

bool mr_libdw_load(void);
