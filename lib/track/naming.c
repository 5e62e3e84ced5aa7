/*
 * An answer is packed into bytes, so that it can be the key under which stacks with equal names are
 * merged. It has the depth and the blamed frame, and then each frame's three strings and its line.
 */
#include "track/naming.h"

#include <inttypes.h>
#include <limits.h>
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

static const char *const language_libraries[MR_LANGUAGE_COUNT] = {
    [MR_LANGUAGE_NATIVE] = MR_COUNTS_NO_LIBRARY,
    [MR_LANGUAGE_JAVA] = MR_JAVA_LIBRARY,
    [MR_LANGUAGE_PYTHON] = MR_PYTHON_LIBRARY,
};

static const struct mr_frame generated_code = {"[generated code]", MR_COUNTS_NO_LIBRARY, "", 0};

/* One frame of a stack stands for several if calls were inlined. */
struct named_frames {
    struct mr_frame items[MR_SYMBOLS_INLINED_MAX];
    size_t count;
    bool is_support;
    char text[MR_PERF_MAP_NAME_BYTES];
};

bool mr_naming_copy_names(struct mr_naming *naming, const struct mr_index *names)
{
    while (naming->names.count < names->count) {
        const size_t number = naming->names.count;

        if (!MR_RESERVE(&naming->names, number + 1))
            return false;

        struct mr_track_name *name = &naming->names.items[number];

        memcpy(name, names->items[number].bytes, sizeof(*name));
        const int key = mr_index_add(&naming->native_frames, &name->native_frame,
                                     sizeof(name->native_frame), INT_MAX);

        if (key < 0 || !MR_EXTEND(&naming->native_names, naming->native_frames.count))
            return false;
        naming->native_names.items[key] = naming->names.count++;
    }
    return true;
}

static void open_files(struct mr_naming *naming)
{
    for (; naming->opened < naming->files.count; naming->opened++) {
        struct mr_naming_file *file = &naming->files.items[naming->opened];
        const struct mr_process *process = file->process.pid ? &file->process : NULL;
        const struct mr_symbols_file wanted = {file->module.path, file->module.build_id,
                                               file->module.build_id_size, file->module.start};

        if (file->module.flags & MR_TRACK_MODULE_PERF_MAP)
            file->perf_map = mr_perf_map_open(process, file->module.path);
        else
            file->handle = mr_symbols_add(naming->symbols, process, &wanted);
        mr_process_close(&file->process);
    }
    MR_FOR_EACH(file, &naming->files)
        if (file->perf_map)
            mr_perf_map_update(file->perf_map);
}

static void pack_name(struct mr_buffer *out, const char *name)
{
    mr_buffer_append(out, name, strnlen(name, MR_ORIGIN_NAME_BYTES - 1));
    mr_buffer_append(out, "", 1);
}

static void pack_frame(struct mr_buffer *out, const struct mr_frame *frame)
{
    pack_name(out, frame->function);
    pack_name(out, frame->library);
    pack_name(out, frame->file);
    mr_buffer_append(out, &frame->line, sizeof(frame->line));
}

static void keep_first_problem(struct mr_naming *naming, const struct mr_naming_file *file)
{
    const char *problem =
        naming->problem[0] ? NULL : mr_symbols_problem(naming->symbols, file->handle);

    if (problem)
        (void)snprintf(naming->problem, sizeof(naming->problem), "%.250s %s", file->module.path,
                       problem);
}

const char *mr_naming_demangle(struct mr_naming *naming, const char *symbol)
{
    return naming->symbols ? mr_symbols_demangle(naming->symbols, symbol) : NULL;
}

/* Returns the name that a deleted library exports for the frame, or NULL. */
static const char *find_exported_name(struct mr_naming *naming, uint64_t frame)
{
    const int key = mr_index_add(&naming->native_frames, &frame, sizeof(frame), 0);

    if (key < 0)
        return NULL;

    const char *symbol = naming->names.items[naming->native_names.items[key]].function;

    return symbol[0] ? mr_naming_demangle(naming, symbol) ?: symbol : NULL;
}

static void name_by_symbols(struct mr_naming *naming, const struct mr_naming_file *file,
                            uint64_t frame, struct named_frames *named)
{
    const uint64_t call = mr_track_frame_address(frame - 1);
    struct mr_symbol found[MR_SYMBOLS_INLINED_MAX];

    named->count = mr_symbols_resolve(naming->symbols, file->handle, call, found);
    named->is_support = file->module.flags & MR_TRACK_MODULE_SUPPORT;

    const char *exported = found[0].function ? NULL : find_exported_name(naming, frame);

    if (!exported && file->handle >= 0)
        keep_first_problem(naming, file);
    (void)snprintf(named->text, sizeof(named->text), "0x%" PRIx64, call);
    for (size_t i = 0; i < named->count; i++)
        named->items[i] = (struct mr_frame){found[i].function ?: exported ?: named->text,
                                            mr_text_base_name(file->module.path),
                                            found[i].file ?: "", found[i].line};
}

static void name_frame(struct mr_naming *naming, uint64_t frame, struct named_frames *named)
{
    const uint32_t number = mr_track_frame_module(frame);
    const uint64_t address = mr_track_frame_address(frame);

    named->items[0] = generated_code;
    named->count = 1;
    named->is_support = false;
    if (number == MR_TRACK_NAMED) {
        const struct mr_track_name *name = &naming->names.items[address];

        named->items[0] = (struct mr_frame){name->function, language_libraries[name->language],
                                            name->file, name->line};
    } else if (number != MR_TRACK_NO_MODULE) {
        const struct mr_naming_file *file = &naming->files.items[number - 1];

        if (!(file->module.flags & MR_TRACK_MODULE_PERF_MAP))
            name_by_symbols(naming, file, frame, named);
        else if (file->perf_map)
            mr_perf_map_find(file->perf_map, address - 1, named->text, named->items);
    }
}

static void name_stack(struct mr_naming *naming, struct mr_naming_request *request)
{
    struct mr_buffer *out = &naming->answers;
    size_t depth = 0, blamed = SIZE_MAX;
    struct named_frames named;

    request->offset = out->length;
    mr_buffer_append(out, (char[HEAD_BYTES]){0}, HEAD_BYTES);
    for (size_t i = 0; i < request->depth; i++) {
        name_frame(naming, request->frames[i], &named);
        for (size_t k = 0; k < named.count && depth < MR_ORIGIN_DEPTH_MAX; k++, depth++) {
            pack_frame(out, &named.items[k]);
            /*
             * Templates put std::vector's allocator into the program, but its caller is to blame.
             */
            if (blamed == SIZE_MAX && !named.is_support &&
                !strstr(named.items[k].file, "/include/c++/"))
                blamed = depth;
        }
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
    MR_FOR_EACH(file, files) {
        mr_process_close(&file->process);
        mr_perf_map_freep(&file->perf_map);
    }
    free(files->items);
    *files = (struct mr_naming_files){0};
}

void mr_naming_free(struct mr_naming *naming)
{
    mr_naming_files_free(&naming->files);
    free(naming->requests.items);
    free(naming->names.items);
    mr_index_free(&naming->native_frames);
    free(naming->native_names.items);
    mr_buffer_free(&naming->answers);
    mr_symbols_freep(&naming->symbols);
    *naming = (struct mr_naming){0};
}
