#include "leaks/code.h"

#include <stdio.h>

#include "base/text.h"

#define PROGRAM_HEADERS_MAX 64
#define NOTE_BYTES_MAX 1024
#define TABLE_BYTES_MAX (256 * MR_MIB) /* of all modules that are loaded */
#define FILES_MAX 4096
#define NAMES_MAX 65536
#define PCREL_SDATA4 0x1b /* how every linker writes the address of .eh_frame in its index */

void mr_code_free(struct mr_code *code)
{
    MR_FOR_EACH(module, &code->modules)
        free(module->tables);
    free(code->modules.items);
    mr_index_free(&code->names);
    mr_naming_free(&code->naming);
}

struct mr_code_module *mr_code_find(const struct mr_code *code, uint64_t address)
{
    const size_t at = MR_SEEK(module, &code->modules, module->span.end > address);

    return at < code->modules.count && code->modules.items[at].span.start <= address
               ? &code->modules.items[at]
               : NULL;
}

static void read_build_id(struct mr_classify_ctx *ctx, struct mr_code_module *module,
                          const Elf64_Phdr *header)
{
    struct mr_track_module *described = &module->described;
    uint8_t notes[NOTE_BYTES_MAX];
    const size_t length = (size_t)MR_MIN(header->p_filesz, sizeof(notes));
    const uint8_t *id = NULL;
    const size_t size = mr_read_bytes(ctx, module->bias + header->p_vaddr, notes, length)
                            ? mr_notes_find_build_id(notes, length, header->p_align, &id)
                            : 0;

    if (size > 0) {
        described->build_id_size = (uint32_t)MR_MIN(size, sizeof(described->build_id));
        memcpy(described->build_id, id, described->build_id_size);
    }
}

static void read_program_headers(struct mr_classify_ctx *ctx, struct mr_code_module *module)
{
    Elf64_Phdr headers[PROGRAM_HEADERS_MAX];
    Elf64_Ehdr file;

    if (!mr_read_bytes(ctx, module->span.start, &file, sizeof(file)) ||
        file.e_phnum > PROGRAM_HEADERS_MAX ||
        !mr_read_bytes(ctx, module->span.start + file.e_phoff, headers,
                       file.e_phnum * sizeof(*headers)))
        return;
    for (const Elf64_Phdr *header = headers; header < headers + file.e_phnum; header++) {
        if (header->p_type == PT_NOTE)
            read_build_id(ctx, module, header);
        else if (header->p_type == PT_DYNAMIC)
            module->dynamic_section = module->bias + header->p_vaddr;
        else if (header->p_type == PT_GNU_EH_FRAME)
            module->frames_index = module->bias + header->p_vaddr;
    }
    for (const Elf64_Phdr *header = headers; header < headers + file.e_phnum; header++) {
        const uint64_t start = module->bias + header->p_vaddr;

        if (header->p_type == PT_LOAD && module->frames_index - start < header->p_filesz)
            module->frames_segment = (struct mr_span){start, start + header->p_filesz};
    }
}

static bool open_symbols(struct mr_dynamic *dynamic, const struct mr_memory *memory,
                         const struct mr_code_module *module)
{
    return module->dynamic_section != 0 && mr_dynamic_open(dynamic, memory, module->dynamic_section,
                                                           module->span.start, module->bias);
}

static void describe_module(struct mr_code *code, const struct mr_module *found,
                            struct mr_code_module *module)
{
    const struct mr_memory memory = mr_memory_of(code->ctx);
    struct mr_dynamic dynamic;

    *module = (struct mr_code_module){
        .span = found->span,
        .bias = found->bias,
        .inode = found->first->inode,
        .described = {.start = found->span.start,
                      .flags = mr_is_support_library(found->name) ? MR_TRACK_MODULE_SUPPORT : 0},
    };
    (void)snprintf(module->described.path, sizeof(module->described.path), "%s",
                   strlen(found->first->name) < sizeof(module->described.path) ? found->first->name
                                                                               : found->name);
    read_program_headers(code->ctx, module);
    if (open_symbols(&dynamic, &memory, module))
        mr_runtimes_add_module(&code->runtimes, &dynamic,
                               (struct mr_code_range){module->span.start, module->span.end});
}

static void add_to_filter(struct mr_code *code, struct mr_span span)
{
    const uint64_t first = span.start >> 20, bits = 64 * MR_COUNT_OF(code->megabytes);

    for (uint64_t bit = first; bit <= span.end >> 20 && bit - first < bits; bit++)
        code->megabytes[bit % bits / 64] |= UINT64_C(1) << bit % 64;
}

int mr_code_update(struct mr_code *code, struct mr_classify_ctx *ctx)
{
    struct mr_code_module *modules = calloc(ctx->modules.count + 1, sizeof(*modules));
    size_t count = 0;

    if (!modules)
        return -ENOMEM;
    code->ctx = ctx;
    code->has_looked_for_perf_map = false;
    MR_FOR_EACH(found, &ctx->modules) {
        struct mr_code_module *known = mr_code_find(code, found->span.start);

        if (!found->has_headers)
            continue;
        if (known && known->bias == found->bias && known->inode == found->first->inode) {
            modules[count] = *known;
            known->tables = NULL;
        } else {
            describe_module(code, found, &modules[count]);
            add_to_filter(code, found->span);
        }
        modules[count++].is_deleted = found->first->flags & MR_MAP_DELETED;
    }
    MR_FOR_EACH(module, &code->modules) {
        code->table_bytes -= module->tables ? mr_span_bytes(module->tables_span) : 0;
        free(module->tables);
    }
    free(code->modules.items);
    code->modules.items = modules;
    code->modules.count = code->modules.capacity = count;
    return 0;
}

