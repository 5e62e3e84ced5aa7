/*
 * ELF files, which may be hostile or change while they are read. Descriptors stay the caller's.
 * This code runs with our privileges, so it uses no library. It never maps a file, which would
 * lower the target's PSS, and raise SIGBUS if the file shrank.
 */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MR_ELF_SEGMENTS_MAX 16

/* Returns true for a 64-bit ELF file with a sound header, unless it is a core dump. */
bool mr_elf_may_have_symbols(int fd);

/* Addresses are the file's own: add the load bias. */
struct mr_elf_segment {
    uint64_t address, memory_size, offset;
    bool writable, executable;
};

struct mr_elf_image {
    bool is_64_bit;
    uint64_t dynamic;                                    /* the address of PT_DYNAMIC, or 0 */
    size_t count;                                        /* at least 1 */
    struct mr_elf_segment segments[MR_ELF_SEGMENTS_MAX]; /* PT_LOAD, by address */
};

/* Fails with -ENOEXEC unless the file is a valid program or library, or with -E2BIG. */
int mr_elf_read_image(int fd, struct mr_elf_image *image);

/* Adds a program header that was read from memory to `image`, which starts zeroed. */
int mr_elf_add_header(struct mr_elf_image *image, const Elf64_Phdr *header);

/* Returns true if the module defines the symbol, and the symbol is not thread-local. */
static inline bool mr_elf_is_placed(const Elf64_Sym *symbol)
{
    return symbol->st_shndx != SHN_UNDEF && symbol->st_value != 0 &&
           ELF64_ST_TYPE(symbol->st_info) != STT_TLS;
}

struct mr_elf_symbol {
    const char *name;
    uint64_t address, size; /* the address is 0 if the file does not define it */
};

/*
 * Looks all the names up in one pass over .dynsym and .symtab. Returns how many were found;
 * -ENOEXEC, also for a 32-bit file; or -E2BIG for a table of more than 256 MiB.
 */
int mr_elf_find_symbols(int fd, struct mr_elf_symbol *symbols, size_t count);
