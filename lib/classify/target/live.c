/* The operations of access.h, on a live process. */
#include <fcntl.h>

#include "base/macros.h"
#include "classify/target/access.h"
#include "classify/target/image.h"
#include "proc/files.h"
#include "proc/maps/smaps.h"
#include "proc/pages/remote.h"
#include "track/counts.h"

struct mr_live_target {
    struct mr_target_access access;
    const struct mr_process *process;

    /* Kept until an exec. */
    struct mr_space_ref space_ref;
    bool read_refused; /* Yama writes every attempt to the kernel's log, so we make only one */
    struct mr_mounts mounts;
    struct mr_thread_list thread_list;

    /* Kept for one sample. */
    const struct mr_space *space;
    struct mr_pagemap pagemap;
    int pagemap_result;
    struct mr_remote remote;
    struct mr_image_reader image;
    bool has_threads;
};

static int read_memory(void *context, uint64_t address, void *bytes, size_t length)
{
    struct mr_live_target *live = context;
    if (!live->access.readable)
        return -EACCES;
    return mr_image_read(&live->image, live->process, &live->remote, address, bytes, length);
}

static bool is_unshared(const struct mr_space *space, struct mr_span span)
{
    for (size_t i = mr_space_seek(space, span.start);
         i < space->count && space->items[i].start < span.end; i++)
        if (!mr_mapping_is_unshared(&space->items[i]))
            return false;
    return true;
}

static int find_pages(void *context, struct mr_span span, enum mr_residency state,
                      struct mr_spans *runs)
{
    const struct mr_live_target *live = context;
    if (live->pagemap_result < 0)
        return live->pagemap_result;
    const uint64_t bit = state == MR_PAGES_RESIDENT ? MR_PAGE_PRESENT : MR_PAGE_SWAPPED;
    return mr_pagemap_find(&live->pagemap, span, bit, is_unshared(live->space, span), runs);
}

static int open_mapped(void *context, const struct mr_mapping *mapping)
{
    const struct mr_live_target *live = context;
    return mr_files_open_mapped(live->process, mapping);
}

static int open_path(void *context, const char *path)
{
    const struct mr_live_target *live = context;
    return mr_files_open_path(live->process, path);
}

static const struct mr_tasks *list_threads(void *context)
{
    struct mr_live_target *live = context;

    if (!live->has_threads)
        live->has_threads = mr_thread_list_refresh(&live->thread_list, live->process) >= 0;
    return live->has_threads ? &live->thread_list.tasks : NULL;
}

static bool is_tmpfs(void *context, dev_t device)
{
    struct mr_live_target *live = context;
    return mr_mounts_is_tmpfs(&live->mounts, live->process, device);
}

static int open_counts_file(void *context, struct mr_counts_handle *file)
{
    const struct mr_live_target *live = context;
    return mr_counts_open(file, live->process, O_RDONLY);
}

int mr_live_target_new(struct mr_live_target **live, const struct mr_process *process)
{
    *live = malloc(sizeof **live);
    if (!*live)
        return -ENOMEM;
    struct mr_target_access access = {
        .context = *live,
        .read = read_memory,
        .find_pages = find_pages,
        .open_mapped = open_mapped,
        .open_path = open_path,
        .threads = list_threads,
        .is_tmpfs = is_tmpfs,
        .open_counts_file = open_counts_file,
        .pid = process->pid,
    };
    **live = (struct mr_live_target){
        .access = access,
        .process = process,
        .space_ref = MR_SPACE_REF_NONE,
        .pagemap = MR_PAGEMAP_NONE,
        .pagemap_result = -EBADF,
        .remote = MR_REMOTE_NONE,
        .image = MR_IMAGE_READER_NONE,
    };
    return 0;
}

static void close_sample(struct mr_live_target *live)
{
    mr_remote_close(&live->remote);
    mr_image_reader_close(&live->image);
    mr_pagemap_close(&live->pagemap);
    live->pagemap_result = -EBADF;
    live->access.readable = false;
    live->has_threads = false;
}

static void forget_address_space(struct mr_live_target *live)
{
    mr_space_ref_close(&live->space_ref);
    mr_mounts_free(&live->mounts);
    mr_thread_list_free(&live->thread_list);
    live->read_refused = false;
}

void mr_live_target_freep(struct mr_live_target **live)
{
    if (!*live)
        return;
    close_sample(*live);
    forget_address_space(*live);
    mr_freep(live);
}

static int open_sample(struct mr_live_target *live, struct mr_rescan *rescan,
                       struct mr_space *space)
{
    live->pagemap_result = mr_pagemap_open(&live->pagemap, live->process);
    int result = rescan ? mr_rescan_read(rescan, live->process, &live->pagemap, space)
                        : mr_smaps_read(live->process, space);
    if (result < 0)
        return result;

    live->space = space;
    result = live->pagemap_result;
    live->access.reads_holes = !live->pagemap.can_scan;
    /* Without pagemap we could not tell which reads would fault a page in. */
    if (result == 0 && !live->read_refused) {
        result = mr_remote_open(&live->remote, live->process, &live->pagemap, space);
        live->access.readable = result == 0;
        live->read_refused = result == -EACCES;
    }
    if (result < 0 && result != -EACCES && result != -ENOENT)
        return result;
    return mr_space_ref_is_current(&live->space_ref, live->process) ? 0 : -ESRCH;
}

int mr_live_target_begin(struct mr_live_target *live, struct mr_rescan *rescan,
                         struct mr_space *space, bool *is_new_space)
{
    int result = 0;

    close_sample(live);
    *is_new_space = !mr_space_ref_is_current(&live->space_ref, live->process);
    if (*is_new_space) {
        forget_address_space(live);
        if (rescan)
            mr_rescan_free(rescan);
        result = mr_space_ref_open(&live->space_ref, live->process);
    }
    if (result >= 0)
        result = open_sample(live, rescan, space);
    if (result >= 0)
        return 0;
    close_sample(live);
    mr_space_clear(space);
    return result == -ESRCH && !mr_process_is_gone(live->process) ? -EAGAIN : result;
}

const struct mr_target_access *mr_live_target_access(const struct mr_live_target *live)
{
    return &live->access;
}

void mr_live_target_refresh(struct mr_live_target *live)
{
    mr_remote_refresh(&live->remote);
}

int mr_live_target_end(struct mr_live_target *live)
{
    close_sample(live);
    return mr_space_ref_is_current(&live->space_ref, live->process) ? 0 : -EAGAIN;
}