/* The tables run from their index or from .eh_frame, whichever is first, to their segment's end. */
static void copy_tables(struct mr_code *code, struct mr_code_module *module)
{
    const uint64_t page_size = code->ctx->space->page_size;
    struct {
        uint8_t version, start_encoding, other_encodings[2];
        int32_t start;
    } index;

    module->has_tried_tables = true;
    if (module->frames_segment.end == 0 ||
        !mr_read_bytes(code->ctx, module->frames_index, &index, sizeof(index)))
        return;

    const uint64_t frames = module->frames_index + sizeof(int32_t) + (uint64_t)index.start;
    struct mr_span span = module->frames_segment;

    if (index.start_encoding == PCREL_SDATA4)
        span.start = MR_MAX(span.start, MR_MIN(frames, module->frames_index));
    if (mr_span_bytes(span) > mr_span_bytes(module->span) ||
        mr_span_bytes(span) > TABLE_BYTES_MAX - code->table_bytes)
        return;
    module->tables = calloc(1, mr_span_bytes(span));
    if (!module->tables)
        return;
    module->tables_span = span;
    code->table_bytes += mr_span_bytes(span);

    /* Of a file that cannot be opened, the resident pages may still be enough. */
    for (uint64_t at = span.start, end; at < span.end; at = end) {
        end = MR_MIN(mr_round_up(at + 1, page_size), span.end);
        (void)mr_read_bytes(code->ctx, at, (char *)module->tables + (at - span.start), end - at);
    }
}

struct mr_cfi_rule mr_code_find_rule(struct mr_code *code, uint64_t address)
{
    struct mr_code_module *module = mr_code_find(code, address);

    if (module && !module->has_tried_tables)
        copy_tables(code, module);
    if (!module || !module->tables)
        return (struct mr_cfi_rule){0};

    const uintptr_t start = (uintptr_t)module->tables, shift = start - module->tables_span.start;
    const struct mr_cfi_tables tables = {start, start + mr_span_bytes(module->tables_span),
                                         module->frames_index + shift};

    return mr_cfi_find(&tables, address + shift);
}

/* Returns the file's number, or 0 if there is no room. */
static uint32_t add_file(struct mr_code *code, const struct mr_track_module *described)
{
    struct mr_naming_files *files = &code->naming.files;
    struct mr_naming_file *file = files->count < FILES_MAX ? MR_PUSH(files) : NULL;

    if (!file)
        return 0;
    *file = (struct mr_naming_file){.module = *described};
    if (mr_process_copy(&file->process, code->process) < 0)
        file->process = MR_PROCESS_NONE;
    return (uint32_t)files->count;
}

static bool find_export(struct mr_code *code, uint64_t address, char *name, size_t size)
{
    const struct mr_code_module *module = mr_code_find(code, address);
    const struct mr_memory memory = mr_memory_of(code->ctx);
    struct mr_dynamic dynamic;

    return module && open_symbols(&dynamic, &memory, module) &&
           mr_dynamic_function_at(&dynamic, address, name, size);
}

uint64_t mr_code_add_name(struct mr_code *code, const struct mr_track_name *name)
{
    const int number = mr_index_add(&code->names, name, sizeof(*name), NAMES_MAX);

    return number < 0 ? 0 : mr_track_frame(MR_TRACK_NAMED, (uint64_t)number);
}

/* The name without a function marks the frame as done, and the later one takes its place. */
static void name_deleted_frame(struct mr_code *code, uint64_t frame, uint64_t return_address)
{
    struct mr_track_name name = {.native_frame = frame};
    const size_t known = code->names.count;

    mr_code_add_name(code, &name);
    if (code->names.count > known &&
        find_export(code, return_address - 1, name.function, sizeof(name.function)))
        mr_code_add_name(code, &name);
}

uint64_t mr_code_frame(struct mr_code *code, uint64_t return_address)
{
    struct mr_code_module *module = mr_code_find(code, return_address - 1);

    if (module && module->file == 0)
        module->file = add_file(code, &module->described);
    if (!module || module->file == 0)
        return 0;

    const uint64_t frame = mr_track_frame(module->file, return_address - module->bias);

    if (module->is_deleted)
        name_deleted_frame(code, frame, return_address);
    return frame;
}

uint32_t mr_code_find_perf_map(struct mr_code *code)
{
    struct mr_track_module described = {.flags = MR_TRACK_MODULE_PERF_MAP};
    struct mr_status status;

    if (code->perf_map != 0 || code->has_looked_for_perf_map ||
        mr_status_read(code->process, &status) < 0)
        return code->perf_map;
    code->has_looked_for_perf_map = true;
    (void)snprintf(described.path, sizeof(described.path), "/tmp/perf-%d.map",
                   (int)(status.inner_pid ?: status.tgid));

    MR_CLEANUP(mr_perf_map_freep)
    struct mr_perf_map *map = mr_perf_map_open(code->process, described.path);

    code->perf_map = map ? add_file(code, &described) : 0;
    return code->perf_map;
}

int mr_code_run_naming(struct mr_code *code)
{
    if (!mr_naming_copy_names(&code->naming, &code->names))
        return -ENOMEM;
    mr_naming_run(&code->naming);
    return code->naming.answers.failed ? -ENOMEM : 0;
}
