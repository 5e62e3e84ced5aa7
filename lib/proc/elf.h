/* ELF files, which may be hostile or change under us. Descriptors stay the caller's. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MR_ELF_SEGMENTS_MAX 16

/* A handle of libelf's that reads and never maps, for elf_end(). NULL if it is not safe to have. */
struct Elf *mr_elf_begin(int fd);

/* Addresses are the file's own: add the load bias. */
struct mr_elf_segment {
    uint64_t address, memory_size, offset, file_size;
    bool writable, executable;
};

struct mr_elf_image {
    bool is_64_bit;
    uint64_t dynamic;                                    /* the address of PT_DYNAMIC, or 0 */
    size_t count;                                        /* at least 1 */
    struct mr_elf_segment segments[MR_ELF_SEGMENTS_MAX]; /* PT_LOAD, by address */
};

/* -ENOEXEC unless it is a sound executable or shared object. -E2BIG with too many segments. */
int mr_elf_read_image(int fd, struct mr_elf_image *image);

/* For headers that come from elsewhere: adds one to a zeroed image, and fails as above. */
int mr_elf_add_header(struct mr_elf_image *image, const Elf64_Phdr *header);

/* Whether the symbol has one address in its own module. */
bool mr_elf_is_placed(const Elf64_Sym *symbol);

struct mr_elf_symbol {
    const char *name;
    uint64_t address, size; /* the address is 0 if the file does not define it */
};

/*
 * Looks all the names up in one pass over .dynsym and .symtab. Returns how many were found;
 * -ENOEXEC, also for a 32-bit file; or -E2BIG for a table of more than 256 MiB.
 */
int mr_elf_find_symbols(int fd, struct mr_elf_symbol *symbols, size_t count);
