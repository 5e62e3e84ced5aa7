#include "track/symbols/functions.h"

#include <errno.h>
#include <gelf.h>

/* Among aliases, the one that programmers write: strdup before __strdup and __GI___strdup. */
static uint64_t rank(const GElf_Sym *symbol, const char *name)
{
    return (uint64_t)(name[0] != '_') << 1 | (GELF_ST_BIND(symbol->st_info) != STB_LOCAL);
}

int mr_functions_read(struct mr_functions *functions, Elf *elf, unsigned type, uint64_t *budget)
{
    Elf_Scn *table = NULL;
    GElf_Shdr header, names_header;
    GElf_Sym symbol;

    do {
        if (!elf || !(table = elf_nextscn(elf, table)))
            return -ENOENT;
    } while (!gelf_getshdr(table, &header) || header.sh_type != type);

    Elf_Scn *strings = elf_getscn(elf, header.sh_link);
    if (!gelf_getshdr(strings, &names_header))
        return -ENOENT;
    if (header.sh_size > *budget || names_header.sh_size > *budget - header.sh_size)
        return -E2BIG;
    *budget -= header.sh_size + names_header.sh_size;

    Elf_Data *symbols = elf_getdata(table, NULL);
    const Elf_Data *text = elf_getdata(strings, NULL);
    const char *names = text ? text->d_buf : NULL;
    if (!symbols || !names || text->d_size == 0 || names[text->d_size - 1] != '\0')
        return -ENOENT;

    functions->names = names;
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
        if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
            symbol.st_name >= text->d_size || names[symbol.st_name] == '\0')
            continue;
        const struct mr_extent extent = {symbol.st_value, symbol.st_value + symbol.st_size,
                                         rank(&symbol, names + symbol.st_name) << 32 |
                                             symbol.st_name};
        if (!mr_extents_add(&functions->extents, extent))
            break;
    }
    mr_extents_sort(&functions->extents);
    return 0;
}

const char *mr_functions_find(const struct mr_functions *functions, uint64_t address)
{
    const struct mr_extent *extent = mr_extents_find(&functions->extents, address);

    return extent ? functions->names + (uint32_t)extent->value : NULL;
}
