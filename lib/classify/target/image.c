#include "classify/target/image.h"

#include <errno.h>
#include <fcntl.h>

#include "classify/target/read.h"
#include "proc/files.h"

static bool is_image(const struct mr_mapping *mapping)
{
    return mapping->flags & MR_MAP_IMAGE;
}

/* criu leaves a writable piece executable too, so that permission says nothing. */
static bool may_be_one(const struct mr_mapping *low, const struct mr_mapping *high)
{
    return low->end == high->start &&
           !((low->flags ^ high->flags) & (MR_MAP_READ | MR_MAP_WRITE | MR_MAP_SHARED));
}

/* Arenas and heaps start at such addresses, and often right after other memory. */
static bool is_likely_start(uint64_t address)
{
    return address % (16 * MR_MIB) == 0;
}

static bool holds(const struct mr_mapping *mapping, uint64_t address)
{
    return address >= mapping->start && address < mapping->end;
}

/* Makes `mapping` a part of the same kind of memory as `kind`. */
static void take_kind(struct mr_mapping *mapping, const struct mr_mapping *kind)
{
    const unsigned own = mapping->flags & MR_MAP_ACCESS;

    mapping->name = kind->name;
    mapping->device = kind->device;
    mapping->inode = kind->inode;
    mapping->offset = kind->inode ? kind->offset + mapping->start - kind->start : 0;
    mapping->flags = kind->flags | MR_MAP_FROM_IMAGE;
    if (!(own & MR_MAP_WRITE))
        mapping->flags = (mapping->flags & ~MR_MAP_ACCESS) | own;
}

static void extend(struct mr_mapping *mapping, const struct mr_mapping *next)
{
    mapping->end = next->end;
    mapping->flags |= MR_MAP_FROM_IMAGE;
    mapping->rss = mr_bytes_add(mapping->rss, next->rss);
    mapping->pss = mr_bytes_add(mapping->pss, next->pss);
    mapping->uss = mr_bytes_add(mapping->uss, next->uss);
    mapping->swap = mr_bytes_add(mapping->swap, next->swap);
    mapping->anonymous = mr_bytes_add(mapping->anonymous, next->anonymous);
}

/* Returns true if `high` maps the rest of the file that `low` maps, at the right distance. */
static bool continues_file(const struct mr_mapping *low, const struct mr_mapping *high)
{
    return mr_mapping_is_file(low) && low->inode == high->inode && low->device == high->device &&
           high->offset - low->offset == high->start - low->start;
}

/* A file's first pages are in the image if its lowest mapping starts that far into it. */
static bool begins_file(const struct mr_mapping *piece, const struct mr_mapping *high)
{
    return mr_mapping_is_file(high) && high->offset == mr_mapping_bytes(piece);
}

/* Returns the neighbour that the piece was a part of, or NULL. Either may be NULL. */
static const struct mr_mapping *find_whole(const struct mr_mapping *below,
                                           const struct mr_mapping *piece,
                                           const struct mr_mapping *above)
{
    const bool fits_below = below && may_be_one(below, piece);
    const bool fits_above = above && may_be_one(piece, above);

    if (fits_above && ((fits_below && continues_file(below, above)) || begins_file(piece, above)))
        return above;
    if (fits_below && mr_mapping_is_anonymous(below) && !is_likely_start(piece->start))
        return below;
    return fits_above && mr_mapping_is_anonymous(above) ? above : NULL;
}

/* Gives a piece the kind of the mapping that it was cut from. */
static void identify(struct mr_mapping *piece, const struct mr_mapping *whole)
{
    struct mr_mapping anonymous = {.name = "", .flags = piece->flags};

    anonymous.flags &= ~(unsigned)(MR_MAP_IMAGE | MR_MAP_DELETED);
    if (piece->flags & MR_MAP_WRITE)
        anonymous.flags &= ~(unsigned)MR_MAP_EXEC;
    take_kind(piece, whole ?: &anonymous);
    piece->rss = piece->anonymous =
        mr_mapping_bytes(piece) - MR_MIN(mr_bytes_or_zero(piece->swap), mr_mapping_bytes(piece));
}

/* The kernel would have merged these two, had no piece of an image come between them. */
static bool are_alike(const struct mr_mapping *low, const struct mr_mapping *high)
{
    const unsigned kind = MR_MAP_ACCESS | MR_MAP_SHARED | MR_MAP_NORESERVE | MR_MAP_ACCOUNTED |
                          MR_MAP_HUGEPAGE | MR_MAP_NOHUGEPAGE | MR_MAP_LOCKED;

    if (low->end != high->start || ((low->flags ^ high->flags) & kind))
        return false;
    return continues_file(low, high) ||
           (mr_mapping_is_anonymous(low) && mr_mapping_is_anonymous(high) &&
            strcmp(low->name, high->name) == 0);
}

