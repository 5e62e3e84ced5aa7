/*
 * All that a classifier may ask of its target. A live process has one behind it, a test may have
 * plain bytes, and a saved smaps has none. No call faults a page in or changes the target.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "model/space.h"

struct mr_region_file;

struct mr_thread {
    pid_t tid;
    bool is_main;
    char name[16];
    uint64_t robust_list; /* an address inside the C library's thread structure, or 0 */
};

struct mr_threads {
    struct mr_thread *items;
    size_t count, capacity;
};

enum mr_residence {
    MR_PAGES_RESIDENT,
    MR_PAGES_SWAPPED
};

struct mr_view {
    void *context;

    /*
     * All of the bytes or none. Private anonymous pages that were never touched read as zeros.
     * -ENODATA: not resident. -EFAULT: not mapped, not readable, or a device's. -EACCES: not
     * permitted.
     */
    int (*read)(void *context, uint64_t address, void *bytes, size_t length);

    /* Replaces `runs` by the pages of `span` in that state, leaving out the shared zero page. */
    int (*find_pages)(void *context, struct mr_span span, enum mr_residence residence,
                      struct mr_spans *runs);

    /* A descriptor, for the caller to close, of the regular file behind a mapping. */
    int (*open_mapped)(void *context, const struct mr_mapping *mapping);

    /* The same for a regular file at an absolute path, as the target sees it. */
    int (*open_path)(void *context, const char *path);

    /* The live threads by tid, valid for this sample; NULL if they cannot be listed. */
    const struct mr_threads *(*threads)(void *context);

    bool (*is_tmpfs)(void *context, dev_t device);

    /* The tracker's region, as mr_region_open() gives it for reading. This call may be NULL. */
    int (*open_region)(void *context, struct mr_region_file *file);

    pid_t pid;
    bool readable;    /* false if `read` is not permitted */
    bool reads_holes; /* `find_pages` takes time for every page, resident or not */
};
