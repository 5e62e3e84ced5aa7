#include "leaks/types.h"

#include <stdio.h>

#include "base/text.h"

#define ADDRESSES_MAX (1 << 18)
#define TYPES_MAX 16384
#define OFFSET_TO_TOP_MAX (1 << 20)
#define EVERY_BYTE UINT64_C(0x0101010101010101)
#define ADDRESS_MAX (UINT64_C(1) << 56)
#define SHORTEST_BLOCK 24

void mr_types_free(struct mr_types *types)
{
    free(types->items);
    mr_index_free(&types->addresses);
    free(types->numbers.items);
}

/* At a function's first instruction the unwind table shows no frame yet. */
static bool is_function(struct mr_code *code, uint64_t address)
{
    const struct mr_mapping *mapping = mr_space_find(code->ctx->space, address);

    if (!mapping || !(mapping->flags & MR_MAP_EXEC))
        return false;

    const struct mr_cfi_rule rule = mr_code_find_rule(code, address);

    return rule.base == MR_CFI_SP && rule.offset == (MR_HAS_LINK_REGISTER ? 0 : sizeof(address));
}

static bool is_mangled_name(const char *name)
{
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$.";

    return name[0] && strchr("123456789NSZ", name[0]) && name[strspn(name, letters)] == '\0';
}

/*
 * An object points into its vtable at the first function. Before that are the offset to the whole
 * object and the type_info, whose second word is the class's name. -fno-rtti leaves a null there.
 */
static bool read_vtable(struct mr_code *code, uint64_t address, struct mr_type *type)
{
    const struct mr_memory memory = mr_memory_of(code->ctx);
    struct mr_reader reader = {.memory = &memory};
    const uint64_t to_top = mr_reader_u64(&reader, address - 2 * sizeof(address));
    const uint64_t type_info = mr_reader_u64(&reader, address - sizeof(address));
    const uint64_t first = mr_reader_u64(&reader, address);
    char name[sizeof(type->symbol) - sizeof("_ZTV")];

    if (reader.failed || address % sizeof(address) != 0 || -to_top > OFFSET_TO_TOP_MAX)
        return false;
    if (type_info == 0)
        return is_function(code, first);

    const uint64_t text =
        mr_code_find(code, type_info) ? mr_reader_u64(&reader, type_info + sizeof(address)) : 0;

    if (!mr_code_find(code, text))
        return false;
    mr_reader_string(&reader, text, name, sizeof(name));

    const char *mangled =
        name + (name[0] == '*'); /* the mark of a class that is local to its file */

    (void)snprintf(type->symbol, sizeof(type->symbol), "_ZTV%s", mangled);
    return !reader.failed && is_mangled_name(mangled);
}

static uint32_t add_type(struct mr_types *types, uint64_t address)
{
    struct mr_type type = {.evidence = MR_TYPE_VTABLE};

    if (!read_vtable(types->code, address, &type))
        type = (struct mr_type){.evidence = MR_TYPE_FUNCTION};
    if ((type.evidence == MR_TYPE_FUNCTION && !is_function(types->code, address)) ||
        types->count == TYPES_MAX || !MR_RESERVE(types, types->count + 1))
        return MR_TYPE_UNKNOWN;
    type.frame = mr_code_frame(types->code, address + 1);
    types->items[types->count] = type;
    return MR_FIRST_NAMED_TYPE + (uint32_t)types->count++;
}

static uint32_t type_of_pointer(struct mr_types *types, uint64_t address)
{
    const struct mr_code_module *module = mr_code_find(types->code, address);

    if (!module || !MR_RESERVE(&types->numbers, types->numbers.count + 1))
        return MR_TYPE_UNKNOWN;

    /* Another library may be loaded at the same address later. */
    const uint64_t key[] = {address, module->inode};
    const int index = mr_index_add(&types->addresses, key, sizeof(key), ADDRESSES_MAX);

    if (index < 0)
        return MR_TYPE_UNKNOWN;
    if ((size_t)index == types->numbers.count)
        types->numbers.items[types->numbers.count++] = add_type(types, address);
    return types->numbers.items[index];
}

