/*
 * `mp_` is a local symbol, which distributions strip, so it is found by its initial values. Its
 * head and its tail have kept their shape, and glibc 2.35 put fields for huge pages between them.
 */
#include "classify/glibc/params.h"

#include <stddef.h>
#include <string.h>

#include "base/array.h"
#include "base/units.h"
#include "classify/modules.h"

struct head {
    uint64_t trim_threshold, top_pad, mmap_threshold, arena_test, arena_max;
};

/* These end right below the tail, with 4 bytes of flags. glibc 2.43 put a mode before them. */
struct page_sizes {
    uint64_t thp, hugetlb;
};
#define PAGE_SIZES_TO_TAIL (sizeof(struct page_sizes) + sizeof(int32_t))
#define HUGE_PAGE_MAX (64 * MR_GIB)

/* From `n_mmaps` on. Whether padding follows the integers depends on where they start. */
struct tail {
    int32_t n_mmaps, n_mmaps_max, max_n_mmaps, no_dyn_threshold;
};

struct sums {
    uint64_t mmapped_mem, max_mmapped_mem, sbrk_base;
};

#define DEFAULT_TOP_PAD (128 * MR_KIB)
#define DEFAULT_ARENA_TEST 8
#define DEFAULT_MMAP_MAX 65536
#define STRUCTURE_MAX 128 /* up to the end of the tail */
#define DATA_MAX MR_MIB   /* libc's data is 8 KiB; that of a static program may be any size */

const struct mr_module *mr_glibc_module(const struct mr_scene *scene)
{
    const struct mr_module *module = mr_scene_find_module(scene, "libc.so.6");

    return module ? module : mr_scene_find_module(scene, "libc-2.");
}

/* The offset of the tail, if the structure starts at `bytes`; otherwise 0. */
static size_t match(const char *bytes)
{
    struct head head;
    struct tail tail;

    memcpy(&head, bytes, sizeof(head));
    if (head.top_pad != DEFAULT_TOP_PAD || head.arena_test != DEFAULT_ARENA_TEST)
        return 0;
    for (size_t at = sizeof(head); at + sizeof(tail) <= STRUCTURE_MAX; at += sizeof(int32_t)) {
        memcpy(&tail, bytes + at, sizeof(tail));
        if (tail.n_mmaps_max == DEFAULT_MMAP_MAX)
            return at;
    }
    return 0;
}

/* Searches the file if `fd` is one, as tunables change the values in memory. */
static void search_data(struct mr_scene *scene, const struct mr_mapping *data, int fd,
                        struct mr_glibc_params *params)
{
    const uint64_t size = MR_MIN(data->end - data->start, DATA_MAX);
    char bytes[4096 + STRUCTURE_MAX];
    const size_t step = sizeof(bytes) - STRUCTURE_MAX;

    for (uint64_t at = 0; at < size; at += step) {
        const size_t length = (size_t)MR_MIN(sizeof(bytes), size - at);

        memset(bytes, 0, sizeof(bytes));
        if (fd >= 0 ? pread(fd, bytes, length, (off_t)(data->offset + at)) < 0
                    : !mr_scene_read(scene, data->start + at, bytes, length))
            continue;
        for (size_t i = 0; i < step; i += sizeof(uint64_t)) {
            size_t tail = match(bytes + i);

            if (tail != 0) {
                params->address = data->start + at + i + tail;
                params->has_page_sizes = tail >= sizeof(struct head) + PAGE_SIZES_TO_TAIL;
                return;
            }
        }
    }
}

static void search_module(struct mr_scene *scene, const struct mr_module *module,
                          struct mr_glibc_params *params)
{
    MR_CLEANUP(mr_closep) int fd = scene->view->open_mapped(scene->view->context, module->first);

    MR_FOR_EACH(mapping, scene->space) {
        if (params->address != 0 || !(mapping->flags & MR_MAP_WRITE) ||
            !mr_module_owns(module, mapping))
            continue;
        search_data(scene, mapping, fd, params);
        /* Not before: the loader maps a library's data last. */
        params->searched = true;
    }
    params->unrecognised =
        params->searched && params->address == 0 && fd >= 0 && module == mr_glibc_module(scene);
}

static uint64_t checked_page_size(const struct mr_space *space, uint64_t size)
{
    return size > space->page_size && size <= HUGE_PAGE_MAX && (size & (size - 1)) == 0 ? size : 0;
}

bool mr_glibc_read_totals(struct mr_scene *scene, struct mr_glibc_params *params,
                          struct mr_glibc_totals *totals)
{
    char bytes[PAGE_SIZES_TO_TAIL + sizeof(struct tail) + sizeof(int32_t) + sizeof(struct sums)];
    const char *const at_tail = bytes + PAGE_SIZES_TO_TAIL;
    struct page_sizes sizes = {0};
    struct tail tail;
    struct sums sums;

    if (!scene->readable)
        return false;
    if (!params->searched) {
        const struct mr_module *module = mr_glibc_module(scene);

        /* A static program has its C library inside, and no loader beside it. */
        if (!module && scene->modules->count == 1)
            module = scene->modules->items;
        if (module)
            search_module(scene, module, params);
    }
    if (params->address == 0 ||
        !mr_scene_read(scene, params->address - PAGE_SIZES_TO_TAIL, bytes, sizeof(bytes)))
        return false;

    if (params->has_page_sizes)
        memcpy(&sizes, bytes, sizeof(sizes));
    memcpy(&tail, at_tail, sizeof(tail));
    memcpy(&sums, at_tail + sizeof(tail) + params->address % sizeof(uint64_t), sizeof(sums));
    *totals = (struct mr_glibc_totals){
        .blocks = (uint32_t)tail.n_mmaps,
        .block_bytes = tail.n_mmaps > 0 ? sums.mmapped_mem : 0,
        .main_start = sums.sbrk_base,
        .thp_page = checked_page_size(scene->space, sizes.thp),
        .hugetlb_page = checked_page_size(scene->space, sizes.hugetlb),
    };
    return tail.n_mmaps >= 0 && sums.mmapped_mem % MR_GLIBC_CHUNK_HEADER == 0;
}
