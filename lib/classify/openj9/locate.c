/*
 * The VM keeps a record for those who read its core dumps, J9RAS, low in memory or else in its
 * library's data. The record points at the VM and at the blob, and the VM points back.
 */
#include "classify/openj9/locate.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/units.h"

/* This much of the record must be the same in every version, as the blob is found through it. */
struct ras {
    char eyecatcher[8];
    uint32_t patterns[2];
    uint32_t version, length;
    uint64_t blob;
    uint64_t unused[7];
    uint64_t vm;
};

static const struct ras signature = {"J9VMRAS", {0xaa55aa55, 0xaa55aa55}, 0, 0, 0, {0}, 0};

enum {
    SIGNATURE_BYTES = offsetof(struct ras, version),
    BLOCK_BYTES = 4096,
    /* The record is the first thing allocated in its mapping, or lies in a library's small data. */
    SEARCHED_BYTES = 1 << 20,
};

struct search {
    struct mr_j9_vm *vm;
    struct mr_scene *scene;
    const struct mr_module *library;
    struct mr_spans runs;
    size_t reads;
    int result;
};

/* From a file, or with `fd` negative from the target's memory. */
static bool read_blob(const struct search *search, int fd, uint64_t address, void *bytes,
                      size_t size)
{
    return fd >= 0 ? pread(fd, bytes, size, 0) == (ssize_t)size
                   : mr_scene_read(search->scene, address, bytes, size);
}

static bool load_blob(struct search *search, int fd, uint64_t address)
{
    unsigned char header[MR_DDR_HEADER_BYTES];
    size_t size = read_blob(search, fd, address, header, sizeof(header)) ? mr_ddr_size(header) : 0;
    MR_CLEANUP(mr_freep) unsigned char *blob = size > 0 ? malloc(size) : NULL;

    search->reads += size / BLOCK_BYTES;
    return blob && read_blob(search, fd, address, blob, size) &&
           mr_ddr_parse(blob, size, search->vm->fields);
}

static bool load_blob_file(struct search *search)
{
    const struct mr_view *view = search->scene->view;
    const struct mr_mapping *library = search->library->first;
    char path[PATH_MAX];

    /* Beside a library that has been replaced lies the blob of another build. */
    if ((library->flags & MR_MAP_DELETED) ||
        snprintf(path, sizeof(path), "%.*sj9ddr.dat", (int)(search->library->name - library->name),
                 library->name) >= PATH_MAX)
        return false;

    MR_CLEANUP(mr_closep) int fd = view->open_path(view->context, path);
    return fd >= 0 && load_blob(search, fd, 0);
}

static void try_record(struct search *search, uint64_t address)
{
    struct mr_chain chain = {.scene = search->scene, .fields = search->vm->fields};
    struct ras ras;

    if (!mr_scene_read(search->scene, address, &ras, sizeof(ras)) ||
        !mr_space_find(search->scene->space, ras.vm))
        return;

    /* The VM's own copy cannot be out of date, but it is cold, and may have been paged out. */
    if (search->result == -ENOENT && !load_blob(search, -1, ras.blob) && !load_blob_file(search)) {
        search->result = -ENODATA;
    } else if (mr_chain_word(&chain, ras.vm, MR_J9_VM_RAS) == address) {
        search->vm->address = ras.vm;
        search->result = 0;
    } else {
        search->result = -EAGAIN; /* the blob is loaded; this was a stale copy of the record */
    }
}

static void search_block(struct search *search, uint64_t address)
{
    unsigned char block[BLOCK_BYTES];

    search->reads++;
    if (!mr_scene_read(search->scene, address, block, sizeof(block)))
        return;
    for (size_t at = 0; at + sizeof(signature.eyecatcher) <= sizeof(block) && search->result != 0;
         at += sizeof(uint64_t)) {
        if (memcmp(block + at, &signature, MR_MIN(SIGNATURE_BYTES, sizeof(block) - at)) == 0)
            try_record(search, address + at);
    }
}

static void search_mapping(struct search *search, const struct mr_mapping *mapping)
{
    const struct mr_view *view = search->scene->view;
    uint64_t left = SEARCHED_BYTES;

    if (view->find_pages(view->context, mr_mapping_span(mapping), MR_PAGES_RESIDENT,
                         &search->runs) < 0)
        return;
    MR_FOR_EACH(run, &search->runs) {
        for (uint64_t at = run->start; at < run->end && left > 0 && search->result != 0;
             at += BLOCK_BYTES, left -= BLOCK_BYTES)
            search_block(search, at);
    }
}

int mr_j9_locate(struct mr_j9_vm *vm, struct mr_scene *scene, const struct mr_module *library,
                 size_t *reads)
{
    const size_t max_reads = 16384;
    struct search search = {.vm = vm, .scene = scene, .library = library, .result = -ENOENT};

    MR_FOR_EACH(mapping, scene->space) {
        bool is_low = mapping->start < 4 * MR_GIB;
        bool is_library = mapping->start < library->span.end && mapping->end > library->span.start;

        if ((is_low || is_library) && (mapping->flags & MR_MAP_WRITE) && mapping->rss > 0 &&
            search.result != 0 && search.reads < max_reads)
            search_mapping(&search, mapping);
    }
    mr_spans_free(&search.runs);
    *reads += search.reads;
    return search.result == -EAGAIN ? -ENOENT : search.result;
}
