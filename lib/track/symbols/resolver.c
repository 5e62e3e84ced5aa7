/* The resolver of track/symbols.h: its table of files, and its cache of answers. */
#include "track/symbols.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <string.h>
#include <sys/stat.h>

#include "base/containers.h"
#include "base/units.h"
#include "proc/files.h"
#include "track/symbols/client.h"

#define FILES_MAX 4096
#define UNREAD_MAX 128   /* files that are open and unread; each has up to three descriptors */
#define PROCESSES_MAX 32 /* whose handles are kept; each has two descriptors */
#define ANSWERS_BYTES (64 * MR_MIB)

struct file {
    struct mr_symbols_file name;
    struct stat status;    /* tells files apart that have no build id; else zero */
    pid_t pid;             /* of the last process that had it, or 0 */
    bool is_open, is_read; /* in the sandbox that runs now */
    bool is_fatal;         /* a sandbox died over it */
    const char *problem;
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
    struct mr_process processes[PROCESSES_MAX]; /* under whose roots a file may be opened later */
    struct mr_reader_client client;
    size_t unread;
    uint64_t answers_bytes;
    struct mr_index strings;
};

struct mr_symbols *mr_symbols_new(void)
{
    struct mr_symbols *symbols = calloc(1, sizeof *symbols);

    if (!symbols)
        return NULL;
    mr_process_open(&symbols->self, getpid(), NULL); /* if it fails, so does opening a file */
    return symbols;
}

void mr_symbols_freep(struct mr_symbols **symbols)
{
    if (!*symbols)
        return;
    mr_sandbox_stop(&(*symbols)->client.sandbox);
    MR_FOR_EACH(file, &(*symbols)->files)
        tdestroy(file->answers, free);
    free((*symbols)->files.items);
    mr_index_free(&(*symbols)->strings);
    for (size_t i = 0; i < PROCESSES_MAX; i++)
        mr_process_close(&(*symbols)->processes[i]);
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
    return (struct mr_roots){process, name->build_id_size > 0 ? &symbols->self : NULL,
                             name->address};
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

static const struct mr_process *find_process(const struct mr_symbols *symbols, pid_t pid)
{
    for (size_t i = 0; pid > 0 && i < PROCESSES_MAX; i++)
        if (symbols->processes[i].pid == pid && !mr_process_is_gone(&symbols->processes[i]))
            return &symbols->processes[i];
    return NULL;
}

static void keep_process(struct mr_symbols *symbols, const struct mr_process *process)
{
    if (find_process(symbols, process->pid))
        return;
    for (size_t i = 0; i < PROCESSES_MAX; i++) {
        struct mr_process *kept = &symbols->processes[i];

        if (kept->pid > 0 && !mr_process_is_gone(kept))
            continue;
        mr_process_close(kept);
        if (mr_process_copy(kept, process) < 0)
            *kept = MR_PROCESS_NONE;
        return;
    }
}

/* Returns the one copy of these bytes, or NULL when memory is out. */
static const char *intern(struct mr_symbols *symbols, const void *bytes, size_t length)
{
    const size_t known = symbols->strings.count;
    const int number = mr_index_add(&symbols->strings, bytes, length, INT_MAX);

    if (symbols->strings.count > known)
        symbols->answers_bytes += length + 1;
    return number < 0 ? NULL : symbols->strings.items[number].bytes;
}

/* The open files went with the sandbox. The next one opens them again when they are needed. */
static void forget_open_files(struct mr_symbols *symbols)
{
    MR_FOR_EACH(file, &symbols->files) {
        if (file->is_open)
            file->problem = NULL;
        file->is_open = file->is_read = false;
    }
    symbols->unread = 0;
}

/* Takes note of how a request about the file ended. Returns true if it was answered. */
static bool note_outcome(struct mr_symbols *symbols, struct file *file, int result)
{
    if (result < 0)
        forget_open_files(symbols);
    file->is_fatal = result == -ECHILD;
    file->problem = symbols->client.problem;
    return result == 0;
}

static void open_file(struct mr_symbols *symbols, struct file *file, struct mr_roots roots)
{
    const size_t index = (size_t)(file - symbols->files.items);
    const int result = mr_reader_open(&symbols->client, index, &file->name, roots);

    file->is_open = note_outcome(symbols, file, result) && !file->problem;
    symbols->unread += file->is_open;
}

/* A sandbox that was killed between two requests is no fault of the next file. */
static void notice_idle_death(struct mr_symbols *symbols)
{
    struct mr_sandbox *sandbox = &symbols->client.sandbox;

    if (sandbox->child.pid > 0 && mr_process_is_gone(&sandbox->child)) {
        mr_sandbox_stop(sandbox);
        forget_open_files(symbols);
    }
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
            intern(symbols, name->path, strlen(name->path)),
            (const unsigned char *)intern(symbols, id, name->build_id_size), name->build_id_size,
            0};
        if (!copy.path || !copy.build_id || !MR_RESERVE(&symbols->files, index + 1))
            return -ENOMEM;
        symbols->files.items[symbols->files.count++] =
            (struct file){.name = copy, .status = status};
    }

    struct file *file = &symbols->files.items[index];
    if (roots.target) {
        keep_process(symbols, roots.target);
        file->pid = roots.target->pid;
        file->name.address = name->address;
    }
    notice_idle_death(symbols);
    if (!file->is_open && !file->is_fatal && symbols->unread < UNREAD_MAX)
        open_file(symbols, file, roots);
    return (int)index;
}

