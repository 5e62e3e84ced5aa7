/* The resolver of track/symbols.h: its table of files, and its cache of answers. */
#include "track/symbols.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/containers.h"
#include "base/units.h"
#include "proc/files.h"
#include "track/symbols/internal.h"

#define FILES_MAX 4096
#define UNREAD_MAX 128 /* files that are open and unread; each has up to three descriptors */
#define TABLES_BYTES (512 * MR_MIB)
#define DWARF_BYTES MR_GIB
#define ANSWERS_BYTES (64 * MR_MIB)

struct file {
    struct mr_symbols_file name;
    struct stat status; /* tells files apart that have no build id; else zero */
    bool is_open, is_read;
    const char *problem;
    struct mr_debug_files debug_files;
    struct mr_functions functions;
    struct mr_source_lines *lines;
    void *answers; /* a tsearch() tree */
};

struct answer {
    uint64_t offset;
    size_t count;
    struct mr_symbol symbols[];
};

struct mr_symbols {
    struct mr_process self;
    struct {
        struct file *items;
        size_t count, capacity;
    } files;
    size_t unread;
    uint64_t symtab_bytes_left, dwarf_bytes_left, answers_bytes;
    struct mr_arena strings;
};

struct mr_symbols *mr_symbols_new(void)
{
    struct mr_symbols *symbols = calloc(1, sizeof *symbols);

    if (!symbols)
        return NULL;
    symbols->symtab_bytes_left = TABLES_BYTES;
    symbols->dwarf_bytes_left = DWARF_BYTES;
    mr_process_open(&symbols->self, getpid(), NULL); /* if it fails, so does opening a file */
    return symbols;
}

void mr_symbols_freep(struct mr_symbols **symbols)
{
    if (!*symbols)
        return;
    MR_FOR_EACH(file, &(*symbols)->files) {
        tdestroy(file->answers, free);
        free(file->functions.extents.items);
        mr_source_lines_close(file->lines);
        mr_debug_files_close(&file->debug_files);
    }
    free((*symbols)->files.items);
    mr_arena_free(&(*symbols)->strings);
    mr_process_close(&(*symbols)->self);
    mr_freep(symbols);
}

/* Without a build id, nothing would show that our file of that name is not a container's. */
static struct mr_roots choose_roots(const struct mr_symbols *symbols,
                                    const struct mr_process *process,
                                    const struct mr_symbols_file *name)
{
    MR_CLEANUP(mr_closep)
    int root = process ? mr_process_open_file(process, "root", O_PATH | O_DIRECTORY) : -1;

    if (root < 0)
        return (struct mr_roots){.recorder = &symbols->self};
    return (struct mr_roots){process, name->build_id_size > 0 ? &symbols->self : NULL};
}

static struct stat stat_without_build_id(struct mr_roots roots, const struct mr_symbols_file *name)
{
    struct stat status;
    MR_CLEANUP(mr_closep) int fd = -1;

    if (name->build_id_size == 0)
        fd = mr_files_open_path(roots.target ? roots.target : roots.recorder, name->path);
    return fd >= 0 && fstat(fd, &status) == 0 ? status : (struct stat){0};
}

static bool is_same_file(const struct file *file, const struct mr_symbols_file *name,
                         const struct stat *status)
{
    return file->name.build_id_size == name->build_id_size &&
           (name->build_id_size == 0 ||
            memcmp(file->name.build_id, name->build_id, name->build_id_size) == 0) &&
           strcmp(file->name.path, name->path) == 0 && file->status.st_ino == status->st_ino &&
           file->status.st_mtim.tv_sec == status->st_mtim.tv_sec &&
           file->status.st_mtim.tv_nsec == status->st_mtim.tv_nsec;
}

static void open_file(struct mr_symbols *symbols, struct file *file, struct mr_roots roots)
{
    if (!mr_libdw_load()) {
        file->problem = "cannot be read without libdw.so.1, of elfutils";
        return;
    }
    const int result = mr_debug_files_open(&file->debug_files, roots, &file->name);
    file->is_open = result == 0;
    symbols->unread += file->is_open;
    file->problem = result == 0         ? NULL
                    : result == -ESTALE ? "is not the file that was loaded"
                    : result == -ENOENT ? "is gone"
                    : result == -EACCES ? "may not be read"
                                        : "is not a sound ELF file";
}

int mr_symbols_add(struct mr_symbols *symbols, const struct mr_process *process,
                   const struct mr_symbols_file *name)
{
    const struct mr_roots roots = choose_roots(symbols, process, name);
    const struct stat status = stat_without_build_id(roots, name);
    size_t index = 0;

    while (index < symbols->files.count &&
           !is_same_file(&symbols->files.items[index], name, &status))
        index++;
    if (index == FILES_MAX)
        return -E2BIG;
    if (index == symbols->files.count) {
        const char *id = name->build_id_size > 0 ? (const char *)name->build_id : "";
        const struct mr_symbols_file copy = {
            mr_arena_copy(&symbols->strings, name->path, strlen(name->path)),
            (const unsigned char *)mr_arena_copy(&symbols->strings, id, name->build_id_size),
            name->build_id_size};
        if (!copy.path || !copy.build_id || !MR_RESERVE(&symbols->files, index + 1))
            return -ENOMEM;
        symbols->files.items[symbols->files.count++] =
            (struct file){.name = copy, .status = status};
    }

    struct file *file = &symbols->files.items[index];
    if (!file->is_open && symbols->unread < UNREAD_MAX)
        open_file(symbols, file, roots);
    return (int)index;
}

