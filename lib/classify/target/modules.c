/* Finds the executables and shared objects that the target has loaded, and their symbols. */
#include "base/text.h"
#include "classify/target/read.h"
#include "track/unwind/dynamic.h"

#define PROGRAM_HEADERS_MAX 64

/* What the program headers of one file say. Addresses are the file's own. */
struct mr_module_file {
    dev_t device;
    uint64_t inode;
    bool in_use;
    int result;          /* of reading the headers */
    struct mr_span span; /* of all its segments */
    uint64_t code_shift; /* the address of a byte of code, less its offset in the file */
};

static bool read_target(const struct mr_target_access *target, uint64_t address, void *bytes,
                        size_t length)
{
    return target->read(target->context, address, bytes, length) >= 0;
}

int mr_loaded_read_image(const struct mr_target_access *target, uint64_t address,
                         struct mr_elf_image *image)
{
    Elf64_Phdr headers[PROGRAM_HEADERS_MAX];
    Elf64_Ehdr file;

    *image = (struct mr_elf_image){.is_64_bit = true};
    if (!read_target(target, address, &file, sizeof(file)))
        return -ENODATA;
    if (memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_ident[EI_CLASS] != ELFCLASS64 ||
        file.e_phentsize != sizeof(*headers) || file.e_phnum > PROGRAM_HEADERS_MAX)
        return -ENOEXEC;
    if (!read_target(target, address + file.e_phoff, headers, file.e_phnum * sizeof(*headers)))
        return -ENODATA;
    for (size_t i = 0; i < file.e_phnum; i++) {
        int result = mr_elf_add_header(image, &headers[i]);

        if (result < 0)
            return result;
    }
    return image->count > 0 ? 0 : -ENOEXEC;
}

static bool read_resident(void *target, uint64_t address, void *bytes, size_t length)
{
    return read_target(target, address, bytes, length);
}

int mr_loaded_find_symbols(const struct mr_target_access *target, const struct mr_module *module,
                           struct mr_elf_symbol *symbols, size_t count)
{
    const struct mr_memory memory = {read_resident, (void *)target};
    struct mr_dynamic dynamic;
    struct mr_elf_image image;
    int found = 0;
    int result = mr_loaded_read_image(target, module->first->start, &image);

    if (result < 0)
        return result;
    if (!image.dynamic || !mr_dynamic_open(&dynamic, &memory, module->bias + image.dynamic,
                                           module->span.start, module->bias))
        return -ENODATA;
    for (size_t i = 0; i < count; i++) {
        symbols[i].address = mr_dynamic_find(&dynamic, symbols[i].name, &symbols[i].size);
        found += symbols[i].address != 0;
    }
    return found;
}

static bool is_same_file(const struct mr_mapping *a, const struct mr_mapping *b)
{
    return a->inode == b->inode && a->device == b->device;
}

bool mr_module_owns(const struct mr_module *module, const struct mr_mapping *mapping)
{
    return is_same_file(module->first, mapping) && mapping->start >= module->span.start &&
           mapping->start < module->span.end;
}

/* The first page of a file holds its headers, and the loader has made it resident. */
static bool read_image_from_memory(const struct mr_classify_ctx *ctx, const struct mr_mapping *code,
                                   struct mr_elf_image *image)
{
    const struct mr_mapping *first = code;

    while (first->offset > 0 && first > ctx->space->items && is_same_file(first - 1, code))
        first--;
    return first->offset == 0 && mr_loaded_read_image(ctx->target, first->start, image) == 0;
}

static int read_headers(const struct mr_classify_ctx *ctx, const struct mr_mapping *code,
                        struct mr_module_file *file)
{
    MR_CLEANUP(mr_closep) int fd = ctx->target->open_mapped(ctx->target->context, code);
    struct mr_elf_image image;

    if (fd < 0 && !read_image_from_memory(ctx, code, &image))
        return fd;
    int result = fd < 0 ? 0 : mr_elf_read_image(fd, &image);
    if (result < 0)
        return result;

    file->span.start = image.segments[0].address;
    for (size_t i = image.count; i-- > 0;) {
        const struct mr_elf_segment *segment = &image.segments[i];

        file->span.end = MR_MAX(file->span.end, segment->address + segment->memory_size);
        if (segment->executable)
            file->code_shift = segment->address - segment->offset;
    }
    return 0;
}

/* Returns NULL without memory. The search starts at `*next`, as files keep their order. */
static const struct mr_module_file *find_file(struct mr_classify_ctx *ctx,
                                              const struct mr_mapping *code, size_t *next)
{
    struct mr_module_file *file;

    for (size_t i = 0; i < ctx->module_files.count; i++) {
        const size_t at = (*next + i) % ctx->module_files.count;

        file = &ctx->module_files.items[at];
        if (file->inode == code->inode && file->device == code->device) {
            *next = at + 1;
            file->in_use = true;
            return file;
        }
    }

    file = MR_PUSH(&ctx->module_files);
    if (!file)
        return NULL;
    *file = (struct mr_module_file){.device = code->device, .inode = code->inode};
    file->result = read_headers(ctx, code, file);
    /* If we ran out of descriptors or memory, the next sample tries the file again. */
    file->in_use = file->result != -EMFILE && file->result != -ENFILE && file->result != -ENOMEM;
    return file;
}

