#include "proc/elf.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include <gelf.h>

#include "base/macros.h"
#include "base/units.h"

#define TABLE_BYTES_MAX (256 * MR_MIB)
#define SYMBOLS_AT_ONCE 512
#define HOST_BYTE_ORDER (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? ELFDATA2LSB : ELFDATA2MSB)

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

static void end_elf(Elf **elf)
{
    elf_end(*elf);
}

/* libelf allocates for every section and segment at once, and extended counts have no bound. */
static bool has_bounded_header(int fd)
{
    union {
        unsigned char ident[EI_NIDENT];
        Elf32_Ehdr narrow;
        Elf64_Ehdr wide;
    } header;
    if (pread(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.ident, ELFMAG, SELFMAG) != 0 || header.ident[EI_DATA] != HOST_BYTE_ORDER)
        return false;
    if (header.ident[EI_CLASS] == ELFCLASS64)
        return header.wide.e_phnum != PN_XNUM && (header.wide.e_shnum || !header.wide.e_shoff);
    return header.narrow.e_phnum != PN_XNUM && (header.narrow.e_shnum || !header.narrow.e_shoff);
}

Elf *mr_elf_begin(int fd)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);
    /* Mapping the file would lower the target's PSS, and raise SIGBUS if the file shrank. */
    return has_bounded_header(fd) ? elf_begin(fd, ELF_C_READ, NULL) : NULL;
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
    MR_CLEANUP(end_elf) Elf *elf = mr_elf_begin(fd);
    GElf_Ehdr file;
    if (!elf || !gelf_getehdr(elf, &file) || (file.e_type != ET_EXEC && file.e_type != ET_DYN))
        return -ENOEXEC;
    image->is_64_bit = gelf_getclass(elf) == ELFCLASS64;

    for (int i = 0; i < file.e_phnum; i++) {
        GElf_Phdr header;
        if (!gelf_getphdr(elf, i, &header))
            return -ENOEXEC;
        int result = mr_elf_add_header(image, &header);
        if (result < 0)
            return result;
    }
    return image->count > 0 ? 0 : -ENOEXEC;
}

/*
 * The tables are not read through libelf: libjvm's take megabytes, and malloc would keep them long
 * after the lookup. The names get a mapping of their own, and the symbols are read in batches.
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

static int read_names(int fd, const GElf_Shdr *section, struct names *names)
{
    names->length = (size_t)section->sh_size;
    void *text =
        mmap(NULL, names->length + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (text == MAP_FAILED)
        return -ENOMEM;
    names->text = text;
    ssize_t got = pread(fd, text, names->length, (off_t)section->sh_offset);
    return got == (ssize_t)names->length ? 0 : -ENOEXEC;
}

struct lookup {
    struct mr_elf_symbol *symbols;
    size_t count, found;
};

bool mr_elf_is_placed(const Elf64_Sym *symbol)
{
    return symbol->st_shndx != SHN_UNDEF && symbol->st_value != 0 &&
           ELF64_ST_TYPE(symbol->st_info) != STT_TLS;
}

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

static bool find_section(Elf *elf, unsigned type, GElf_Shdr *header)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, header) && header->sh_type == type)
            return true;
    return false;
}

static int search_table(int fd, Elf *elf, unsigned type, struct lookup *lookup)
{
    GElf_Shdr table;
    GElf_Shdr strings;
    if (lookup->found == lookup->count || !find_section(elf, type, &table))
        return 0;
    if (!gelf_getshdr(elf_getscn(elf, table.sh_link), &strings))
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
        if (pread(fd, symbols, length, (off_t)(table.sh_offset + at)) != (ssize_t)length)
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
    MR_CLEANUP(end_elf) Elf *elf = mr_elf_begin(fd);
    if (!elf || gelf_getclass(elf) != ELFCLASS64)
        return -ENOEXEC;

    struct lookup lookup = {.symbols = symbols, .count = count};
    int result = search_table(fd, elf, SHT_DYNSYM, &lookup);
    if (result == 0)
        result = search_table(fd, elf, SHT_SYMTAB, &lookup);
    return result < 0 ? result : (int)lookup.found;
}
