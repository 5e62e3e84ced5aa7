/* Source lines and inlined calls of the code at a library's entry point. */
#include "track/symbols/dwarf.c" /* NOLINT(bugprone-suspicious-include) */
#include "base/units.h"
#include "support/fuzz.h"

#define CODE_BYTES 96

/* The sandbox frees nothing, since it exits. */
static void free_lines(struct mr_source_lines *lines)
{
    MR_FOR_EACH(unit, &lines->units)
        free(unit->functions.items);
    free(lines->units.items);
    free(lines->code.items);
    mr_libdw.dwarf_end(lines->dwarf);
    free(lines);
}

/* libdw 0.188 reads past the end of a table of strings that lacks its last NUL. */
static bool has_terminated_strings(Elf *elf)
{
    static const char *const names[] = {".debug_str", ".debug_line_str"};

    for (size_t i = 0; i < MR_COUNT_OF(names); i++) {
        const Elf_Data *table = elf_getdata(mr_elf_find_section(elf, names[i]), NULL);

        if (table && table->d_size > 0 && ((const char *)table->d_buf)[table->d_size - 1] != '\0')
            return false;
    }
    return true;
}

static void check_address(struct mr_source_lines *lines, uint64_t address)
{
    struct mr_symbol found[MR_SYMBOLS_INLINED_MAX];
    char name[MR_DEMANGLED_BYTES];
    const char *folder = NULL;
    const size_t count = mr_source_lines_find(lines, address, found, &folder);

    assert(count <= MR_SYMBOLS_INLINED_MAX && (count > 0 || !folder));
    for (size_t i = 0; i < count; i++) {
        mr_demangle(found[i].function ?: "", name);
        assert(memchr(name, '\0', sizeof(name)));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!mr_libdw_load() || elf_version(EV_CURRENT) == EV_NONE)
        return 0;

    const int fd = fuzz_fd(data, size);
    const struct mr_elf_file file = {.elf = elf_begin(fd, ELF_C_READ, NULL), .fd = fd};
    const Elf64_Ehdr *header = elf64_getehdr(file.elf);
    const bool is_usable =
        header && mr_elf_file_dwarf_bytes(&file) < MR_MIB && has_terminated_strings(file.elf);
    struct mr_source_lines *lines = is_usable ? mr_source_lines_open(file.elf, NULL) : NULL;

    for (uint64_t offset = 0; lines && offset < CODE_BYTES; offset += 4)
        check_address(lines, header->e_entry + offset);
    if (lines)
        free_lines(lines);
    elf_end(file.elf);
    return 0;
}
