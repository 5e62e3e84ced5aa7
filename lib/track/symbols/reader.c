/* The sandbox's side of the resolver: it reads the files, and answers one request at a time. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/containers.h"
#include "base/units.h"
#include "proc/sandbox.h"
#include "track/symbols/internal.h"

#define TABLES_BYTES (512 * MR_MIB)
#define DWARF_BYTES MR_GIB

struct file {
    bool is_read;
    enum mr_reader_problem problem;
    struct mr_debug_files debug_files;
    struct mr_functions functions;
    struct mr_source_lines *lines;
    struct mr_go_table go;
};

/* Nothing in it is freed, as the process ends with it. */
struct reader {
    struct {
        struct file *items; /* numbered as the resolver's */
        size_t count, capacity;
    } files;
    uint64_t symtab_bytes_left, dwarf_bytes_left;
};

static void open_file(struct file *file, int socket_fd, const struct mr_reader_request *request)
{
    const struct mr_symbols_file name = {request->path, request->build_id, request->build_id_size,
                                         0};
    const int result = mr_debug_files_open(&file->debug_files, socket_fd, &name);

    file->problem = result == 0         ? MR_READER_OK
                    : result == -ESTALE ? MR_READER_STALE
                    : result == -ENOENT ? MR_READER_GONE
                    : result == -EACCES ? MR_READER_FORBIDDEN
                                        : MR_READER_UNSOUND;
}

static void read_functions(struct reader *reader, struct file *file)
{
    uint64_t *bytes_left = &reader->symtab_bytes_left;
    int result =
        mr_functions_read(&file->functions, file->debug_files.debug.elf, SHT_SYMTAB, bytes_left);

    if (result < 0)
        result = mr_functions_read(&file->functions, file->debug_files.program.elf, SHT_SYMTAB,
                                   bytes_left);
    if (result == -E2BIG)
        file->problem = MR_READER_TOO_MANY_SYMBOLS;
    if (result < 0)
        mr_functions_read(&file->functions, file->debug_files.program.elf, SHT_DYNSYM, bytes_left);
}

static void read_lines(struct reader *reader, struct file *file)
{
    const struct mr_debug_files *debug_files = &file->debug_files;
    const struct mr_elf_file *best =
        debug_files->debug.elf ? &debug_files->debug : &debug_files->program;
    const uint64_t own = mr_elf_file_dwarf_bytes(best);
    const uint64_t bytes = own + mr_elf_file_dwarf_bytes(&debug_files->common);

    if (own == 0)
        return;
    if (debug_files->lacks_common) {
        file->problem = MR_READER_LACKS_COMMON;
    } else if (bytes > reader->dwarf_bytes_left) {
        file->problem = MR_READER_TOO_MUCH_DWARF;
    } else {
        reader->dwarf_bytes_left -= bytes;
        file->lines = mr_source_lines_open(best->elf, debug_files->common.elf);
        if (!file->lines)
            file->problem = MR_READER_BAD_DWARF;
    }
}

/* Writes the symbol's two strings at `text`, and returns their end. */
static char *pack_symbol(char *text, const struct mr_symbol *symbol, const char *folder)
{
    const char *file = symbol->file ?: "";

    mr_demangle(symbol->function ?: "", text);
    text += strlen(text) + 1;
    if (!file[0] || file[0] == '/' || !folder || folder[0] != '/' ||
        snprintf(text, PATH_MAX, "%s/%s", folder, file) >= PATH_MAX)
        snprintf(text, PATH_MAX, "%.*s", PATH_MAX - 1, file);
    return text + strlen(text) + 1;
}

/* Returns the length of the reply's text. */
static size_t look_up(struct reader *reader, struct file *file, uint64_t offset,
                      struct mr_reader_reply *reply)
{
    struct mr_symbol found[MR_SYMBOLS_INLINED_MAX] = {0};
    char *text = reply->text;

    if (!file->is_read) {
        read_functions(reader, file);
        read_lines(reader, file);
        mr_go_table_read(&file->go, file->debug_files.program.elf, &reader->symtab_bytes_left);
        mr_debug_files_close_descriptors(&file->debug_files);
        file->is_read = true;
    }

    const char *folder = NULL, *linked = mr_functions_find(&file->functions, offset);
    const size_t count =
        file->lines ? mr_source_lines_find(file->lines, offset, found, &folder) : 0;

    reply->count = (uint32_t)MR_MAX(count, 1);
    /* DWARF lacks the mangled name of a static function, and has libc's private aliases. */
    if (linked)
        found[reply->count - 1].function = linked;
    if (count == 0)
        mr_go_table_find(&file->go, offset, found);
    for (size_t i = 0; i < reply->count; i++) {
        reply->lines[i] = found[i].line;
        text = pack_symbol(text, &found[i], folder);
    }
    return (size_t)(text - reply->text);
}

static size_t demangle(const char *symbol, struct mr_reader_reply *reply)
{
    reply->count = 1;
    return (size_t)(pack_symbol(reply->text, &(struct mr_symbol){.function = symbol}, NULL) -
                    reply->text);
}

void mr_reader_serve(int socket_fd)
{
    struct reader reader = {.symtab_bytes_left = TABLES_BYTES, .dwarf_bytes_left = DWARF_BYTES};
    struct mr_reader_request request;
    struct mr_reader_reply reply = {0};

    elf_version(EV_CURRENT);
    for (;;) {
        int none;
        size_t length = 0;

        mr_sandbox_child_receive(socket_fd, &request, sizeof request, &none);
        if (!MR_EXTEND(&reader.files, MR_MAX(reader.files.count, request.index + 1)))
            return;

        struct file *file = &reader.files.items[request.index];
        if (request.kind == MR_READER_OPEN)
            open_file(file, socket_fd, &request);
        else if (request.kind == MR_READER_DEMANGLE)
            length = demangle(request.path, &reply);
        else
            length = look_up(&reader, file, request.offset, &reply);
        reply.problem = file->problem;
        mr_sandbox_child_send(socket_fd, &reply, MR_READER_REPLY_HEAD + length);
    }
}
