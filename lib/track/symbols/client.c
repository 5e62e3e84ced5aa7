#include "track/symbols/client.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "proc/elf.h"
#include "proc/files.h"
#include "track/symbols/internal.h"

#define REQUEST_TIMEOUT (30 * MR_SECOND)
#define QUESTIONS_MAX 14 /* debug_files.c tries seven paths, under two roots */

static const char *const problems[MR_READER_PROBLEM_COUNT] = {
    [MR_READER_STALE] = "is not the file that was loaded",
    [MR_READER_GONE] = "is gone",
    [MR_READER_FORBIDDEN] = "may not be read",
    [MR_READER_UNSOUND] = "is not a sound ELF file",
    [MR_READER_TOO_MANY_SYMBOLS] = "has more symbols than there is room for",
    [MR_READER_LACKS_COMMON] = "has debug information that needs a missing file of dwz",
    [MR_READER_TOO_MUCH_DWARF] = "has more debug information than there is room for",
    [MR_READER_BAD_DWARF] = "has debug information that cannot be read",
};

/* Returns NULL if a reader is running, or else why none can be. */
static const char *start_reader(struct mr_reader_client *client)
{
    struct mr_error error;

    if (client->sandbox.child.pid > 0)
        return NULL;
    if (!mr_libdw_load())
        return "cannot be read without libdw.so.1, of elfutils";
    if (client->starts > MR_READER_RESTARTS_MAX)
        return "was not read, as the sandbox that reads symbols has died too often";
    if (!client->refusal[0] && mr_sandbox_start(&client->sandbox, mr_reader_serve, &error) < 0)
        snprintf(client->refusal, sizeof client->refusal, "was not read, as the sandbox %.120s",
                 error.message);
    if (client->refusal[0])
        return client->refusal;
    client->starts++;
    return NULL;
}

static void find_folder(int fd, char folder[PATH_MAX])
{
    char link[32];

    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    const ssize_t length = readlink(link, folder, PATH_MAX - 1);
    char *slash = length > 0 ? memrchr(folder, '/', (size_t)length) : NULL;
    *(slash ? slash : folder) = '\0';
}

/* Once the module's own file has been deleted, its path leads to nothing or to another build. */
static int open_wanted(const struct mr_reader_reply *question, const char *module,
                       struct mr_roots roots)
{
    const bool is_in_target = question->root == MR_READER_TARGET_ROOT;
    const struct mr_process *root = is_in_target ? roots.target : roots.recorder;

    if (!root)
        return -ENOENT;

    const int deleted = is_in_target && roots.address && strcmp(question->text, module) == 0
                            ? mr_files_open_deleted(root, roots.address)
                            : -ENOENT;

    return deleted >= 0 ? deleted : mr_files_open_path(root, question->text);
}

/* The reader chooses the path, so it gets nothing but ELF files that may have symbols. */
static int give_file(struct mr_reader_client *client, const char *module, struct mr_roots roots)
{
    MR_CLEANUP(mr_closep) int fd = open_wanted(&client->reply, module, roots);
    struct mr_reader_file file = {.result = fd < 0 ? fd : 0};

    if (fd >= 0 && !mr_elf_may_have_symbols(fd)) {
        mr_closep(&fd);
        file.result = -ENOEXEC;
    }
    if (fd >= 0)
        find_folder(fd, file.folder);
    return mr_sandbox_send(&client->sandbox, &file, sizeof file, fd);
}

/* Returns the length of the reply's text, which is empty or terminated; or a negative errno. */
static ssize_t exchange(struct mr_reader_client *client, const struct mr_reader_request *request,
                        size_t size, struct mr_roots roots)
{
    struct mr_reader_reply *reply = &client->reply;
    int questions_left = request->kind == MR_READER_OPEN ? QUESTIONS_MAX : 0;
    int64_t time_left = REQUEST_TIMEOUT;
    int result = mr_sandbox_send(&client->sandbox, request, size, -1);

    while (result == 0) {
        const ssize_t got = mr_sandbox_receive(&client->sandbox, reply, sizeof *reply, &time_left);
        if (got < 0)
            return got;

        const ssize_t length = got - (ssize_t)MR_READER_REPLY_HEAD;
        if (length < 0 || (length > 0 && reply->text[length - 1] != '\0'))
            return -EPROTO;
        if (!reply->wants_file)
            return reply->problem < MR_READER_PROBLEM_COUNT ? length : -EPROTO;
        if (length == 0 || questions_left-- == 0)
            return -EPROTO;
        result = give_file(client, request->path, roots);
    }
    return result;
}

static int conclude(struct mr_reader_client *client, ssize_t result)
{
    if (result >= 0) {
        client->problem = problems[client->reply.problem];
        return 0;
    }
    mr_sandbox_stop(&client->sandbox);
    client->problem = result == -ETIMEDOUT ? "took more than 30 s to read"
                      : result == -EPIPE
                          ? "made the sandbox that read it crash or run out of memory"
                          : "made the sandbox that read it give a malformed answer";
    return -ECHILD;
}

int mr_reader_open(struct mr_reader_client *client, size_t index,
                   const struct mr_symbols_file *name, struct mr_roots roots)
{
    struct mr_reader_request request = {.kind = MR_READER_OPEN, .index = index};

    client->problem = start_reader(client);
    if (client->problem)
        return -ENOTSUP;
    request.build_id_size = MR_MIN(name->build_id_size, sizeof request.build_id);
    memcpy(request.build_id, name->build_id, request.build_id_size);
    snprintf(request.path, sizeof request.path, "%s", name->path);
    return conclude(client, exchange(client, &request, sizeof request, roots));
}

/* Takes the next string before `end`, which follows a NUL. An empty one gives NULL. */
static bool take_string(const char **next, const char *end, size_t size, const char **string)
{
    if (*next == end)
        return false;

    const size_t length = strlen(*next);
    *string = length > 0 ? *next : NULL;
    *next += length + 1;
    return length < size;
}

static bool unpack_symbols(struct mr_reader_client *client, size_t length)
{
    const struct mr_reader_reply *reply = &client->reply;
    const char *next = reply->text, *end = next + length;

    if (reply->count == 0 || reply->count > MR_SYMBOLS_INLINED_MAX)
        return false;
    for (client->count = 0; client->count < reply->count; client->count++) {
        struct mr_symbol *symbol = &client->found[client->count];

        symbol->line = reply->lines[client->count];
        if (!take_string(&next, end, MR_DEMANGLED_BYTES, &symbol->function) ||
            !take_string(&next, end, PATH_MAX, &symbol->file))
            return false;
    }
    return true;
}

static int ask_for_symbols(struct mr_reader_client *client, const struct mr_reader_request *request,
                           size_t size)
{
    const ssize_t length = exchange(client, request, size, (struct mr_roots){0});

    return conclude(client,
                    length < 0 || unpack_symbols(client, (size_t)length) ? length : -EPROTO);
}

int mr_reader_look_up(struct mr_reader_client *client, size_t index, uint64_t offset)
{
    const struct mr_reader_request request = {
        .kind = MR_READER_LOOK_UP, .index = index, .offset = offset};

    return ask_for_symbols(client, &request, offsetof(struct mr_reader_request, build_id_size));
}

int mr_reader_demangle(struct mr_reader_client *client, const char *symbol)
{
    struct mr_reader_request request = {.kind = MR_READER_DEMANGLE};

    client->problem = start_reader(client);
    if (client->problem)
        return -ENOTSUP;
    snprintf(request.path, sizeof request.path, "%s", symbol);
    return ask_for_symbols(client, &request, sizeof request);
}
