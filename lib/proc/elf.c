#include "proc/elf.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/macros.h"
#include "base/units.h"

#define TABLE_BYTES_MAX (256 * MR_MIB)
#define SYMBOLS_AT_ONCE 512
#define HOST_BYTE_ORDER (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? ELFDATA2LSB : ELFDATA2MSB)

static bool read_at(int fd, void *bytes, size_t length, uint64_t offset)
{
    return pread(fd, bytes, length, (off_t)offset) == (ssize_t)length;
}

static bool is_64_bit(const Elf64_Ehdr *file)
{
    return file->e_ident[EI_CLASS] == ELFCLASS64;
}

/* Reads the header of either class. Extended counts are refused, as they have no bound. */
static bool read_file_header(int fd, Elf64_Ehdr *file)
{
    Elf32_Ehdr narrow;

    if (!read_at(fd, file, sizeof *file, 0) || memcmp(file->e_ident, ELFMAG, SELFMAG) != 0 ||
        file->e_ident[EI_DATA] != HOST_BYTE_ORDER || file->e_ident[EI_VERSION] != EV_CURRENT)
        return false;
    if (file->e_ident[EI_CLASS] == ELFCLASS32) {
        memcpy(&narrow, file, sizeof narrow);
        file->e_phoff = narrow.e_phoff;
        file->e_phnum = narrow.e_phnum;
        file->e_shoff = narrow.e_shoff;
        file->e_shnum = narrow.e_shnum;
    } else if (!is_64_bit(file)) {
        return false;
    }
    return file->e_phnum != PN_XNUM && (file->e_shnum || !file->e_shoff);
}

bool mr_elf_may_have_symbols(int fd)
{
    Elf64_Ehdr file;
    return read_file_header(fd, &file) && is_64_bit(&file) && file.e_type != ET_CORE;
}

static bool read_program_header(int fd, const Elf64_Ehdr *file, size_t index, Elf64_Phdr *header)
{
    Elf32_Phdr narrow;

    if (is_64_bit(file))
        return read_at(fd, header, sizeof *header, file->e_phoff + index * sizeof *header);
    if (!read_at(fd, &narrow, sizeof narrow, file->e_phoff + index * sizeof narrow))
        return false;
    *header = (Elf64_Phdr){.p_type = narrow.p_type,
                           .p_flags = narrow.p_flags,
                           .p_offset = narrow.p_offset,
                           .p_vaddr = narrow.p_vaddr,
                           .p_filesz = narrow.p_filesz,
                           .p_memsz = narrow.p_memsz};
    return true;
}

int mr_elf_add_header(struct mr_elf_image *image, const Elf64_Phdr *header)
{
    if (header->p_type == PT_DYNAMIC)
        image->dynamic = header->p_vaddr;
    if (header->p_type != PT_LOAD)
        return 0;
    if (image->count == MR_ELF_SEGMENTS_MAX)
        return -E2BIG;
    if (header->p_filesz > header->p_memsz || header->p_memsz > UINT64_MAX - header->p_vaddr ||
        (image->count > 0 && header->p_vaddr < image->segments[image->count - 1].address))
        return -ENOEXEC;
    image->segments[image->count++] = (struct mr_elf_segment){
        .address = header->p_vaddr,
        .memory_size = header->p_memsz,
        .offset = header->p_offset,
        .writable = header->p_flags & PF_W,
        .executable = header->p_flags & PF_X,
    };
    return 0;
}

int mr_elf_read_image(int fd, struct mr_elf_image *image)
{
    *image = (struct mr_elf_image){0};
    Elf64_Ehdr file;
    if (!read_file_header(fd, &file) || (file.e_type != ET_EXEC && file.e_type != ET_DYN))
        return -ENOEXEC;
    image->is_64_bit = is_64_bit(&file);

    for (size_t i = 0; i < file.e_phnum; i++) {
        Elf64_Phdr header;
        if (!read_program_header(fd, &file, i, &header))
            return -ENOEXEC;
        int result = mr_elf_add_header(image, &header);
        if (result < 0)
            return result;
    }
    return image->count > 0 ? 0 : -ENOEXEC;
}

