/* Source lines and inlined calls, from DWARF by libdw. */
#include <dlfcn.h>
#include <dwarf.h>
#include <pthread.h>

#include "base/containers.h"
#include "base/macros.h"
#include "base/text.h"
#include "track/symbols/internal.h"

struct mr_libdw mr_libdw;
static bool is_loaded;

#ifdef __SANITIZE_ADDRESS__
/*
 * libdw's thread-local storage comes from malloc. If that lands 16 bytes into a page, gcc 12's
 * sanitizer reads its bounds from a header that glibc does not write, and crashes at exit.
 */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "intercept_tls_get_addr=0";
}
#endif

static void load(void)
{
    void *library = dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL);
    int missing = 0;

    if (!library)
        return;
#define FIND(name) missing += !(mr_libdw.name = dlsym(library, #name));
    MR_LIBDW_FUNCTIONS(FIND)
    FIND(crc32)
    is_loaded = missing == 0;
}

bool mr_libdw_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
    return is_loaded;
}

#define NESTING_MAX 128
#define RANGES_MAX (16 << 20) /* in all: any number of entries can name one long list */

struct unit {
    Dwarf_Die die;
    bool is_indexed;
    struct mr_extents functions; /* to the offsets of their entries */
};

/* clang writes no .debug_aranges, so the index is our own. A unit's is built on first use. */
struct mr_source_lines {
    Dwarf *dwarf, *common;
    struct {
        struct unit *items;
        size_t count, capacity;
    } units;
    struct mr_extents code; /* to indexes of units */
    size_t ranges;
};

static void add_ranges(struct mr_source_lines *lines, struct mr_extents *extents, Dwarf_Die *die,
                       uint64_t value)
{
    Dwarf_Addr base, start, end;
    ptrdiff_t next = 0;

    while (lines->ranges < RANGES_MAX &&
           (next = mr_libdw.dwarf_ranges(die, next, &base, &start, &end)) > 0 &&
           mr_extents_add(extents, (struct mr_extent){start, end, value}))
        lines->ranges++;
}

struct mr_source_lines *mr_source_lines_open(Elf *elf, Elf *common)
{
    struct mr_source_lines *lines = calloc(1, sizeof *lines);
    Dwarf_Off next;
    size_t header;

    if (!lines)
        return NULL;
    lines->dwarf = mr_libdw.dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    lines->common = common ? mr_libdw.dwarf_begin_elf(common, DWARF_C_READ, NULL) : NULL;
    if (!lines->dwarf || (common && !lines->common)) {
        mr_libdw.dwarf_end(lines->dwarf);
        mr_libdw.dwarf_end(lines->common);
        free(lines);
        return NULL;
    }
    if (common)
        mr_libdw.dwarf_setalt(lines->dwarf, lines->common);

    /* Not dwarf_get_units(), which opens the .dwo files that units name. */
    for (Dwarf_Off at = 0;
         lines->units.count < MR_EXTENTS_MAX &&
         mr_libdw.dwarf_nextcu(lines->dwarf, at, &next, &header, NULL, NULL, NULL) == 0;
         at = next) {
        struct unit unit = {0};
        if (!mr_libdw.dwarf_offdie(lines->dwarf, at + header, &unit.die) ||
            !MR_RESERVE(&lines->units, lines->units.count + 1))
            break;
        add_ranges(lines, &lines->code, &unit.die, lines->units.count);
        lines->units.items[lines->units.count++] = unit;
    }
    mr_extents_sort(&lines->code);
    return lines;
}

/* A function may stand anywhere: in a namespace, or as a lambda in a class in another function. */
static void index_unit(struct mr_source_lines *lines, struct unit *unit)
{
    Dwarf_Die path[NESTING_MAX];
    Dwarf_Off last = 0;
    size_t depth = mr_libdw.dwarf_child(&unit->die, &path[0]) == 0;

    while (depth > 0) {
        Dwarf_Die *die = &path[depth - 1];
        const Dwarf_Off offset = mr_libdw.dwarf_dieoffset(die);
        if (offset <= last) /* forged links to siblings could make the walk exponential */
            break;
        last = offset;
        if (mr_libdw.dwarf_tag(die) == DW_TAG_subprogram)
            add_ranges(lines, &unit->functions, die, offset);
        if (depth < NESTING_MAX && mr_libdw.dwarf_child(die, &path[depth]) == 0) {
            depth++;
            continue;
        }
        while (depth > 0 && mr_libdw.dwarf_siblingof(&path[depth - 1], &path[depth - 1]) != 0)
            depth--;
    }
    mr_extents_sort(&unit->functions);
    unit->is_indexed = true;
}