/* The kernel gives these names only to anonymous memory. */
static void name_heap_and_stack(struct mr_space *view, const struct mr_space *space)
{
    MR_FOR_EACH(mapping, view) {
        if (!(mapping->flags & MR_MAP_FROM_IMAGE) || !mr_mapping_is_unnamed(mapping))
            continue;
        if (holds(mapping, space->break_start))
            mapping->name = "[heap]";
        else if (holds(mapping, space->arguments_start))
            mapping->name = "[stack]";
    }
}

int mr_image_make_view(struct mr_space *view, const struct mr_space *space)
{
    const struct mr_mapping *const end = space->items + space->count;
    bool follows_piece = false, has_image = false;

    MR_FOR_EACH(mapping, space)
        has_image |= is_image(mapping);
    if (!has_image)
        return 0;
    if (!MR_RESERVE(view, space->count))
        return -ENOMEM;
    view->count = 0;
    view->page_size = space->page_size;
    for (const struct mr_mapping *at = space->items; at < end;) {
        struct mr_mapping *last = view->count > 0 ? &view->items[view->count - 1] : NULL;
        struct mr_mapping next = *at++;
        const bool is_piece = is_image(&next);

        if (is_piece) {
            while (at < end && is_image(at) && may_be_one(&next, at) && !is_likely_start(at->start))
                extend(&next, at++);
            identify(&next, find_whole(last, &next, at < end ? at : NULL));
        }
        if ((is_piece || follows_piece) && last && are_alike(last, &next))
            extend(last, &next);
        else
            view->items[view->count++] = next;
        follows_piece = is_piece;
    }
    name_heap_and_stack(view, space);
    return 1;
}

bool mr_image_find_data(struct mr_classify_ctx *ctx, const struct mr_module *module,
                        struct mr_mapping *data)
{
    struct mr_elf_image file;
    bool has_piece = false;

    for (size_t i = mr_space_seek(ctx->space, module->span.start);
         i < ctx->space->count && ctx->space->items[i].start < module->span.end; i++)
        has_piece |= (ctx->space->items[i].flags & MR_MAP_FROM_IMAGE) != 0;
    if (!has_piece || !module->has_headers ||
        mr_elf_read_image(mr_module_fd(ctx, module), &file) < 0)
        return false;

    const struct mr_elf_segment *last = &file.segments[file.count - 1];
    const uint64_t into_page = last->address % ctx->space->page_size;

    *data = (struct mr_mapping){.start = module->bias + last->address - into_page,
                                .end = module->span.end,
                                .offset = last->offset - into_page};
    return last->writable;
}

/* `length` stays within one page. A page in swap is the process's own copy, and not the image's. */
static int read_from_file(struct mr_image_reader *reader, const struct mr_process *process,
                          const struct mr_remote *remote, uint64_t address, void *bytes,
                          size_t length)
{
    const struct mr_mapping *mapping = mr_space_find(remote->space, address);
    uint64_t entry;

    if (!mapping || !is_image(mapping) ||
        mr_pagemap_read(remote->pagemap, address & -remote->pagemap->page_size, &entry, 1) < 0 ||
        (entry & MR_PAGE_SWAPPED))
        return -ENODATA;
    if (reader->inode != mapping->inode) {
        mr_closep(&reader->fd);
        *reader = (struct mr_image_reader){mapping->inode, mr_files_open_mapped(process, mapping)};
        /* Readahead would fill the page cache, which we measure. */
        (void)posix_fadvise(reader->fd, 0, 0, POSIX_FADV_RANDOM);
    }

    const off_t offset = (off_t)(mapping->offset + address - mapping->start);

    return pread(reader->fd, bytes, length, offset) == (ssize_t)length ? 0 : -ENODATA;
}

int mr_image_read(struct mr_image_reader *reader, const struct mr_process *process,
                  struct mr_remote *remote, uint64_t address, void *bytes, size_t length)
{
    const uint64_t page_size = remote->pagemap->page_size;
    int result = mr_remote_read(remote, address, bytes, length);

    if (result != -ENODATA)
        return result;
    for (char *to = bytes; length > 0;) {
        const size_t size = (size_t)MR_MIN(page_size - address % page_size, length);

        result = mr_remote_read(remote, address, to, size);
        if (result == -ENODATA)
            result = read_from_file(reader, process, remote, address, to, size);
        if (result < 0)
            return result;
        to += size;
        address += size;
        length -= size;
    }
    return 0;
}

void mr_image_reader_close(struct mr_image_reader *reader)
{
    mr_closep(&reader->fd);
    *reader = MR_IMAGE_READER_NONE;
}
