/*
 * The operations that classifiers have on their target. live.c implements them for a process, tests
 * implement them on plain bytes, and a saved smaps has none. No operation faults a page in or
 * changes the target.
 */
#pragma once

#include "proc/maps/rescan.h"
#include "proc/process.h"

struct mr_counts_handle;

enum mr_residency {
    MR_PAGES_RESIDENT,
    MR_PAGES_SWAPPED
};

struct mr_target_access {
    void *context;

    /*
     * Reads all of the bytes or none. Private anonymous pages that were never touched read as
     * zeros. -ENODATA: not resident. -EFAULT: not mapped, not readable, or a device's. -EACCES: not
     * permitted.
     */
    int (*read)(void *context, uint64_t address, void *bytes, size_t length);

    /* Replaces `runs` by the pages of `span` in that state, leaving out the shared zero page. */
    int (*find_pages)(void *context, struct mr_span span, enum mr_residency state,
                      struct mr_spans *runs);

    /* Opens the regular file behind a mapping. The caller closes the descriptor. */
    int (*open_mapped)(void *context, const struct mr_mapping *mapping);

    /* The same for a regular file at an absolute path, as the target sees it. */
    int (*open_path)(void *context, const char *path);

    /* The live threads by tid, valid for this sample; NULL if they cannot be listed. */
    const struct mr_tasks *(*threads)(void *context);

    bool (*is_tmpfs)(void *context, dev_t device);

    /* Opens the tracker's counts file for reading. This operation may be NULL. */
    int (*open_counts_file)(void *context, struct mr_counts_handle *file);

    pid_t pid;
    bool readable;    /* false if `read` is not permitted */
    bool reads_holes; /* `find_pages` takes time for every page, resident or not */
};

/* The access to one live process, for one thread at a time. Between samples it holds one fd. */
struct mr_live_target;

/* `process` must outlive it. */
int mr_live_target_new(struct mr_live_target **live, const struct mr_process *process);
void mr_live_target_freep(struct mr_live_target **live);

/*
 * Begins a sample by reading smaps into `space`, through `rescan` unless that is NULL. `space` must
 * not change until the sample ends. `*is_new_space` tells, also after a failure, whether this is
 * the first sample or the first after an exec. Fails as mr_smaps_read() does, and then needs no
 * end.
 */
int mr_live_target_begin(struct mr_live_target *live, struct mr_rescan *rescan,
                         struct mr_space *space, bool *is_new_space);

/* Its operations work between the beginning and the end of a sample. */
const struct mr_target_access *mr_live_target_access(const struct mr_live_target *live);

/* For a sample that stays open: as mr_remote_refresh(). */
void mr_live_target_refresh(struct mr_live_target *live);

/* -EAGAIN if the process has exited or called exec during the sample, which is then worthless. */
int mr_live_target_end(struct mr_live_target *live);
