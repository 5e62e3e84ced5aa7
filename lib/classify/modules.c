#include "classify/modules.h"

#include <errno.h>

#include "base/array.h"
#include "base/text.h"
#include "classify/loaded.h"

/* Addresses are the file's own. */
struct mr_module_file {
    dev_t device;
    uint64_t inode;
    bool in_use;
    int result;          /* of reading its headers */
    struct mr_span span; /* of all its segments */
    uint64_t code_shift; /* a byte of code's address, less its offset in the file */
};

static bool is_same_file(const struct mr_mapping *a, const struct mr_mapping *b)
{
    return a->inode == b->inode && a->device == b->device;
}

bool mr_module_owns(const struct mr_module *module, const struct mr_mapping *mapping)
{
    return is_same_file(module->first, mapping) && mapping->start >= module->span.start &&
           mapping->start < module->span.end;
}

/* The first page of a file holds its headers, and the loader has touched it. */
static bool read_loaded_image(const struct mr_space *space, const struct mr_view *view,
                              const struct mr_mapping *code, struct mr_elf_image *image)
{
    const struct mr_mapping *first = code;

    while (first->offset > 0 && first > space->items && is_same_file(first - 1, code))
        first--;
    return first->offset == 0 && mr_loaded_read_image(view, first->start, image) == 0;
}

static int read_headers(struct mr_module_file *file, const struct mr_space *space,
                        const struct mr_view *view, const struct mr_mapping *mapping)
{
    MR_CLEANUP(mr_closep) int fd = view->open_mapped(view->context, mapping);
    struct mr_elf_image image;

    if (fd < 0 && !read_loaded_image(space, view, mapping, &image))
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

/* NULL when memory is out. */
static const struct mr_module_file *look_up(struct mr_module_cache *cache,
                                            const struct mr_space *space,
                                            const struct mr_view *view,
                                            const struct mr_mapping *mapping)
{
    struct mr_module_file *file;

    for (size_t i = 0; i < cache->count; i++) {
        size_t at = (cache->next + i) % cache->count;

        file = &cache->items[at];
        if (file->inode == mapping->inode && file->device == mapping->device) {
            cache->next = at + 1;
            file->in_use = true;
            return file;
        }
    }

    file = MR_PUSH(cache);
    if (!file)
        return NULL;
    *file = (struct mr_module_file){.device = mapping->device, .inode = mapping->inode};
    file->result = read_headers(file, space, view, mapping);
    /* A shortage of ours says nothing about the file: try again next time. */
    file->in_use = file->result != -EMFILE && file->result != -ENFILE && file->result != -ENOMEM;
    return file;
}

/* Once a file is unmapped, its inode number may come back as another file. */
static void drop_unused(struct mr_module_cache *cache)
{
    size_t kept = 0;

    MR_FOR_EACH(file, cache) {
        if (!file->in_use)
            continue;
        file->in_use = false;
        cache->items[kept++] = *file;
    }
    cache->count = kept;
    cache->next = 0;
}

/* False if the file is not mapped as its headers ask, so that no loader put it there. */
static bool place_by_headers(struct mr_module *module, const struct mr_module_file *file,
                             const struct mr_space *space, const struct mr_mapping *code)
{
    const uint64_t bias = code->start - code->offset - file->code_shift;
    const struct mr_span span = mr_span_round_out(
        (struct mr_span){bias + file->span.start, bias + file->span.end}, space->page_size);
    const struct mr_mapping *first = mr_space_find(space, span.start);

    if (!first || !is_same_file(first, code) || first > code || span.end < code->end)
        return false;
    *module = (struct mr_module){.first = first, .span = span, .measured = true, .bias = bias};
    return true;
}

static void place_by_neighbours(struct mr_module *module, const struct mr_space *space,
                                const struct mr_mapping *code, uint64_t floor)
{
    const struct mr_mapping *first = code;
    const struct mr_mapping *last = code;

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

int mr_modules_find(struct mr_modules *modules, struct mr_module_cache *cache,
                    const struct mr_space *space, const struct mr_view *view)
{
    uint64_t floor = 0; /* the end of the last module */

    modules->count = 0;
    MR_FOR_EACH(code, space) {
        if (code->start < floor || !is_file_code(code))
            continue;

        const struct mr_module_file *file = view ? look_up(cache, space, view, code) : NULL;
        if (view && !file)
            return -ENOMEM;
        if (file && file->result == -ENOEXEC)
            continue;

        struct mr_module *module = MR_PUSH(modules);
        if (!module)
            return -ENOMEM;
        if (!file || file->result < 0 || !place_by_headers(module, file, space, code) ||
            module->span.start < floor)
            place_by_neighbours(module, space, code, floor);
        module->name = mr_text_base_name(module->first->name);
        floor = module->span.end;
    }
    drop_unused(cache);
    return 0;
}
