#include "track/unwind/dynamic.h"

#include <string.h>

#include "base/macros.h"
#include "proc/elf.h"

#define DYNAMIC_ENTRIES_MAX 1024
#define HASH_CHAIN_MAX 256 /* linkers aim at a few symbols a bucket */
#define SYMBOL_NAME_MAX 256
#define SYMBOLS_MAX (1 << 20)

/* DT_GNU_HASH has this head, a filter, the buckets, and then a link for each hashed symbol. */
struct gnu_hash {
    uint32_t bucket_count, first_symbol, filter_words, filter_shift;
};

bool mr_dynamic_open(struct mr_dynamic *dynamic, const struct mr_memory *memory, uint64_t section,
                     uint64_t start, uint64_t bias)
{
    struct mr_reader reader = {.memory = memory};
    Elf64_Dyn entry;

    *dynamic = (struct mr_dynamic){.memory = memory, .bias = bias};
    for (size_t i = 0; i < DYNAMIC_ENTRIES_MAX &&
                       mr_reader_bytes(&reader, section + i * sizeof(entry), &entry, sizeof(entry));
         i++) {
        /* glibc's loader adds the bias in place, and musl's does not. */
        const uint64_t address = entry.d_un.d_ptr + (entry.d_un.d_ptr < start ? bias : 0);

        if (entry.d_tag == DT_NULL)
            return dynamic->symbols && dynamic->names && (dynamic->gnu_hash || dynamic->hash);
        if (entry.d_tag == DT_SYMTAB)
            dynamic->symbols = address;
        else if (entry.d_tag == DT_STRTAB)
            dynamic->names = address;
        else if (entry.d_tag == DT_GNU_HASH)
            dynamic->gnu_hash = address;
        else if (entry.d_tag == DT_HASH)
            dynamic->hash = address;
    }
    return false;
}

static uint32_t read_slot(struct mr_reader *reader, uint64_t array, uint64_t index)
{
    return mr_reader_u32(reader, array + index * sizeof(uint32_t));
}

static bool read_symbol(struct mr_reader *reader, const struct mr_dynamic *dynamic, uint64_t index,
                        Elf64_Sym *symbol)
{
    return mr_reader_bytes(reader, dynamic->symbols + index * sizeof(*symbol), symbol,
                           sizeof(*symbol));
}

static bool defines(const struct mr_dynamic *dynamic, uint32_t index, const char *name,
                    Elf64_Sym *found)
{
    struct mr_reader reader = {.memory = dynamic->memory};
    const size_t size = strlen(name) + 1;
    char text[SYMBOL_NAME_MAX];

    return size <= sizeof(text) && read_symbol(&reader, dynamic, index, found) &&
           mr_elf_is_placed(found) &&
           mr_reader_bytes(&reader, dynamic->names + found->st_name, text, size) &&
           memcmp(text, name, size) == 0;
}

/* Returns the address of the buckets, or 0. */
static uint64_t read_gnu_hash(struct mr_reader *reader, const struct mr_dynamic *dynamic,
                              struct gnu_hash *head)
{
    if (!mr_reader_bytes(reader, dynamic->gnu_hash, head, sizeof(*head)) || head->bucket_count == 0)
        return 0;
    return dynamic->gnu_hash + sizeof(*head) + head->filter_words * sizeof(uint64_t);
}

static bool ends_chain(struct mr_reader *reader, const struct gnu_hash *head, uint64_t buckets,
                       uint32_t index)
{
    return (read_slot(reader, buckets, (uint64_t)head->bucket_count + index - head->first_symbol) &
            1) ||
           reader->failed;
}

static bool search_gnu_hash(const struct mr_dynamic *dynamic, const char *name, Elf64_Sym *found)
{
    struct mr_reader reader = {.memory = dynamic->memory};
    struct gnu_hash head;
    const uint64_t buckets = read_gnu_hash(&reader, dynamic, &head);
    uint32_t hash = 5381;

    if (buckets == 0)
        return false;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (uint8_t)*at;
    uint32_t index = read_slot(&reader, buckets, hash % head.bucket_count);

    for (int i = 0; i < HASH_CHAIN_MAX && index >= head.first_symbol; i++, index++) {
        if (defines(dynamic, index, name, found))
            return true;
        if (ends_chain(&reader, &head, buckets, index))
            break;
    }
    return false;
}

