#include "classify/loaded.h"

#include <errno.h>
#include <string.h>

#include <libelf.h>

#define HEADERS_MAX 64
#define DYNAMIC_ENTRIES_MAX 1024
#define CHAIN_MAX 256 /* linkers aim at a few symbols a bucket */
#define NAME_BYTES_MAX 256

/* Addresses in the target; 0 where the module has no such table. */
struct tables {
    const struct mr_view *view;
    uint64_t symbols, names, gnu_hash, hash;
};

static bool fetch(const struct mr_view *view, uint64_t address, void *bytes, size_t length)
{
    return view->read(view->context, address, bytes, length) >= 0;
}

int mr_loaded_read_image(const struct mr_view *view, uint64_t address, struct mr_elf_image *image)
{
    Elf64_Phdr headers[HEADERS_MAX];
    Elf64_Ehdr file;

    *image = (struct mr_elf_image){.is_64_bit = true};
    if (!fetch(view, address, &file, sizeof(file)))
        return -ENODATA;
    if (memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_ident[EI_CLASS] != ELFCLASS64 ||
        file.e_phentsize != sizeof(*headers) || file.e_phnum > HEADERS_MAX)
        return -ENOEXEC;
    if (!fetch(view, address + file.e_phoff, headers, file.e_phnum * sizeof(*headers)))
        return -ENODATA;
    for (size_t i = 0; i < file.e_phnum; i++) {
        int result = mr_elf_add_header(image, &headers[i]);

        if (result < 0)
            return result;
    }
    return image->count > 0 ? 0 : -ENOEXEC;
}

static bool find_tables(struct tables *tables, const struct mr_module *module, uint64_t dynamic)
{
    for (size_t i = 0; i < DYNAMIC_ENTRIES_MAX; i++) {
        Elf64_Dyn entry;

        if (!fetch(tables->view, dynamic + i * sizeof(entry), &entry, sizeof(entry)))
            return false;
        if (entry.d_tag == DT_NULL)
            return tables->symbols && tables->names && (tables->gnu_hash || tables->hash);

        /* glibc adds the bias in place, and musl does not. */
        uint64_t address = entry.d_un.d_ptr;
        if (address < module->span.start)
            address += module->bias;
        if (entry.d_tag == DT_SYMTAB)
            tables->symbols = address;
        else if (entry.d_tag == DT_STRTAB)
            tables->names = address;
        else if (entry.d_tag == DT_GNU_HASH)
            tables->gnu_hash = address;
        else if (entry.d_tag == DT_HASH)
            tables->hash = address;
    }
    return false;
}

static bool fetch_slot(const struct tables *tables, uint64_t array, uint64_t index, uint32_t *slot)
{
    return fetch(tables->view, array + index * sizeof(*slot), slot, sizeof(*slot));
}

static bool defines(const struct tables *tables, uint32_t index, const char *name, Elf64_Sym *found)
{
    const size_t size = strlen(name) + 1;
    char text[NAME_BYTES_MAX];

    return size <= sizeof(text) &&
           fetch(tables->view, tables->symbols + index * sizeof(*found), found, sizeof(*found)) &&
           mr_elf_is_placed(found) &&
           fetch(tables->view, tables->names + found->st_name, text, size) &&
           memcmp(text, name, size) == 0;
}

static bool search_gnu_hash(const struct tables *tables, const char *name, Elf64_Sym *found)
{
    struct {
        uint32_t buckets, first_symbol, bloom_words, bloom_shift;
    } head;
    uint32_t index;

    if (!fetch(tables->view, tables->gnu_hash, &head, sizeof(head)) || head.buckets == 0)
        return false;
    const uint64_t buckets = tables->gnu_hash + sizeof(head) + head.bloom_words * sizeof(uint64_t);
    if (!fetch_slot(tables, buckets, elf_gnu_hash(name) % head.buckets, &index))
        return false;

    for (int i = 0; i < CHAIN_MAX && index >= head.first_symbol; i++, index++) {
        uint32_t link;

        if (defines(tables, index, name, found))
            return true;
        if (!fetch_slot(tables, buckets, (uint64_t)head.buckets + index - head.first_symbol,
                        &link) ||
            (link & 1))
            break;
    }
    return false;
}

/* Its slots: the counts of buckets and of links, the buckets, then a link for each symbol. */
static bool search_hash(const struct tables *tables, const char *name, Elf64_Sym *found)
{
    uint32_t buckets;
    uint32_t index;

    if (!fetch_slot(tables, tables->hash, 0, &buckets) || buckets == 0)
        return false;
    uint64_t slot = elf_hash(name) % buckets;
    for (int i = 0; i < CHAIN_MAX && fetch_slot(tables, tables->hash, 2 + slot, &index) && index;
         i++) {
        if (defines(tables, index, name, found))
            return true;
        slot = (uint64_t)buckets + index;
    }
    return false;
}

int mr_loaded_find_symbols(const struct mr_view *view, const struct mr_module *module,
                           struct mr_symbol *symbols, size_t count)
{
    struct tables tables = {.view = view};
    struct mr_elf_image image;
    int found = 0;
    int result = mr_loaded_read_image(view, module->first->start, &image);

    if (result < 0)
        return result;
    if (!image.dynamic || !find_tables(&tables, module, module->bias + image.dynamic))
        return -ENODATA;
    for (size_t i = 0; i < count; i++) {
        Elf64_Sym symbol;

        if (!(tables.gnu_hash ? search_gnu_hash : search_hash)(&tables, symbols[i].name, &symbol))
            continue;
        symbols[i].address = module->bias + symbol.st_value;
        symbols[i].size = symbol.st_size;
        found++;
    }
    return found;
}
