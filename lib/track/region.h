/*
 * The reading side of a tracked process's counts file. The process writes it while we read, and may
 * have scribbled on it: what comes out of here has its counts bounded and its strings terminated.
 */
#pragma once

#include <stddef.h>

#include "proc/process.h"
#include "track/shared.h"

/* What stands for the owner of code that is in no module. */
#define MR_REGION_NO_LIBRARY "[no library]"

/* Where the bytes come from. */
struct mr_region_file {
    int fd;         /* the memfd, or /proc/PID/mem; -1 for a buffer */
    uint64_t base;  /* the counts file's offset in `fd`: 0 for the memfd */
    uint64_t inode; /* the memfd's, which tells counts files apart */
    const void *bytes;
    size_t size; /* of the buffer. What lies beyond reads as zeros, as in the sparse file */
};

#define MR_REGION_FILE_NONE ((struct mr_region_file){.fd = -1})

/*
 * `access` is O_RDONLY or O_RDWR. -ENOENT: the process is not tracked. -EACCES, -ESRCH. The header
 * is not looked at yet.
 */
int mr_region_open(struct mr_region_file *file, const struct mr_process *process, int access);

/* Takes over `fd`, also if it fails. -EBADMSG unless it is a sealed memfd of a plausible size. */
int mr_region_adopt(struct mr_region_file *file, int fd);

static inline struct mr_region_file mr_region_of_bytes(const void *bytes, size_t size)
{
    return (struct mr_region_file){.fd = -1, .bytes = bytes, .size = size};
}

void mr_region_close(struct mr_region_file *file);

/* The inode of the counts file that the process has now. Fails as mr_region_open() does. */
int mr_region_find(const struct mr_process *process, uint64_t *inode);

/* Raw bytes, at an offset in struct mr_track_region. All of them, or a negative errno. */
int mr_region_fetch(const struct mr_region_file *file, size_t offset, void *bytes, size_t length);

/* -EPROTO: of another version, which `header->version` has. -EBADMSG: damaged. */
int mr_region_read_header(const struct mr_region_file *file, struct mr_track_header *header);

/* clang-format off */
#define MR_REGION_TABLE(type) struct { type *items; size_t count, capacity; }
/* clang-format on */

/* A copy of one counts file. Zero it to start; a later read fetches only what can have changed. */
struct mr_region_state {
    size_t bytes_max; /* the caller's limit for mr_region_state_bytes(); 0 is none */
    struct mr_track_header header;
    MR_REGION_TABLE(struct mr_track_module)
    modules;                                        /* at least one; every owner is below `count` */
    MR_REGION_TABLE(struct mr_track_counts) owners; /* as `modules`, summed over the threads */
    MR_REGION_TABLE(struct mr_track_stack) stacks;  /* every frame's module is below `count` too */
    MR_REGION_TABLE(struct mr_track_counts) sites;  /* as `stacks` */
    MR_REGION_TABLE(struct mr_track_mapping) mappings; /* lowest first, disjoint and not empty */
};

enum mr_region_part {
    MR_REGION_OWNERS = 1 << 0,
    MR_REGION_SITES = 1 << 1, /* `stacks` too */
    MR_REGION_MAPPINGS = 1 << 2,
    MR_REGION_ALL = MR_REGION_OWNERS | MR_REGION_SITES | MR_REGION_MAPPINGS,
};

/*
 * Reads the header, the modules, and `parts`. It fails as mr_region_read_header() does, which
 * leaves the state as it was; or with -ENOSPC past `bytes_max`, -ENOMEM or a read's error, which
 * leave it sound but stale.
 */
int mr_region_read(const struct mr_region_file *file, unsigned parts,
                   struct mr_region_state *state);
void mr_region_state_free(struct mr_region_state *state);

/* The size of its tables. A sparse counts file can claim 11 MiB of them, at no cost to its owner.
 */
size_t mr_region_state_bytes(const struct mr_region_state *state);

/* The base name of a module, or MR_REGION_NO_LIBRARY. */
const char *mr_region_owner_name(const struct mr_region_state *state, uint32_t owner);

/* The base name of the program, or "a program" while that has allocated nothing. */
const char *mr_region_program_name(const struct mr_region_state *state);

/* The programs that it has started without the tracker. Returns how many; 0 on a failure. */
size_t mr_region_read_untracked(const struct mr_region_file *file,
                                const struct mr_track_header *header,
                                struct mr_track_untracked entries[MR_TRACK_MAX_UNTRACKED]);

/* The memory that the tracker itself takes: the pages of the counts file, and the trailers. */
uint64_t mr_region_overhead(const struct mr_region_file *file, const struct mr_region_state *state);
