/*
 * Reads a tracked process's counts file. The process writes it meanwhile, and may have overwritten
 * it with garbage, so these functions bound every count and terminate every string.
 */
#pragma once

#include <stddef.h>

#include "proc/process.h"
#include "track/shared.h"

/* The owner's name for code that is in no module. */
#define MR_COUNTS_NO_LIBRARY "[no library]"

/* An open counts file. */
struct mr_counts_handle {
    int fd;         /* the memfd, or /proc/PID/mem */
    uint64_t base;  /* the counts file's offset in `fd`: 0 for the memfd */
    uint64_t inode; /* the memfd's, which tells counts files apart */
};

#define MR_COUNTS_HANDLE_NONE ((struct mr_counts_handle){.fd = -1})

/*
 * Opens the process's counts file without reading its header. `access` is O_RDONLY or O_RDWR.
 * Returns -ENOENT if the process is not tracked, -EACCES or -ESRCH.
 */
int mr_counts_open(struct mr_counts_handle *file, const struct mr_process *process, int access);

/* Takes over `fd`, also if it fails. -EBADMSG unless it is a sealed memfd of a plausible size. */
int mr_counts_adopt(struct mr_counts_handle *file, int fd);

void mr_counts_close(struct mr_counts_handle *file);

/* The inode of the counts file that the process has now. Fails as mr_counts_open() does. */
int mr_counts_find(const struct mr_process *process, uint64_t *inode);

#define MR_COUNTS_OFFSET(member) offsetof(struct mr_counts_file, member)

/* Reads `length` bytes at an offset in struct mr_counts_file. A short read is an error. */
int mr_counts_fetch(const struct mr_counts_handle *file, size_t offset, void *bytes, size_t length);

/* Returns -EPROTO for another version, which is then in `header`, or -EBADMSG if it is damaged. */
int mr_counts_read_header(const struct mr_counts_handle *file, struct mr_track_header *header);

/* clang-format off */
#define MR_COUNTS_TABLE(type) struct { type *items; size_t count, capacity; }
/* clang-format on */

/* A copy of one counts file. Zero it to start; a later read fetches only what can have changed. */
struct mr_counts_copy {
    size_t bytes_max; /* the caller's limit for mr_counts_copy_bytes(); 0 is none */
    struct mr_track_header header;

    /* There is at least one module, and every owner in the other tables is below `count`. */
    MR_COUNTS_TABLE(struct mr_track_module) modules;
    MR_COUNTS_TABLE(struct mr_track_counts) owners; /* as `modules`, summed over the threads */
    MR_COUNTS_TABLE(struct mr_track_stack) stacks;  /* every frame's module or name exists too */
    MR_COUNTS_TABLE(struct mr_track_name) names;
    MR_COUNTS_TABLE(struct mr_track_counts) sites;     /* as `stacks` */
    MR_COUNTS_TABLE(struct mr_track_mapping) mappings; /* lowest first, disjoint and not empty */
};

enum mr_counts_part {
    MR_COUNTS_OWNERS = 1 << 0,
    MR_COUNTS_SITES = 1 << 1, /* `stacks` and `names` too */
    MR_COUNTS_MAPPINGS = 1 << 2,
    MR_COUNTS_ALL = MR_COUNTS_OWNERS | MR_COUNTS_SITES | MR_COUNTS_MAPPINGS,
};

/*
 * Reads the header, the modules, and `parts`. An error of mr_counts_read_header() leaves the copy
 * unchanged. -ENOSPC (past `bytes_max`), -ENOMEM or a read's error leave it valid but stale.
 */
int mr_counts_read(const struct mr_counts_handle *file, unsigned parts,
                   struct mr_counts_copy *copy);
void mr_counts_copy_free(struct mr_counts_copy *copy);

/* Returns the size of the copy's tables, which a sparse counts file can raise to 17 MiB. */
size_t mr_counts_copy_bytes(const struct mr_counts_copy *copy);

/* The base name of a module, or MR_COUNTS_NO_LIBRARY. */
const char *mr_counts_owner_name(const struct mr_counts_copy *copy, uint32_t owner);

/* The base name of the program, or "a program" while that has allocated nothing. */
const char *mr_counts_program_name(const struct mr_counts_copy *copy);

/* Reads the list of programs that were started untracked. Returns how many, or 0 on a failure. */
size_t mr_counts_read_untracked(const struct mr_counts_handle *file,
                                const struct mr_track_header *header,
                                struct mr_track_untracked entries[MR_TRACK_MAX_UNTRACKED]);

/* The memory that the tracker itself takes: the pages of the counts file, and the trailers. */
uint64_t mr_counts_overhead(const struct mr_counts_handle *file, const struct mr_counts_copy *copy);
