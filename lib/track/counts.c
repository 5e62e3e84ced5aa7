/* Finds a process's counts file, and reads its header. */
#include "track/counts.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "proc/files.h"

#define SHOWN_NAME "/memfd:" MR_TRACK_MEMFD " (deleted)"

/* The counts file of another version has another size, and its header must still be readable. */
#define FILE_BYTES_MAX MR_GIB

#define ANCESTORS_MAX 64

struct location {
    uint64_t start, end, inode;
};

/* 7f2c4e000000-7f2c51400000 rw-s 00000000 00:01 5123 /memfd:memrecorder-track (deleted) */
static int parse_maps_line(void *context, char *line)
{
    struct location *location = context;
    const char *fields[5];
    char *dash;

    if (!mr_text_ends_with(line, SHOWN_NAME))
        return 0;
    for (size_t i = 0; i < MR_COUNT_OF(fields); i++)
        fields[i] = strsep(&line, " ");
    if (!line || strcmp(line + strspn(line, " "), SHOWN_NAME) != 0 ||
        strtoull(fields[2], NULL, 16) != 0)
        return 0;
    location->start = strtoull(fields[0], &dash, 16);
    location->end = strtoull(dash + 1, NULL, 16);
    location->inode = strtoull(fields[4], NULL, 10);
    return 1;
}

/*
 * This searches maps, as a recorder that is itself tracked has descriptors of other counts files.
 */
static int find_location(const struct mr_process *process, struct location *location)
{
    const int result = mr_process_each_line(process, "maps", parse_maps_line, location);

    return result == 0 ? -ENOENT : MR_MIN(result, 0);
}

int mr_counts_find(const struct mr_process *process, uint64_t *inode)
{
    struct location location = {0};
    int result = find_location(process, &location);

    *inode = location.inode;
    return result;
}

struct descriptor_search {
    int folder_fd; /* /proc/PID/fd */
    uint64_t inode;
    int opened;
};

static int open_if_counts_file(void *context, int number)
{
    struct descriptor_search *search = context;
    char link[16], target[sizeof(SHOWN_NAME)];

    (void)snprintf(link, sizeof(link), "%d", number);
    if (readlinkat(search->folder_fd, link, target, sizeof(target)) == sizeof(target) - 1 &&
        memcmp(target, SHOWN_NAME, sizeof(target) - 1) == 0)
        search->opened = mr_files_open_at(search->folder_fd, link, search->inode);
    return search->opened >= 0;
}

static int open_descriptor(const struct mr_process *process, uint64_t inode)
{
    MR_CLEANUP(mr_closep) int fd = mr_process_open_file(process, "fd", O_RDONLY | O_DIRECTORY);
    struct descriptor_search search = {fd, inode, -ENOENT};

    if (fd >= 0)
        mr_io_each_number(fd, open_if_counts_file, &search);
    return search.opened;
}

/* The recorder that launched the process holds the only descriptor, and stays its ancestor. */
static int open_in_ancestor(const struct mr_process *process, uint64_t inode)
{
    struct mr_stat stat;
    int result = mr_stat_read(process, &stat);

    for (int i = 0; result == 0 && stat.ppid > 0 && i < ANCESTORS_MAX; i++) {
        MR_CLEANUP(mr_process_close) struct mr_process ancestor = MR_PROCESS_NONE;

        if (mr_process_open(&ancestor, stat.ppid, NULL) < 0)
            break;

        const int fd = open_descriptor(&ancestor, inode);

        if (fd >= 0)
            return fd;
        result = mr_stat_read(&ancestor, &stat);
    }
    return -ENOENT;
}

/* A process has no descriptor under --track, and a daemon closes those that it does not know. */
static int open_mapping(const struct mr_process *process, const struct location *location)
{
    char name[64];

    (void)snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, location->start,
                   location->end);
    return mr_files_open_at(process->dir_fd, name, location->inode);
}

/* /proc/PID/mem is the last resort, as a read takes the target's mmap lock and faults pages in. */
static int open_memory(struct mr_counts_handle *file, const struct mr_process *process,
                       const struct location *location, int access)
{
    struct location again = {0};
    int fd = mr_process_open_file(process, "mem", access);

    if (fd < 0)
        return fd;
    /* After an exec, the address could be any of a setuid program's. */
    if (find_location(process, &again) < 0 || again.start != location->start ||
        again.inode != location->inode) {
        close(fd);
        return -ESRCH;
    }
    *file = (struct mr_counts_handle){.fd = fd, .base = location->start, .inode = location->inode};
    return 0;
}

