#include "track/unwind/cfi.h"

#include <stddef.h>
#include <string.h>

#include "track/unwind/registers.h"

#define WORD ((int64_t)sizeof(uintptr_t))
#define REMEMBERED_MAX 4 /* compilers use one */

/* DW_EH_PE_*, of the Linux Standard Base: a format, and what the value is relative to. */
enum {
    PE_ABSPTR = 0x00,
    PE_ULEB128 = 0x01,
    PE_UDATA2 = 0x02,
    PE_UDATA4 = 0x03,
    PE_UDATA8 = 0x04,
    PE_SLEB128 = 0x09,
    PE_SDATA2 = 0x0a,
    PE_SDATA4 = 0x0b,
    PE_SDATA8 = 0x0c,
    PE_FORMAT = 0x0f,
    PE_PCREL = 0x10,
    PE_DATAREL = 0x30,
};

/* DW_CFA_*. The last three have an operand in their low six bits. */
enum {
    CFA_NOP,
    CFA_SET_LOC,
    CFA_ADVANCE_LOC1,
    CFA_ADVANCE_LOC2,
    CFA_ADVANCE_LOC4,
    CFA_OFFSET_EXTENDED,
    CFA_RESTORE_EXTENDED,
    CFA_UNDEFINED,
    CFA_SAME_VALUE,
    CFA_REGISTER,
    CFA_REMEMBER_STATE,
    CFA_RESTORE_STATE,
    CFA_DEF_CFA,
    CFA_DEF_CFA_REGISTER,
    CFA_DEF_CFA_OFFSET,
    CFA_DEF_CFA_EXPRESSION,
    CFA_EXPRESSION,
    CFA_OFFSET_EXTENDED_SF,
    CFA_DEF_CFA_SF,
    CFA_DEF_CFA_OFFSET_SF,
    CFA_VAL_OFFSET,
    CFA_VAL_OFFSET_SF,
    CFA_VAL_EXPRESSION,
    CFA_NEGATE_RA_STATE = 0x2d,
    CFA_GNU_ARGS_SIZE = 0x2e,
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
};

enum {
    OP_DEREF = 0x06,
    OP_BREG_FP = 0x70 + MR_DWARF_FP
};

/* A cursor reads zeros past its end, so one test of `failed` serves many reads. */
struct cursor {
    uintptr_t at, end;
    bool failed;
};

/* A common information entry: what the functions of one kind share. */
struct cie {
    uint64_t code_factor, data_factor, return_register;
    uint8_t encoding;
    bool has_sizes, is_signal;
    struct cursor program;
};

/* Offsets are signed, but kept unsigned, so that a forged one wraps. */
struct saved {
    enum {
        SAVED_NOT,
        SAVED_AT_CFA,
        SAVED_AT_FP,
        SAVED_ELSEWHERE
    } how;
    uint64_t offset;
};

struct row {
    enum mr_cfi_base base;
    uint64_t offset;
    struct saved fp, return_address;
};

struct machine {
    const struct cie *cie;
    uintptr_t location;
    struct row row, initial, remembered[REMEMBERED_MAX];
    size_t depth;
};

static struct cursor cursor_at(const struct mr_cfi_tables *tables, uintptr_t at)
{
    return (struct cursor){at, tables->end, at < tables->start || at > tables->end};
}

static struct cursor split_off(struct cursor *from, uint64_t size)
{
    const uintptr_t start = from->at;

    from->failed |= size > from->end - from->at;
    if (!from->failed)
        from->at += size;
    return (struct cursor){start, from->at, from->failed};
}

static inline uint64_t read_fixed(struct cursor *from, size_t size)
{
    const struct cursor bytes = split_off(from, size);
    uint64_t value = 0;

    if (!bytes.failed) /* NOLINTNEXTLINE(performance-no-int-to-ptr,*NonNull*): in the segment */
        memcpy(&value, (const void *)bytes.at, size);
    return value;
}

