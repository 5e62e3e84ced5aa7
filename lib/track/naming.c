/*
 * An answer is packed into bytes, so that it can be the key under which stacks with equal names are
 * merged. It has the depth and the blamed frame, and then each frame's three strings and its line.
 */
#include "track/naming.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/containers.h"
#include "base/text.h"
#include "track/symbols.h"

enum {
    DEPTH,
    BLAMED,
    HEAD_BYTES
};

static void open_files(struct mr_naming *naming)
{
    for (; naming->opened < naming->files.count; naming->opened++) {
        struct mr_naming_file *file = &naming->files.items[naming->opened];
        const struct mr_symbols_file wanted = {file->module.path, file->module.build_id,
                                               file->module.build_id_size};

        file->handle =
            mr_symbols_add(naming->symbols, file->process.pid ? &file->process : NULL, &wanted);
        mr_process_close(&file->process);
    }
}

static void pack_name(struct mr_buffer *out, const char *name)
{
    mr_buffer_append(out, name, strnlen(name, MR_ORIGIN_NAME_BYTES - 1));
    mr_buffer_append(out, "", 1);
}

static void pack_frame(struct mr_buffer *out, const struct mr_naming_file *file, uint64_t address,
                       const struct mr_symbol *symbol)
{
    char number[24];

    (void)snprintf(number, sizeof(number), "0x%" PRIx64, address);
    pack_name(out, !file ? "[generated code]" : symbol->function ? symbol->function : number);
    pack_name(out, file ? mr_text_base_name(file->module.path) : MR_COUNTS_NO_LIBRARY);
    pack_name(out, symbol->file ? symbol->file : "");
    mr_buffer_append(out, &symbol->line, sizeof(symbol->line));
}

/* Templates put std::vector's allocator into the program, but its caller is the one to blame. */
static bool is_to_blame(const struct mr_naming_file *file, const struct mr_symbol *symbol)
{
    return !(file && (file->module.flags & MR_TRACK_MODULE_SUPPORT)) &&
           !(symbol->file && strstr(symbol->file, "/include/c++/"));
}

static void keep_first_problem(struct mr_naming *naming, const struct mr_naming_file *file)
{
    const char *problem =
        naming->problem[0] ? NULL : mr_symbols_problem(naming->symbols, file->handle);

    if (problem)
        (void)snprintf(naming->problem, sizeof(naming->problem), "%.250s %s", file->module.path,
                       problem);
}

static void name_stack(struct mr_naming *naming, struct mr_naming_request *request)
{
    struct mr_buffer *out = &naming->answers;
    size_t depth = 0, blamed = SIZE_MAX;

    request->offset = out->length;
    mr_buffer_append(out, (char[HEAD_BYTES]){0}, HEAD_BYTES);
    for (size_t i = 0; i < request->depth; i++) {
        const uint32_t number = mr_track_frame_module(request->frames[i]);
        const uint64_t call = mr_track_frame_address(request->frames[i] - 1);
        const struct mr_naming_file *file = number ? &naming->files.items[number - 1] : NULL;
        struct mr_symbol found[MR_SYMBOLS_INLINED_MAX];
        size_t count = mr_symbols_resolve(naming->symbols, file ? file->handle : -1, call, found);

        for (size_t k = 0; k < count && depth < MR_ORIGIN_DEPTH_MAX; k++, depth++) {
            pack_frame(out, file, call, &found[k]);
            if (blamed == SIZE_MAX && is_to_blame(file, &found[k]))
                blamed = depth;
        }
        if (file && file->handle >= 0)
            keep_first_problem(naming, file);
    }
    if (out->failed)
        return;
    out->data[request->offset + DEPTH] = (char)depth;
    out->data[request->offset + BLAMED] = (char)(blamed == SIZE_MAX ? 0 : blamed);
    request->length = out->length - request->offset;
}

void mr_naming_run(struct mr_naming *naming)
{
    mr_buffer_clear(&naming->answers);
    if (!naming->symbols)
        naming->symbols = mr_symbols_new();
    if (!naming->symbols) {
        naming->answers.failed = true;
        return;
    }
    open_files(naming);
    MR_FOR_EACH(request, &naming->requests)
        name_stack(naming, request);
}

static const char *unpack_name(const char **next)
{
    const char *name = *next;

    *next += strlen(name) + 1;
    return name;
}

void mr_naming_unpack(const char *answer, struct mr_origin *origin,
                      struct mr_frame frames[MR_ORIGIN_DEPTH_MAX])
{
    const char *next = answer + HEAD_BYTES;

    origin->frames = frames;
    origin->depth = (unsigned char)answer[DEPTH];
    origin->blamed = (unsigned char)answer[BLAMED];
    for (size_t i = 0; i < origin->depth; i++) {
        frames[i].function = unpack_name(&next);
        frames[i].library = unpack_name(&next);
        frames[i].file = unpack_name(&next);
        memcpy(&frames[i].line, next, sizeof(frames[i].line));
        next += sizeof(frames[i].line);
        if (i == origin->blamed)
            origin->library = frames[i].library;
    }
}

void mr_naming_files_free(struct mr_naming_files *files)
{
    MR_FOR_EACH(file, files)
        mr_process_close(&file->process);
    free(files->items);
    *files = (struct mr_naming_files){0};
}

void mr_naming_free(struct mr_naming *naming)
{
    mr_naming_files_free(&naming->files);
    free(naming->requests.items);
    mr_buffer_free(&naming->answers);
    mr_symbols_freep(&naming->symbols);
    *naming = (struct mr_naming){0};
}