/* DT_HASH has the numbers of buckets and of links, the buckets, and then a link for each symbol. */
static bool search_hash(const struct mr_dynamic *dynamic, const char *name, Elf64_Sym *found)
{
    struct mr_reader reader = {.memory = dynamic->memory};
    const uint32_t buckets = read_slot(&reader, dynamic->hash, 0);
    uint32_t hash = 0;

    if (buckets == 0)
        return false;
    for (const char *at = name; *at; at++) {
        hash = (hash << 4) + (uint8_t)*at;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint64_t slot = hash % buckets;

    for (int i = 0; i < HASH_CHAIN_MAX; i++) {
        const uint32_t index = read_slot(&reader, dynamic->hash, 2 + slot);

        if (index == 0)
            break;
        if (defines(dynamic, index, name, found))
            return true;
        slot = (uint64_t)buckets + index;
    }
    return false;
}

uint64_t mr_dynamic_find(const struct mr_dynamic *dynamic, const char *name, uint64_t *size)
{
    Elf64_Sym symbol;

    if (!(dynamic->gnu_hash ? search_gnu_hash : search_hash)(dynamic, name, &symbol))
        return 0;
    if (size)
        *size = symbol.st_size;
    return dynamic->bias + symbol.st_value;
}

/* DT_GNU_HASH has no count, but its symbols end with the chain of its last bucket in use. */
static uint32_t count_symbols(struct mr_reader *reader, const struct mr_dynamic *dynamic)
{
    struct gnu_hash head;
    uint32_t last = 0;

    if (!dynamic->gnu_hash)
        return read_slot(reader, dynamic->hash, 1);
    const uint64_t buckets = read_gnu_hash(reader, dynamic, &head);

    for (uint32_t i = buckets ? MR_MIN(head.bucket_count, SYMBOLS_MAX) : 0; i-- > 0 && last == 0;)
        last = read_slot(reader, buckets, i);
    for (int i = 0; last > 0 && i < HASH_CHAIN_MAX && !ends_chain(reader, &head, buckets, last);
         i++)
        last++;
    return last + 1;
}

bool mr_dynamic_function_at(const struct mr_dynamic *dynamic, uint64_t address, char *name,
                            size_t size)
{
    struct mr_reader reader = {.memory = dynamic->memory};
    const uint32_t count = count_symbols(&reader, dynamic);
    Elf64_Sym symbol;

    for (uint32_t i = 1;
         i < MR_MIN(count, SYMBOLS_MAX) && read_symbol(&reader, dynamic, i, &symbol); i++) {
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && mr_elf_is_placed(&symbol) &&
            address - dynamic->bias - symbol.st_value < symbol.st_size)
            return mr_reader_string(&reader, dynamic->names + symbol.st_name, name, size) > 0 &&
                   !reader.failed;
    }
    return false;
}

/* zlib allocates for its caller's stream. */
bool mr_is_support_library(const char *name)
{
    static const char *const prefixes[] = {
        "ld-linux",   "ld-2.",       "ld64.so",      "libc.so",     "libc-2.",      "libdl.so",
        "libpthread", "librt.so",    "libstdc++.so", "libc++.so",   "libc++abi.so", "libgcc_s.so",
        "libz.so",    "libjemalloc", "libtcmalloc",  "libmimalloc",
    };

    for (size_t i = 0; i < MR_COUNT_OF(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

size_t mr_notes_find_build_id(const uint8_t *notes, size_t size, uint64_t alignment,
                              const uint8_t **id)
{
    const size_t slack = alignment == 8 ? 7 : 3;
    Elf64_Nhdr note;

    for (size_t at = 0; at + sizeof note <= size;) {
        memcpy(&note, notes + at, sizeof note);
        const size_t value = (at + sizeof note + note.n_namesz + slack) & ~slack;
        if (value + note.n_descsz > size)
            break;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
            memcmp(notes + at + sizeof note, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0) {
            *id = notes + value;
            return note.n_descsz;
        }
        at = (value + note.n_descsz + slack) & ~slack;
    }
    return 0;
}
