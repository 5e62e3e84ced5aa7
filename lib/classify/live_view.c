#include "classify/live_view.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/array.h"
#include "proc/files.h"
#include "proc/maps/smaps.h"
#include "proc/mounts.h"
#include "proc/pages/remote.h"
#include "proc/threads.h"
#include "proc/witness.h"
#include "track/region.h"

struct mr_live_view {
    struct mr_view view;
    const struct mr_process *process;

    /* Kept until an exec. */
    struct mr_witness witness;
    bool announced; /* the caller has been told that this address space is fresh */
    bool refused;   /* Yama writes every attempt to the kernel's log, so we make one */
    struct mr_mounts mounts;
    struct mr_thread_list thread_list;

    /* Kept for one sample. */
    const struct mr_space *space;
    struct mr_pagemap pagemap;
    int pagemap_result;
    struct mr_remote remote;
    struct mr_threads threads;
    bool has_threads;
};

static int read_memory(void *context, uint64_t address, void *bytes, size_t length)
{
    struct mr_live_view *live = context;
    return live->view.readable ? mr_remote_read(&live->remote, address, bytes, length) : -EACCES;
}

static bool is_unshared(const struct mr_space *space, struct mr_span span)
{
    for (size_t i = mr_space_seek(space, span.start);
         i < space->count && space->items[i].start < span.end; i++)
        if (!mr_mapping_is_unshared(&space->items[i]))
            return false;
    return true;
}

static int find_pages(void *context, struct mr_span span, enum mr_residence residence,
                      struct mr_spans *runs)
{
    const struct mr_live_view *live = context;
    if (live->pagemap_result < 0)
        return live->pagemap_result;
    uint64_t state = residence == MR_PAGES_RESIDENT ? MR_PAGE_PRESENT : MR_PAGE_SWAPPED;
    return mr_pagemap_find(&live->pagemap, span, state, is_unshared(live->space, span), runs);
}

static int open_mapped(void *context, const struct mr_mapping *mapping)
{
    const struct mr_live_view *live = context;
    return mr_files_open_mapped(live->process, mapping);
}

static int open_path(void *context, const char *path)
{
    const struct mr_live_view *live = context;
    return mr_files_open_path(live->process, path);
}

static const struct mr_threads *list_threads(void *context)
{
    struct mr_live_view *live = context;
    struct mr_threads *threads = &live->threads;
    if (live->has_threads)
        return threads;
    const struct mr_tasks *tasks = &live->thread_list.tasks;
    if (mr_thread_list_refresh(&live->thread_list, live->process) < 0 ||
        !MR_RESERVE(threads, tasks->count))
        return NULL;

    threads->count = 0;
    MR_FOR_EACH(task, tasks) {
        struct mr_thread *thread = &threads->items[threads->count++];
        thread->tid = task->tid;
        thread->is_main = task->tid == live->process->pid;
        thread->robust_list = task->robust_list;
        memcpy(thread->name, task->name, sizeof thread->name);
    }
    live->has_threads = true;
    return threads;
}

static bool is_tmpfs(void *context, dev_t device)
{
    struct mr_live_view *live = context;
    return mr_mounts_is_tmpfs(&live->mounts, live->process, device);
}

static int open_region(void *context, struct mr_region_file *file)
{
    const struct mr_live_view *live = context;
    return mr_region_open(file, live->process, O_RDONLY);
}

int mr_live_view_new(struct mr_live_view **live, const struct mr_process *process)
{
    *live = malloc(sizeof **live);
    if (!*live)
        return -ENOMEM;
    struct mr_view view = {
        .context = *live,
        .read = read_memory,
        .find_pages = find_pages,
        .open_mapped = open_mapped,
        .open_path = open_path,
        .threads = list_threads,
        .is_tmpfs = is_tmpfs,
        .open_region = open_region,
        .pid = process->pid,
    };
    **live = (struct mr_live_view){
        .view = view,
        .process = process,
        .witness = MR_WITNESS_NONE,
        .pagemap = MR_PAGEMAP_NONE,
        .pagemap_result = -EBADF,
        .remote = MR_REMOTE_NONE,
    };
    return 0;
}

static void close_sample(struct mr_live_view *live)
{
    mr_remote_close(&live->remote);
    mr_pagemap_close(&live->pagemap);
    live->pagemap_result = -EBADF;
    live->view.readable = false;
    live->has_threads = false;
}

static void forget_address_space(struct mr_live_view *live)
{
    mr_witness_close(&live->witness);
    mr_mounts_free(&live->mounts);
    mr_thread_list_free(&live->thread_list);
    live->announced = live->refused = false;
}

void mr_live_view_freep(struct mr_live_view **live)
{
    if (!*live)
        return;
    close_sample(*live);
    forget_address_space(*live);
    free((*live)->threads.items);
    mr_freep(live);
}

static int open_sample(struct mr_live_view *live, struct mr_rescan *rescan, struct mr_space *space)
{
    if (!mr_witness_holds(&live->witness, live->process)) {
        forget_address_space(live);
        if (rescan)
            mr_rescan_forget(rescan);
        int result = mr_witness_open(&live->witness, live->process);
        if (result < 0)
            return result;
    }
    live->pagemap_result = mr_pagemap_open(&live->pagemap, live->process);
    int result = rescan ? mr_rescan_read(rescan, live->process, &live->pagemap, space)
                        : mr_smaps_read(live->process, space);
    if (result < 0)
        return result;

    live->space = space;
    result = live->pagemap_result;
    live->view.reads_holes = !live->pagemap.can_scan;
    /* Without pagemap we could not tell which reads would fault a page in. */
    if (result == 0 && !live->refused) {
        result = mr_remote_open(&live->remote, live->process, &live->pagemap, space);
        live->view.readable = result == 0;
        live->refused = result == -EACCES;
    }
    if (result < 0 && result != -EACCES && result != -ENOENT)
        return result;
    return mr_witness_holds(&live->witness, live->process) ? 0 : -ESRCH;
}

int mr_live_view_begin(struct mr_live_view *live, struct mr_rescan *rescan, struct mr_space *space,
                       bool *fresh)
{
    close_sample(live);
    int result = open_sample(live, rescan, space);
    *fresh = result == 0 && !live->announced;
    if (result == 0) {
        live->announced = true;
        return 0;
    }
    close_sample(live);
    mr_space_clear(space);
    return result == -ESRCH && !mr_process_is_gone(live->process) ? -EAGAIN : result;
}

const struct mr_view *mr_live_view_get(const struct mr_live_view *live)
{
    return &live->view;
}

int mr_live_view_end(struct mr_live_view *live)
{
    close_sample(live);
    return mr_witness_holds(&live->witness, live->process) ? 0 : -EAGAIN;
}
