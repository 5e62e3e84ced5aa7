#include "track/unwind/vmstructs.h"

#include <string.h>

#include "base/macros.h"

#define ENTRIES_MAX 4096 /* real tables have under 1,000 */
#define ENTRY_BYTES_MAX 128
#define NAME_BYTES 96

struct search {
    const struct mr_memory *memory;
    const struct mr_vmstructs_row *rows;
    size_t row_count;
    struct mr_vm_field *fields;
    uint64_t layout[MR_VMSTRUCTS_SYMBOL_COUNT]; /* the values of the symbols */

    /* The present entry. */
    unsigned char bytes[ENTRY_BYTES_MAX + sizeof(uint64_t)];
    char type[NAME_BYTES];
};

static uint64_t column(const struct search *search, enum mr_vmstructs_symbol offset)
{
    uint64_t value;

    memcpy(&value, search->bytes + MR_MIN(search->layout[offset], ENTRY_BYTES_MAX), sizeof(value));
    return value;
}

static void read_name(const struct search *search, uint64_t address, char name[NAME_BYTES])
{
    mr_reader_string(&(struct mr_reader){.memory = search->memory}, address, name, NAME_BYTES);
}

static void match_entry(struct search *search, bool is_type)
{
    const bool is_static = !is_type && (uint32_t)column(search, MR_VMSTRUCT_IS_STATIC) != 0;
    const uint64_t value = column(search, is_type     ? MR_VMTYPE_SIZE
                                          : is_static ? MR_VMSTRUCT_ADDRESS
                                                      : MR_VMSTRUCT_OFFSET);
    char member[NAME_BYTES] = "";

    for (size_t i = 0; i < search->row_count; i++) {
        const struct mr_vmstructs_row *row = &search->rows[i];

        if (is_type != !row->member || strcmp(search->type, row->type) != 0)
            continue;
        if (!is_type && !member[0])
            read_name(search, column(search, MR_VMSTRUCT_FIELD_NAME), member);
        if ((is_type || strcmp(member, row->member) == 0) &&
            (is_static || value < MR_VM_OFFSET_MAX))
            search->fields[row->field] = (struct mr_vm_field){true, value};
    }
}

/* A table ends with an entry that has no type name. */
static bool read_table(struct search *search, bool is_type)
{
    const uint64_t start = search->layout[is_type ? MR_VMTYPES : MR_VMSTRUCTS];
    const uint64_t stride = search->layout[is_type ? MR_VMTYPE_STRIDE : MR_VMSTRUCT_STRIDE];
    struct mr_reader reader = {.memory = search->memory};
    uint64_t last_type = 0;

    if (stride == 0 || stride > ENTRY_BYTES_MAX)
        return false;
    for (uint64_t i = 0;
         i < ENTRIES_MAX && mr_reader_bytes(&reader, start + i * stride, search->bytes, stride);
         i++) {
        const uint64_t type = column(search, is_type ? MR_VMTYPE_NAME : MR_VMSTRUCT_TYPE_NAME);

        if (type == 0)
            return true;
        if (type != last_type)
            read_name(search, type, search->type);
        last_type = type;
        match_entry(search, is_type);
    }
    return false;
}

bool mr_vmstructs_read(const struct mr_memory *memory,
                       const uint64_t symbols[MR_VMSTRUCTS_SYMBOL_COUNT],
                       const struct mr_vmstructs_row *rows, size_t row_count,
                       struct mr_vm_field *fields)
{
    struct search search = {
        .memory = memory, .rows = rows, .row_count = row_count, .fields = fields};
    struct mr_reader reader = {.memory = memory};

    for (size_t i = 0; i < MR_VMSTRUCTS_SYMBOL_COUNT; i++)
        search.layout[i] = mr_reader_u64(&reader, symbols[i]);
    return !reader.failed && read_table(&search, false) && read_table(&search, true);
}