int mr_counts_open(struct mr_counts_handle *file, const struct mr_process *process, int access)
{
    struct location location = {0};

    *file = MR_COUNTS_HANDLE_NONE;
    int result = find_location(process, &location);
    if (result < 0)
        return result;

    int fd = open_descriptor(process, location.inode);
    if (fd < 0)
        fd = open_mapping(process, &location);
    /* map_files needs a capability, and is empty once the target's main thread has exited. */
    if (fd == -EPERM || fd == -EACCES || (fd < 0 && geteuid() != 0)) {
        fd = open_in_ancestor(process, location.inode);
        if (fd < 0)
            return open_memory(file, process, &location, access);
    }
    if (fd < 0)
        return fd == -ENOENT ? -ESRCH : fd;

    /* Any file can have that name, so none is opened for writing until it has shown its seals. */
    result = mr_counts_adopt(file, fd);
    if (result < 0 || access == O_RDONLY)
        return result;
    fd = mr_files_reopen(file->fd, access);
    mr_counts_close(file);
    file->fd = MR_MAX(fd, -1);
    return MR_MIN(fd, 0);
}

int mr_counts_adopt(struct mr_counts_handle *file, int fd)
{
    const int needed = F_SEAL_SHRINK | F_SEAL_GROW;
    const int seals = fcntl(fd, F_GET_SEALS);
    struct stat status;

    *file = MR_COUNTS_HANDLE_NONE;
    /* Only a memfd has these seals, and a read of one cannot be made to wait. */
    if (seals < 0 || (seals & needed) != needed || fstat(fd, &status) < 0 ||
        (uint64_t)status.st_size < sizeof(struct mr_track_header) ||
        (uint64_t)status.st_size > FILE_BYTES_MAX) {
        close(fd);
        return -EBADMSG;
    }
    *file = (struct mr_counts_handle){.fd = fd, .inode = status.st_ino};
    return 0;
}

void mr_counts_close(struct mr_counts_handle *file)
{
    mr_closep(&file->fd);
}

int mr_counts_fetch(const struct mr_counts_handle *file, size_t offset, void *bytes, size_t length)
{
    if (offset > sizeof(struct mr_counts_file) || length > sizeof(struct mr_counts_file) - offset)
        return -ERANGE;

    /* A count must be read before the entries that it covers, and a system call is no barrier. */
    atomic_thread_fence(memory_order_acquire);
    ssize_t got = pread(file->fd, bytes, length, (off_t)(file->base + offset));
    if (got == (ssize_t)length)
        return 0;
    if (file->base != 0)
        return -ESRCH;
    return got < 0 ? -errno : -EBADMSG;
}

int mr_counts_read_header(const struct mr_counts_handle *file, struct mr_track_header *header)
{
    int result = mr_counts_fetch(file, MR_COUNTS_OFFSET(header), header, sizeof(*header));

    if (result < 0)
        return result;
    if (header->magic != MR_TRACK_MAGIC)
        return -EBADMSG;
    if (header->version != MR_TRACK_VERSION)
        return -EPROTO;
    if ((header->mode != MR_TRACK_SUMMARY && header->mode != MR_TRACK_DETAIL) ||
        header->module_count > MR_TRACK_MAX_MODULES || header->slab_count > MR_TRACK_MAX_SLABS ||
        header->site_count > MR_TRACK_MAX_SITES || header->block_count > MR_TRACK_MAX_BLOCKS ||
        header->mapping_count > MR_TRACK_MAX_MAPPINGS || header->name_count > MR_TRACK_MAX_NAMES)
        return -EBADMSG;
    header->module_count = MR_MAX(header->module_count, 1);
    header->allocator[sizeof(header->allocator) - 1] = '\0';
    header->trim.call[sizeof(header->trim.call) - 1] = '\0';
    return 0;
}

size_t mr_counts_read_untracked(const struct mr_counts_handle *file,
                                const struct mr_track_header *header,
                                struct mr_track_untracked entries[MR_TRACK_MAX_UNTRACKED])
{
    const size_t count = MR_MIN(header->untracked_count, MR_TRACK_MAX_UNTRACKED);

    if (mr_counts_fetch(file, MR_COUNTS_OFFSET(untracked), entries, count * sizeof(*entries)) < 0)
        return 0;
    for (size_t i = 0; i < count; i++)
        entries[i].name[sizeof(entries[i].name) - 1] = '\0';
    return count;
}