/*
 * libjvm's tables take megabytes, and malloc would keep them long after the lookup. So the names
 * get a mapping of their own, and the symbols are read in batches.
 */
struct names {
    char *text; /* terminated */
    size_t length;
};

static void free_names(struct names *names)
{
    if (names->text)
        munmap(names->text, names->length + 1);
}

static int read_names(int fd, const Elf64_Shdr *section, struct names *names)
{
    names->length = (size_t)section->sh_size;
    void *text =
        mmap(NULL, names->length + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (text == MAP_FAILED)
        return -ENOMEM;
    names->text = text;
    return read_at(fd, text, names->length, section->sh_offset) ? 0 : -ENOEXEC;
}

struct lookup {
    struct mr_elf_symbol *symbols;
    size_t count, found;
};

static void match_symbol(struct lookup *lookup, const Elf64_Sym *symbol, const struct names *names)
{
    if (!mr_elf_is_placed(symbol) || symbol->st_name >= names->length)
        return;
    for (size_t i = 0; i < lookup->count; i++) {
        struct mr_elf_symbol *wanted = &lookup->symbols[i];
        if (wanted->address == 0 && strcmp(wanted->name, names->text + symbol->st_name) == 0) {
            wanted->address = symbol->st_value;
            wanted->size = symbol->st_size;
            lookup->found++;
        }
    }
}

static bool read_section_header(int fd, const Elf64_Ehdr *file, size_t index, Elf64_Shdr *header)
{
    return index < file->e_shnum &&
           read_at(fd, header, sizeof *header, file->e_shoff + index * sizeof *header);
}

static bool find_section(int fd, const Elf64_Ehdr *file, unsigned type, Elf64_Shdr *header)
{
    for (size_t i = 1; read_section_header(fd, file, i, header); i++)
        if (header->sh_type == type)
            return true;
    return false;
}

static int search_table(int fd, const Elf64_Ehdr *file, unsigned type, struct lookup *lookup)
{
    Elf64_Shdr table;
    Elf64_Shdr strings;
    if (lookup->found == lookup->count || !find_section(fd, file, type, &table))
        return 0;
    if (!read_section_header(fd, file, table.sh_link, &strings))
        return -ENOEXEC;
    if (table.sh_size > TABLE_BYTES_MAX || strings.sh_size > TABLE_BYTES_MAX)
        return -E2BIG;
    MR_CLEANUP(free_names) struct names names = {0};
    int result = read_names(fd, &strings, &names);
    if (result < 0)
        return result;

    Elf64_Sym symbols[SYMBOLS_AT_ONCE];
    for (uint64_t at = 0; at < table.sh_size && lookup->found < lookup->count;
         at += sizeof symbols) {
        size_t length = (size_t)MR_MIN(table.sh_size - at, sizeof symbols);
        if (!read_at(fd, symbols, length, table.sh_offset + at))
            return -ENOEXEC;
        for (size_t i = 0; i < length / sizeof *symbols; i++)
            match_symbol(lookup, &symbols[i], &names);
    }
    return 0;
}

int mr_elf_find_symbols(int fd, struct mr_elf_symbol *symbols, size_t count)
{
    for (size_t i = 0; i < count; i++)
        symbols[i].address = symbols[i].size = 0;
    Elf64_Ehdr file;
    if (!read_file_header(fd, &file) || !is_64_bit(&file))
        return -ENOEXEC;

    struct lookup lookup = {.symbols = symbols, .count = count};
    int result = search_table(fd, &file, SHT_DYNSYM, &lookup);
    if (result == 0)
        result = search_table(fd, &file, SHT_SYMTAB, &lookup);
    return result < 0 ? result : (int)lookup.found;
}