static uint64_t read_leb(struct cursor *from, bool is_signed)
{
    uint64_t value = 0, byte;
    unsigned shift = 0;

    do {
        byte = read_fixed(from, 1);
        value |= (byte & 0x7f) << shift;
        shift += 7;
    } while ((byte & 0x80) && shift < 64);
    return is_signed && (byte & 0x40) && shift < 64 ? value | UINT64_MAX << shift : value;
}

static uint64_t read_uleb(struct cursor *from)
{
    return read_leb(from, false);
}

static uint64_t read_sleb(struct cursor *from)
{
    return read_leb(from, true);
}

static uint64_t read_encoded(struct cursor *from, uint8_t encoding)
{
    const uint64_t base = encoding & PE_PCREL ? from->at : 0;

    from->failed |= (encoding & ~(PE_FORMAT | PE_PCREL)) != 0;
    switch (encoding & PE_FORMAT) {
    case PE_ULEB128:
        return base + read_uleb(from);
    case PE_SLEB128:
        return base + read_sleb(from);
    case PE_UDATA2:
        return base + read_fixed(from, 2);
    case PE_SDATA2:
        return base + (uint64_t)(int16_t)read_fixed(from, 2);
    case PE_UDATA4:
        return base + read_fixed(from, 4);
    case PE_SDATA4:
        return base + (uint64_t)(int32_t)read_fixed(from, 4);
    case PE_ABSPTR:
    case PE_UDATA8:
    case PE_SDATA8:
        return base + read_fixed(from, 8);
    default:
        from->failed = true;
        return 0;
    }
}

static struct cursor entry_at(const struct mr_cfi_tables *tables, uintptr_t at)
{
    struct cursor from = cursor_at(tables, at);

    return split_off(&from, read_fixed(&from, 4));
}