/* Once a file is unmapped, its inode number may come back as another file. */
static void forget_unused_files(struct mr_classify_ctx *ctx)
{
    size_t kept = 0;

    MR_FOR_EACH(file, &ctx->module_files) {
        if (!file->in_use)
            continue;
        file->in_use = false;
        ctx->module_files.items[kept++] = *file;
    }
    ctx->module_files.count = kept;
}

/* Returns false if the file is not mapped as its headers ask, so that no loader put it there. */
static bool place_by_headers(struct mr_module *module, const struct mr_module_file *file,
                             const struct mr_space *space, const struct mr_mapping *code)
{
    const uint64_t bias = code->start - code->offset - file->code_shift;
    const struct mr_span span = mr_span_round_out(
        (struct mr_span){bias + file->span.start, bias + file->span.end}, space->page_size);
    const struct mr_mapping *first = mr_space_find(space, span.start);

    if (!first || !is_same_file(first, code) || first > code || span.end < code->end)
        return false;
    *module = (struct mr_module){.first = first, .span = span, .has_headers = true, .bias = bias};
    return true;
}

static void place_by_neighbours(struct mr_module *module, const struct mr_space *space,
                                const struct mr_mapping *code, uint64_t floor)
{
    const struct mr_mapping *first = code, *last = code;

    while (first > space->items && first[-1].start >= floor && is_same_file(first - 1, code))
        first--;
    while (last + 1 < space->items + space->count && is_same_file(last + 1, code))
        last++;
    *module = (struct mr_module){.first = first, .span = {first->start, last->end}};
}

static bool is_file_code(const struct mr_mapping *mapping)
{
    return (mapping->flags & (MR_MAP_EXEC | MR_MAP_SHARED | MR_MAP_DEVICE)) == MR_MAP_EXEC &&
           mr_mapping_is_file(mapping);
}

int mr_find_modules(struct mr_classify_ctx *ctx)
{
    uint64_t floor = 0; /* the end of the last module */
    size_t next_file = 0;

    ctx->modules.count = 0;
    MR_FOR_EACH(code, ctx->space) {
        if (code->start < floor || !is_file_code(code))
            continue;

        const struct mr_module_file *file = ctx->target ? find_file(ctx, code, &next_file) : NULL;
        if (ctx->target && !file)
            return -ENOMEM;
        if (file && file->result == -ENOEXEC)
            continue;

        struct mr_module *module = MR_PUSH(&ctx->modules);
        if (!module)
            return -ENOMEM;
        if (!file || file->result < 0 || !place_by_headers(module, file, ctx->space, code) ||
            module->span.start < floor)
            place_by_neighbours(module, ctx->space, code, floor);
        module->name = mr_text_base_name(module->first->name);
        floor = module->span.end;
    }
    forget_unused_files(ctx);
    return 0;
}

const struct mr_module *mr_find_module(const struct mr_classify_ctx *ctx, const char *prefix)
{
    MR_FOR_EACH(module, &ctx->modules) {
        if (mr_text_starts_with(module->name, prefix))
            return module;
    }
    return NULL;
}

void mr_close_module(struct mr_classify_ctx *ctx)
{
    if (ctx->open_module)
        mr_closep(&ctx->open_fd);
    ctx->open_module = NULL;
}

int mr_module_fd(struct mr_classify_ctx *ctx, const struct mr_module *module)
{
    if (ctx->open_module != module) {
        mr_close_module(ctx);
        ctx->open_module = module;
        ctx->open_fd = ctx->target->open_mapped(ctx->target->context, module->first);
    }
    return ctx->open_fd;
}

void mr_find_symbols(struct mr_classify_ctx *ctx, const struct mr_module *module,
                     struct mr_elf_symbol *symbols, size_t count)
{
    const int fd = ctx->target ? mr_module_fd(ctx, module) : -ENOENT;
    const bool is_deleted = module->first->flags & MR_MAP_DELETED;
    const bool in_file =
        fd >= 0 && module->has_headers && mr_elf_find_symbols(fd, symbols, count) > 0;

    for (size_t i = 0; i < count; i++) {
        if (in_file && symbols[i].address != 0)
            symbols[i].address += module->bias;
        else
            symbols[i].address = symbols[i].size = 0;
    }
    if (fd >= 0 || !ctx->readable)
        return;
    mr_classify_warn(ctx, "file_unreachable",
                     "%.200s %s, so only what is resident of it was read, and some memory may be "
                     "unknown or guessed from its shape. Run as root or with "
                     "CAP_CHECKPOINT_RESTORE%s",
                     module->first->name,
                     is_deleted ? "was replaced or deleted after it was loaded"
                                : "cannot be opened",
                     is_deleted ? ", or restart the program" : "");
    if (module->has_headers)
        mr_loaded_find_symbols(ctx->target, module, symbols, count);
}