static void read_functions(struct mr_symbols *symbols, struct file *file)
{
    uint64_t *bytes_left = &symbols->symtab_bytes_left;
    int result =
        mr_functions_read(&file->functions, file->debug_files.debug.elf, SHT_SYMTAB, bytes_left);

    if (result < 0)
        result = mr_functions_read(&file->functions, file->debug_files.program.elf, SHT_SYMTAB,
                                   bytes_left);
    if (result == -E2BIG)
        file->problem = "has more symbols than there is room for";
    if (result < 0)
        mr_functions_read(&file->functions, file->debug_files.program.elf, SHT_DYNSYM, bytes_left);
}

static void read_lines(struct mr_symbols *symbols, struct file *file)
{
    const struct mr_debug_files *debug_files = &file->debug_files;
    const struct mr_elf_file *best =
        debug_files->debug.elf ? &debug_files->debug : &debug_files->program;
    const uint64_t own = mr_elf_file_dwarf_bytes(best);
    const uint64_t bytes = own + mr_elf_file_dwarf_bytes(&debug_files->common);

    if (own == 0)
        return;
    if (debug_files->lacks_common) {
        file->problem = "has debug information that needs a missing file of dwz";
    } else if (bytes > symbols->dwarf_bytes_left) {
        file->problem = "has more debug information than there is room for";
    } else {
        symbols->dwarf_bytes_left -= bytes;
        file->lines = mr_source_lines_open(best->elf, debug_files->common.elf);
        if (!file->lines)
            file->problem = "has debug information that cannot be read";
    }
}

static bool read_file(struct mr_symbols *symbols, struct file *file)
{
    /* The file was not opened if too many were open and unread when it was added. */
    if (!file->is_open && !file->problem)
        open_file(symbols, file, choose_roots(symbols, NULL, &file->name));
    if (file->is_open && !file->is_read) {
        read_functions(symbols, file);
        read_lines(symbols, file);
        mr_debug_files_close_descriptors(&file->debug_files);
        symbols->unread--;
        file->is_read = true;
    }
    return file->is_read;
}

static const char *copy_string(struct mr_symbols *symbols, const char *text)
{
    const size_t length = strlen(text);

    symbols->answers_bytes += length + 1;
    return mr_arena_copy(&symbols->strings, text, length);
}

static void demangle_and_make_absolute(struct mr_symbols *symbols, struct mr_symbol *symbol,
                                       const char *folder)
{
    char name[MR_DEMANGLED_BYTES], path[PATH_MAX];

    if (symbol->function) {
        mr_demangle(symbol->function, name);
        symbol->function = copy_string(symbols, name);
    }
    if (symbol->file && symbol->file[0] != '/' && folder && folder[0] == '/' &&
        snprintf(path, sizeof path, "%s/%s", folder, symbol->file) < PATH_MAX)
        symbol->file = copy_string(symbols, path);
}

static size_t look_up(struct mr_symbols *symbols, struct file *file, uint64_t offset,
                      struct mr_symbol found[MR_SYMBOLS_INLINED_MAX])
{
    const char *folder = NULL, *linked = mr_functions_find(&file->functions, offset);
    size_t count = file->lines ? mr_source_lines_find(file->lines, offset, found, &folder) : 0;

    count = MR_MAX(count, 1);
    /* DWARF lacks the mangled name of a static function, and has libc's private aliases. */
    if (linked)
        found[count - 1].function = linked;
    for (size_t i = 0; i < count; i++)
        demangle_and_make_absolute(symbols, &found[i], folder);
    return count;
}

static int compare_answers(const void *left, const void *right)
{
    const struct answer *a = left, *b = right;

    return (a->offset > b->offset) - (a->offset < b->offset);
}

size_t mr_symbols_resolve(struct mr_symbols *symbols, int index, uint64_t offset,
                          struct mr_symbol found[MR_SYMBOLS_INLINED_MAX])
{
    found[0] = (struct mr_symbol){0};
    if (index < 0 || (size_t)index >= symbols->files.count ||
        !read_file(symbols, &symbols->files.items[index]))
        return 1;

    struct file *file = &symbols->files.items[index];
    struct answer **known =
        tfind(&(struct answer){.offset = offset}, &file->answers, compare_answers);
    if (known) {
        memcpy(found, (*known)->symbols, (*known)->count * sizeof *found);
        return (*known)->count;
    }
    if (symbols->answers_bytes >= ANSWERS_BYTES) {
        file->problem = "has more call sites than there is room to name";
        return 1;
    }

    const size_t count = look_up(symbols, file, offset, found);
    const size_t bytes = sizeof(struct answer) + count * sizeof *found;
    struct answer *answer = malloc(bytes);
    if (answer) {
        *answer = (struct answer){.offset = offset, .count = count};
        memcpy(answer->symbols, found, count * sizeof *found);
        if (!tsearch(answer, &file->answers, compare_answers))
            free(answer);
    }
    symbols->answers_bytes += bytes;
    return count;
}

const char *mr_symbols_problem(const struct mr_symbols *symbols, int index)
{
    if (index < 0 || (size_t)index >= symbols->files.count)
        return "is one file more than there is room for";
    return symbols->files.items[index].problem;
}