/* For a file that was added while too many were unread, or that an earlier sandbox had open. */
static void open_late(struct mr_symbols *symbols, struct file *file)
{
    const struct mr_roots roots =
        choose_roots(symbols, find_process(symbols, file->pid), &file->name);
    const struct stat status = stat_without_build_id(roots, &file->name);

    if (is_same_file(file, &file->name, &status))
        open_file(symbols, file, roots);
    else
        file->problem = "is gone";
}

/* Returns 0 if the sandbox gives no answer. */
static size_t look_up(struct mr_symbols *symbols, struct file *file, uint64_t offset,
                      struct mr_symbol found[MR_SYMBOLS_INLINED_MAX])
{
    const size_t index = (size_t)(file - symbols->files.items);

    notice_idle_death(symbols);
    if (!file->is_open && !file->problem)
        open_late(symbols, file);
    if (!file->is_open ||
        !note_outcome(symbols, file, mr_reader_look_up(&symbols->client, index, offset)))
        return 0;
    symbols->unread -= !file->is_read;
    file->is_read = true;

    for (size_t i = 0; i < symbols->client.count; i++) {
        const struct mr_symbol *told = &symbols->client.found[i];

        found[i] = (struct mr_symbol){
            told->function ? intern(symbols, told->function, strlen(told->function)) : NULL,
            told->file ? intern(symbols, told->file, strlen(told->file)) : NULL, told->line};
    }
    return symbols->client.count;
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
    if (index < 0 || (size_t)index >= symbols->files.count)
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
    if (count == 0)
        return 1;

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

const char *mr_symbols_demangle(struct mr_symbols *symbols, const char *symbol)
{
    notice_idle_death(symbols);
    if (symbols->answers_bytes >= ANSWERS_BYTES)
        return NULL;
    if (mr_reader_demangle(&symbols->client, symbol) < 0) {
        forget_open_files(symbols);
        return NULL;
    }

    const char *name = symbols->client.found[0].function;

    return name ? intern(symbols, name, strlen(name)) : NULL;
}

const char *mr_symbols_problem(const struct mr_symbols *symbols, int index)
{
    if (index < 0 || (size_t)index >= symbols->files.count)
        return "is one file more than there is room for";
    return symbols->files.items[index].problem;
}
