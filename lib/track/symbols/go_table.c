/* Go's pclntab, from Go 1.18 on. The names of its parts follow runtime/symtab.go. */
#include <gelf.h>
#include <string.h>

#include "track/symbols/internal.h"

#define MAGIC_OF_1_18 0xfffffff0U
#define MAGIC_OF_1_20 0xfffffff1U
#define TEXT_IN_MODULEDATA 176

struct pc_header {
    uint32_t magic;
    uint8_t padding[2], instruction_bytes, pointer_bytes;
    uint64_t function_count, file_count, text;
    uint64_t function_names, units, file_names, pc_tables, functions; /* offsets */
};

/* `functions` starts with one of these for each function, and one more for the end of the last. */
struct function_index {
    uint32_t entry, offset;
};

struct function {
    uint32_t entry, name, arguments, defer_return, pc_sp, pc_file, pc_line, pc_data_count, unit;
};

/* What lies outside the table reads as zeros. */
static void read_at(const struct mr_go_table *table, uint64_t offset, void *bytes, size_t size)
{
    memset(bytes, 0, size);
    if (offset <= table->size && size <= table->size - offset)
        memcpy(bytes, table->bytes + offset, size);
}

static const Elf_Data *read_section(Elf *elf, const char *name, uint64_t *bytes_left)
{
    Elf_Scn *section = elf ? mr_elf_find_section(elf, name) : NULL;
    GElf_Shdr header;

    if (!section || !gelf_getshdr(section, &header) || header.sh_size > *bytes_left)
        return NULL;
    *bytes_left -= header.sh_size;
    return elf_getdata(section, NULL);
}

void mr_go_table_read(struct mr_go_table *table, Elf *elf, uint64_t *bytes_left)
{
    const Elf_Data *data = read_section(elf, ".gopclntab", bytes_left)
                               ?: read_section(elf, ".data.rel.ro.gopclntab", bytes_left);
    struct pc_header header;

    if (!data || !data->d_buf)
        return;
    *table = (struct mr_go_table){data->d_buf, data->d_size, 0};
    read_at(table, 0, &header, sizeof(header));
    table->text = header.text;

    /* From Go 1.26, only the module's own structure has that address. */
    const Elf_Data *module = header.text ? NULL : read_section(elf, ".go.module", bytes_left);

    if (module && module->d_buf)
        read_at(&(struct mr_go_table){module->d_buf, module->d_size, 0}, TEXT_IN_MODULEDATA,
                &table->text, sizeof(table->text));
    if (table->text == 0 || (header.magic != MAGIC_OF_1_18 && header.magic != MAGIC_OF_1_20))
        *table = (struct mr_go_table){0};
}

static const char *string_at(const struct mr_go_table *table, uint64_t offset)
{
    return offset < table->size && memchr(table->bytes + offset, '\0', table->size - offset)
               ? (const char *)table->bytes + offset
               : NULL;
}

static uint32_t read_varint(const struct mr_go_table *table, uint64_t *offset)
{
    uint32_t value = 0;
    uint8_t byte = 0x80;

    for (unsigned shift = 0; (byte & 0x80) && shift < 32; shift += 7) {
        read_at(table, (*offset)++, &byte, 1);
        value |= (uint32_t)(byte & 0x7f) << shift;
    }
    return value;
}

/* A table has pairs of a step in value, from -1, and of the instructions that have that value. */
static uint32_t value_at(const struct mr_go_table *table, const struct pc_header *header,
                         uint32_t start, uint64_t distance)
{
    uint64_t offset = header->pc_tables + start, reached = 0;
    uint32_t value = UINT32_MAX;

    while (start != 0 && reached <= distance) {
        const uint32_t step = read_varint(table, &offset);

        if (offset > table->size || (step == 0 && reached > 0))
            return UINT32_MAX;
        value += step >> 1 ^ -(step & 1);
        reached += (uint64_t)read_varint(table, &offset) * header->instruction_bytes;
    }
    return value;
}

static struct function_index index_at(const struct mr_go_table *table,
                                      const struct pc_header *header, uint64_t number)
{
    struct function_index index;

    read_at(table, header->functions + number * sizeof(index), &index, sizeof(index));
    return index;
}

void mr_go_table_find(const struct mr_go_table *table, uint64_t address, struct mr_symbol *found)
{
    const uint64_t place = address - table->text;
    struct pc_header header;
    struct function function;
    uint32_t file_name;

    read_at(table, 0, &header, sizeof(header));
    uint64_t low = 0, high = (uint32_t)header.function_count;

    if (place >= index_at(table, &header, high).entry)
        return;
    while (high - low > 1) {
        const uint64_t middle = (low + high) / 2;

        if (index_at(table, &header, middle).entry <= place)
            low = middle;
        else
            high = middle;
    }
    read_at(table, header.functions + index_at(table, &header, low).offset, &function,
            sizeof(function));

    const uint32_t file = value_at(table, &header, function.pc_file, place - function.entry);
    const uint32_t line = value_at(table, &header, function.pc_line, place - function.entry);

    found->function = string_at(table, header.function_names + function.name);
    if (file == UINT32_MAX || line == UINT32_MAX)
        return;
    read_at(table, header.units + ((uint64_t)function.unit + file) * sizeof(file_name), &file_name,
            sizeof(file_name));
    found->file = string_at(table, header.file_names + file_name);
    found->line = line;
}
