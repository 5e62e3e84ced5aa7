/* Function names from ELF symbol tables. */
#include <errno.h>
#include <gelf.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/containers.h"
#include "base/text.h"
#include "track/symbols/internal.h"

#define NESTED_MAX 8 /* code written in assembly may have entry points inside a function */

bool mr_extents_add(struct mr_extents *extents, struct mr_extent extent)
{
    if (extent.start == 0 || extent.end <= extent.start)
        return true;
    return extents->count < MR_EXTENTS_MAX && MR_APPEND(extents, extent) == 0;
}

static int compare_extents(const void *left, const void *right)
{
    const struct mr_extent *a = left, *b = right;

    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->value > b->value) - (a->value < b->value);
}

void mr_extents_sort(struct mr_extents *extents)
{
    MR_SORT(extents, compare_extents);
}

const struct mr_extent *mr_extents_find(const struct mr_extents *extents, uint64_t address)
{
    const size_t after = MR_SEEK(extent, extents, extent->start > address);

    for (size_t back = 1; back <= after && back <= NESTED_MAX; back++)
        if (address < extents->items[after - back].end)
            return &extents->items[after - back];
    return NULL;
}

/* Ranks the alias that programmers write highest: strdup before __strdup and __GI___strdup. */
static uint64_t rank_alias(const GElf_Sym *symbol, const char *name)
{
    return (uint64_t)(name[0] != '_') << 1 | (GELF_ST_BIND(symbol->st_info) != STB_LOCAL);
}

static bool is_function_or_vtable(const GElf_Sym *symbol, const char *name)
{
    return GELF_ST_TYPE(symbol->st_info) == STT_FUNC ? name[0] != '\0'
                                                     : mr_text_starts_with(name, "_ZTV");
}

int mr_functions_read(struct mr_functions *functions, Elf *elf, unsigned type, uint64_t *bytes_left)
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
    if (header.sh_size > *bytes_left || names_header.sh_size > *bytes_left - header.sh_size)
        return -E2BIG;
    *bytes_left -= header.sh_size + names_header.sh_size;

    Elf_Data *symbols = elf_getdata(table, NULL);
    const Elf_Data *text = elf_getdata(strings, NULL);
    const char *names = text ? text->d_buf : NULL;
    if (!symbols || !names || text->d_size == 0 || names[text->d_size - 1] != '\0')
        return -ENOENT;

    functions->names = names;
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
        if (symbol.st_shndx == SHN_UNDEF || symbol.st_name >= text->d_size ||
            !is_function_or_vtable(&symbol, names + symbol.st_name))
            continue;
        const struct mr_extent extent = {symbol.st_value, symbol.st_value + symbol.st_size,
                                         rank_alias(&symbol, names + symbol.st_name) << 32 |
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

#define HAVE_DECL_BASENAME 1 /* or libiberty.h declares its own */
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

struct output {
    char *text;
    size_t length;
    jmp_buf full;
};

/*
 * A short name can stand for gigabytes, which __cxa_demangle() would write out. This form of the
 * demangler allocates nothing, so it can be left at any point.
 */
static void append_demangled(const char *text, size_t length, void *context)
{
    struct output *out = context;
    const size_t taken = MR_MIN(length, MR_DEMANGLED_BYTES - 1 - out->length);

    memcpy(out->text + out->length, text, taken);
    out->length += taken;
    out->text[out->length] = '\0';
    if (taken < length)
        longjmp(out->full, 1);
}

void mr_demangle(const char *symbol, char name[MR_DEMANGLED_BYTES])
{
    static const char *const suffixes[] = {"@",           ".cold",  ".part.",
                                           ".constprop.", ".isra.", ".lto_priv.",
                                           ".localalias", ".llvm.", ".abi0"};
    char bare[MR_DEMANGLED_BYTES];
    struct output out = {.text = name};

    snprintf(bare, sizeof bare, "%.*s", (int)sizeof bare - 1, symbol);
    for (size_t i = 0; i < MR_COUNT_OF(suffixes); i++) {
        char *suffix = strstr(bare, suffixes[i]);
        if (suffix && suffix != bare)
            *suffix = '\0';
    }
    if (setjmp(out.full) != 0)
        return;
    if (!cplus_demangle_v3_callback(bare, DMGL_PARAMS | DMGL_ANSI, append_demangled, &out))
        memcpy(name, bare, strlen(bare) + 1);
}