/* Moves `scope` to its block or inlined call that holds the address. */
static bool descend(Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die child;

    for (int end = mr_libdw.dwarf_child(scope, &child); !end;
         end = mr_libdw.dwarf_siblingof(&child, &child)) {
        if (mr_libdw.dwarf_haspc(&child, address) > 0) {
            *scope = child;
            return true;
        }
    }
    return false;
}

static const char *get_text(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;

    return mr_libdw.dwarf_formstring(mr_libdw.dwarf_attr_integrate(die, name, &attribute));
}

static bool get_number(Dwarf_Die *die, unsigned name, Dwarf_Word *number)
{
    Dwarf_Attribute attribute;

    return mr_libdw.dwarf_formudata(mr_libdw.dwarf_attr(die, name, &attribute), number) == 0;
}

/* Only a mangled name has the class and the namespace. */
static const char *name_function(Dwarf_Die *die)
{
    const char *linked = get_text(die, DW_AT_linkage_name);

    if (!linked)
        linked = get_text(die, DW_AT_MIPS_linkage_name);
    return linked && mr_text_starts_with(linked, "_Z") ? linked : get_text(die, DW_AT_name);
}

static void locate_call(struct unit *unit, Dwarf_Die *call, struct mr_symbol *caller)
{
    Dwarf_Files *files;
    Dwarf_Word number;

    if (get_number(call, DW_AT_call_file, &number) &&
        mr_libdw.dwarf_getsrcfiles(&unit->die, &files, NULL) == 0)
        caller->file = mr_libdw.dwarf_filesrc(files, number, NULL, NULL);
    if (get_number(call, DW_AT_call_line, &number) && number <= UINT32_MAX)
        caller->line = (uint32_t)number;
}

static void locate_address(struct unit *unit, uint64_t address, struct mr_symbol *symbol)
{
    Dwarf_Line *line = mr_libdw.dwarf_getsrc_die(&unit->die, address);
    int number;

    if (!line)
        return;
    symbol->file = mr_libdw.dwarf_linesrc(line, NULL, NULL);
    if (mr_libdw.dwarf_lineno(line, &number) == 0 && number > 0)
        symbol->line = (uint32_t)number;
}

size_t mr_source_lines_find(struct mr_source_lines *lines, uint64_t address,
                            struct mr_symbol found[MR_SYMBOLS_INLINED_MAX], const char **folder)
{
    const struct mr_extent *extent = mr_extents_find(&lines->code, address);
    struct mr_symbol chain[MR_SYMBOLS_INLINED_MAX] = {0}; /* the outermost first */
    size_t count = 1;
    bool is_cut = false;
    Dwarf_Die scope;

    if (!extent)
        return 0;
    struct unit *unit = &lines->units.items[extent->value];
    if (!unit->is_indexed)
        index_unit(lines, unit);
    *folder = get_text(&unit->die, DW_AT_comp_dir);

    extent = mr_extents_find(&unit->functions, address);
    if (extent && mr_libdw.dwarf_offdie(lines->dwarf, extent->value, &scope)) {
        chain[0].function = name_function(&scope);
        for (size_t depth = 0; depth < NESTING_MAX && !is_cut && descend(&scope, address);
             depth++) {
            if (mr_libdw.dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
                continue;
            locate_call(unit, &scope, &chain[count - 1]);
            is_cut = count == MR_SYMBOLS_INLINED_MAX;
            if (!is_cut)
                chain[count++].function = name_function(&scope);
        }
    }
    if (!is_cut)
        locate_address(unit, address, &chain[count - 1]);
    for (size_t i = 0; i < count; i++)
        found[i] = chain[count - 1 - i];
    return count;
}