/* Returns true if all eight bytes are ASCII and none is below a space. */
static bool is_text(uint64_t word)
{
    return ((word | (word - ' ' * EVERY_BYTE)) & 0x80 * EVERY_BYTE) == 0;
}

uint32_t mr_types_of_block(struct mr_types *types, const struct mr_block *block)
{
    unsigned texts = 0, pointers = 0;

    /* This loop has no branch, as the words of one block after another cannot be predicted. */
    for (size_t i = 0; i < MR_BLOCK_HEAD_WORDS; i++) {
        const uint64_t word = block->head[i];

        texts |= (unsigned)is_text(word) << i;
        pointers |= (unsigned)((word - MR_MIB < ADDRESS_MAX) & mr_code_may_hold(types->code, word))
                    << i;
    }
    for (; pointers != 0; pointers &= pointers - 1) {
        const uint32_t type = type_of_pointer(types, block->head[__builtin_ctz(pointers)]);

        if (type != MR_TYPE_UNKNOWN)
            return type;
    }

    /* One word of text may be chance, but the shortest block has room for little more. */
    return (texts & texts >> 1) || (block->size == SHORTEST_BLOCK && (texts & 1)) ? MR_TYPE_TEXT
                                                                                  : MR_TYPE_UNKNOWN;
}

enum mr_type_evidence mr_types_evidence(const struct mr_types *types, uint32_t number)
{
    return number < MR_FIRST_NAMED_TYPE ? number
                                        : types->items[number - MR_FIRST_NAMED_TYPE].evidence;
}

/* Returns the name of the frame's symbol, or NULL. It lasts until the next naming. */
static const char *find_symbol(struct mr_code *code, uint64_t frame,
                               char unnamed[MR_ORIGIN_NAME_BYTES])
{
    struct mr_naming *naming = &code->naming;
    struct mr_frame frames[MR_ORIGIN_DEPTH_MAX];
    struct mr_origin origin;

    naming->requests.count = 0;
    if (frame == 0 || !MR_EXTEND(&naming->requests, 1))
        return NULL;
    naming->requests.items[0] = (struct mr_naming_request){.depth = 1, .frames = {frame}};
    if (mr_code_run_naming(code) < 0)
        return NULL;
    mr_naming_unpack(naming->answers.data, &origin, frames);

    const struct mr_frame *outermost = &frames[origin.depth - 1];

    if (!mr_text_starts_with(outermost->function, "0x"))
        return outermost->function;
    (void)snprintf(unnamed, MR_ORIGIN_NAME_BYTES, "%.200s+%.20s", outermost->library,
                   outermost->function);
    return unnamed;
}

static const char *find_name(struct mr_code *code, const struct mr_type *type,
                             char unnamed[MR_ORIGIN_NAME_BYTES])
{
    static const char prefix[] = "vtable for ";
    const char *symbol = find_symbol(code, type->frame, unnamed);

    if (type->evidence == MR_TYPE_FUNCTION)
        return symbol;
    if (type->symbol[0])
        symbol = mr_naming_demangle(&code->naming, type->symbol);
    if (symbol && mr_text_starts_with(symbol, prefix))
        return symbol + strlen(prefix);
    return type->symbol[0] ? type->symbol + strlen("_ZTV") : symbol;
}

int mr_types_name(struct mr_types *types, uint32_t number, char **name)
{
    char unnamed[MR_ORIGIN_NAME_BYTES];
    const char *found = number == MR_TYPE_TEXT ? "text" : NULL;

    if (number >= MR_FIRST_NAMED_TYPE)
        found = find_name(types->code, &types->items[number - MR_FIRST_NAMED_TYPE], unnamed);
    *name = found ? strdup(found) : NULL;
    return found && !*name ? -ENOMEM : 0;
}