/* The index has pairs of a function's start and its entry, sorted, relative to the index. */
static uintptr_t find_entry(const struct mr_cfi_tables *tables, uintptr_t pc)
{
    const uintptr_t index = tables->index;
    struct cursor from = cursor_at(tables, index);
    const uint64_t version = read_fixed(&from, 1);
    const uint8_t start_encoding = (uint8_t)read_fixed(&from, 1);
    const uint8_t count_encoding = (uint8_t)read_fixed(&from, 1);
    uintptr_t found = 0;

    if (version != 1 || read_fixed(&from, 1) != (PE_DATAREL | PE_SDATA4))
        return 0;
    read_encoded(&from, start_encoding);
    uint64_t low = 0, high = (uint32_t)read_encoded(&from, count_encoding);
    const struct cursor table = split_off(&from, high * 8);

    while (!table.failed && low < high) {
        const uint64_t middle = (low + high) / 2;
        struct cursor pair = {table.at + middle * 8, table.end, false};
        const uint64_t both = read_fixed(&pair, 8);
        if (index + (uint64_t)(int32_t)both <= pc) {
            found = index + (uint64_t)(int32_t)(both >> 32);
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return found;
}

static bool read_cie(struct cursor from, struct cie *cie)
{
    const uint64_t id = read_fixed(&from, 4), version = read_fixed(&from, 1);
    struct cursor letters = from, values = {.failed = true};

    if (id != 0 || (version != 1 && version != 3))
        return false;
    while (read_fixed(&from, 1) != 0)
        continue;
    *cie = (struct cie){.code_factor = read_uleb(&from)};
    cie->data_factor = read_sleb(&from);
    cie->return_register = version == 1 ? read_fixed(&from, 1) : read_uleb(&from);

    for (uint64_t letter; (letter = read_fixed(&letters, 1)) != 0;) {
        if (letter == 'z') {
            cie->has_sizes = true;
            values = split_off(&from, read_uleb(&from));
        } else if (letter == 'R') {
            cie->encoding = (uint8_t)read_fixed(&values, 1);
        } else if (letter == 'P') {
            read_encoded(&values, read_fixed(&values, 1) & PE_FORMAT);
        } else if (letter == 'L') {
            read_fixed(&values, 1);
        } else if (letter == 'S') {
            cie->is_signal = true;
        } else if (letter != 'B' && letter != 'G') {
            return false;
        }
        if (values.failed)
            return false;
    }
    cie->program = from;
    return !from.failed;
}

static void save(struct machine *machine, uint64_t number, struct saved saved)
{
    if (number == MR_DWARF_FP)
        machine->row.fp = saved;
    else if (number == machine->cie->return_register)
        machine->row.return_address = saved;
}

static void save_at_cfa(struct machine *machine, uint64_t number, uint64_t factored)
{
    save(machine, number, (struct saved){SAVED_AT_CFA, factored * machine->cie->data_factor});
}

static void restore(struct machine *machine, uint64_t number)
{
    save(machine, number,
         number == MR_DWARF_FP ? machine->initial.fp : machine->initial.return_address);
}

static enum mr_cfi_base base_of(uint64_t number)
{
    return number == MR_DWARF_SP ? MR_CFI_SP : number == MR_DWARF_FP ? MR_CFI_FP : MR_CFI_END;
}

/* The only expressions that compilers write at a call are gcc's, for a stack that it realigned. */
static bool read_fp_expression(struct cursor *from, bool dereferenced, uint64_t *offset)
{
    struct cursor expression = split_off(from, read_uleb(from));

    if (read_fixed(&expression, 1) != OP_BREG_FP)
        return false;
    *offset = read_sleb(&expression);
    return (!dereferenced || read_fixed(&expression, 1) == OP_DEREF) && !expression.failed &&
           expression.at == expression.end;
}

/* The operations whose first operand is a register that the caller wants back. */
static bool describe_register(struct machine *machine, struct cursor *from, uint64_t operation)
{
    const uint64_t number = read_uleb(from);
    struct saved saved = {SAVED_ELSEWHERE, 0};

    switch (operation) {
    case CFA_OFFSET_EXTENDED:
    case CFA_OFFSET_EXTENDED_SF:
        save_at_cfa(machine, number, read_leb(from, operation == CFA_OFFSET_EXTENDED_SF));
        return true;
    case CFA_RESTORE_EXTENDED:
        restore(machine, number);
        return true;
    case CFA_SAME_VALUE:
        saved.how = SAVED_NOT;
        break;
    case CFA_EXPRESSION:
        if (read_fp_expression(from, false, &saved.offset))
            saved.how = SAVED_AT_FP;
        break;
    case CFA_VAL_EXPRESSION:
        split_off(from, read_uleb(from));
        break;
    case CFA_REGISTER:
    case CFA_VAL_OFFSET:
    case CFA_VAL_OFFSET_SF:
        read_uleb(from);
        break;
    case CFA_UNDEFINED:
        break;
    default:
        return false;
    }
    save(machine, number, saved);
    return true;
}

static bool execute(struct machine *machine, struct cursor *from)
{
    const uint64_t byte = read_fixed(from, 1), operand = byte & 0x3f;
    const uint64_t operation = byte == operand ? byte : byte - operand;
    const struct cie *cie = machine->cie;
    struct row *row = &machine->row;

    switch (operation) {
    case CFA_ADVANCE_LOC:
        machine->location += operand * cie->code_factor;
        return true;
    case CFA_ADVANCE_LOC1:
    case CFA_ADVANCE_LOC2:
    case CFA_ADVANCE_LOC4:
        machine->location +=
            read_fixed(from, (size_t)1 << (operation - CFA_ADVANCE_LOC1)) * cie->code_factor;
        return true;
    case CFA_SET_LOC:
        machine->location = read_encoded(from, cie->encoding);
        return true;
    case CFA_OFFSET:
        save_at_cfa(machine, operand, read_uleb(from));
        return true;
    case CFA_RESTORE:
        restore(machine, operand);
        return true;
    case CFA_DEF_CFA:
        row->base = base_of(read_uleb(from));
        row->offset = read_uleb(from);
        return true;
    case CFA_DEF_CFA_SF:
        row->base = base_of(read_uleb(from));
        row->offset = read_sleb(from) * cie->data_factor;
        return true;
    case CFA_DEF_CFA_REGISTER:
        row->base = base_of(read_uleb(from));
        return true;
    case CFA_DEF_CFA_OFFSET:
        row->offset = read_uleb(from);
        return true;
    case CFA_DEF_CFA_OFFSET_SF:
        row->offset = read_sleb(from) * cie->data_factor;
        return true;
    case CFA_DEF_CFA_EXPRESSION:
        row->base = read_fp_expression(from, true, &row->offset) ? MR_CFI_REALIGNED : MR_CFI_END;
        return true;
    case CFA_REMEMBER_STATE:
        if (machine->depth == REMEMBERED_MAX)
            return false;
        machine->remembered[machine->depth++] = *row;
        return true;
    case CFA_RESTORE_STATE:
        if (machine->depth == 0)
            return false;
        *row = machine->remembered[--machine->depth];
        return true;
    case CFA_GNU_ARGS_SIZE:
        read_uleb(from);
        return true;
    case CFA_NOP:
    case CFA_NEGATE_RA_STATE:
        return true;
    default:
        return describe_register(machine, from, operation);
    }
}

static bool run(struct machine *machine, struct cursor program, uintptr_t pc)
{
    while (!program.failed && program.at < program.end && machine->location <= pc)
        if (!execute(machine, &program))
            return false;
    return !program.failed;
}

static bool is_below_cfa(struct saved saved)
{
    const int64_t offset = (int64_t)saved.offset;

    return saved.how == SAVED_AT_CFA && offset < 0 && offset % WORD == 0 &&
           offset / WORD >= INT16_MIN;
}

static int8_t encode_fp(struct saved fp, int16_t return_at)
{
    if (fp.how == SAVED_NOT)
        return MR_CFI_FP_KEPT;

    const int64_t words = (int64_t)fp.offset / WORD - return_at;
    if (!is_below_cfa(fp) || words == MR_CFI_FP_KEPT || words != (int8_t)words)
        return MR_CFI_FP_LOST;
    return (int8_t)words;
}

static struct mr_cfi_rule condense(const struct row *row)
{
    const bool is_fp_at_fp = row->fp.how == SAVED_AT_FP && row->fp.offset == 0;
    struct mr_cfi_rule rule = {.offset = (int32_t)row->offset, .base = (uint8_t)row->base};

    if (rule.offset != (int64_t)row->offset || (row->base == MR_CFI_REALIGNED && !is_fp_at_fp))
        return (struct mr_cfi_rule){0};
    if (is_below_cfa(row->return_address))
        rule.return_at = (int16_t)((int64_t)row->return_address.offset / WORD);
    else if (MR_HAS_LINK_REGISTER && row->return_address.how == SAVED_NOT)
        rule.return_at = MR_CFI_RETURN_IN_LINK;
    else
        return (struct mr_cfi_rule){0};
    rule.fp_at = encode_fp(row->fp, rule.return_at);
    return rule;
}

struct mr_cfi_rule mr_cfi_find(const struct mr_cfi_tables *tables, uintptr_t pc)
{
    const struct mr_cfi_rule end = {0};
    struct cursor from = entry_at(tables, find_entry(tables, pc));
    const uintptr_t link = from.at;
    struct cie cie;

    if (!read_cie(entry_at(tables, link - read_fixed(&from, 4)), &cie))
        return end;
    struct machine machine = {.cie = &cie, .location = read_encoded(&from, cie.encoding)};
    if (pc - machine.location >= read_encoded(&from, cie.encoding & PE_FORMAT) || from.failed)
        return end;
    if (cie.is_signal)
        return (struct mr_cfi_rule){.base = MR_CFI_SIGNAL};
    if (cie.has_sizes)
        split_off(&from, read_uleb(&from));

    if (!run(&machine, cie.program, pc))
        return end;
    machine.initial = machine.row;
    return run(&machine, from, pc) ? condense(&machine.row) : end;
}
