/* Finds a process's counts file, and fetches its bytes. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/units.h"
#include "proc/files.h"
#include "proc/process.h"
#include "track/counts.h"

#define SHOWN_NAME "/memfd:" MR_TRACK_MEMFD " (deleted)"

/* Another version's has another size, and should get as far as saying so. */
#define FILE_BYTES_MAX MR_GIB

#define ANCESTORS_MAX 64

struct place {
    uint64_t start, end, inode;
};

static void close_folder(DIR **folder)
{
    if (*folder)
        closedir(*folder);
}

/* 7f2c4e000000-7f2c51400000 rw-s 00000000 00:01 5123    /memfd:memrecorder-track (deleted) */
static int parse_line(void *context, char *line)
{
    struct place *place = context;
    const char *fields[5];
    char *dash;

    if (!mr_text_ends_with(line, SHOWN_NAME))
        return 0;
    for (size_t i = 0; i < MR_COUNT_OF(fields); i++)
        fields[i] = strsep(&line, " ");
    if (!line || strcmp(line + strspn(line, " "), SHOWN_NAME) != 0 ||
        strtoull(fields[2], NULL, 16) != 0)
        return 0;
    place->start = strtoull(fields[0], &dash, 16);
    place->end = strtoull(dash + 1, NULL, 16);
    place->inode = strtoull(fields[4], NULL, 10);
    return 1;
}

/* By its mapping, since a recorder that is itself tracked has descriptors of other counts files. */
static int find_place(const struct mr_process *process, struct place *place)
{
    const int result = mr_process_each_line(process, "maps", parse_line, place);

    return result == 0 ? -ENOENT : MR_MIN(result, 0);
}

int mr_counts_find(const struct mr_process *process, uint64_t *inode)
{
    struct place place = {0};
    int result = find_place(process, &place);

    *inode = place.inode;
    return result;
}

static bool is_named_so(int folder_fd, const char *link)
{
    char text[sizeof(SHOWN_NAME)];

    return readlinkat(folder_fd, link, text, sizeof(text)) == sizeof(text) - 1 &&
           memcmp(text, SHOWN_NAME, sizeof(text) - 1) == 0;
}

static int open_descriptor(const struct mr_process *process, uint64_t inode)
{
    int fd = mr_process_open_file(process, "fd", O_RDONLY | O_DIRECTORY);
    MR_CLEANUP(close_folder) DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    int opened = -ENOENT;

    if (!folder)
        mr_closep(&fd);
    for (const struct dirent *entry; folder && opened < 0 && (entry = readdir(folder));)
        if (is_named_so(fd, entry->d_name))
            opened = mr_files_open_at(fd, entry->d_name, inode);
    return opened;
}

/* The recorder that launched it holds the only descriptor, and as a subreaper stays an ancestor. */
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

/* It has no descriptor under --track, and a daemon closes those that it does not know. */
static int open_mapping(const struct mr_process *process, const struct place *place)
{
    char name[64];

    (void)snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, place->start, place->end);
    return mr_files_open_at(process->dir_fd, name, place->inode);
}

/* The last resort: a read there takes the target's lock, and faults in whatever it has mapped. */
static int open_memory(struct mr_counts_handle *file, const struct mr_process *process,
                       const struct place *place, int access)
{
    struct place again = {0};
    int fd = mr_process_open_file(process, "mem", access);

    if (fd < 0)
        return fd;
    /* After an exec, the address could be any of a setuid program's. */
    if (find_place(process, &again) < 0 || again.start != place->start ||
        again.inode != place->inode) {
        close(fd);
        return -ESRCH;
    }
    *file = (struct mr_counts_handle){.fd = fd, .base = place->start, .inode = place->inode};
    return 0;
}

int mr_counts_open(struct mr_counts_handle *file, const struct mr_process *process, int access)
{
    struct place place = {0};

    *file = MR_COUNTS_HANDLE_NONE;
    int result = find_place(process, &place);
    if (result < 0)
        return result;

    int fd = open_descriptor(process, place.inode);
    if (fd < 0)
        fd = open_mapping(process, &place);
    /* map_files takes a capability, and goes with the main thread, which the target can arrange. */
    if (fd == -EPERM || fd == -EACCES || (fd < 0 && geteuid() != 0)) {
        fd = open_in_ancestor(process, place.inode);
        if (fd < 0)
            return open_memory(file, process, &place, access);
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
    if (length == 0)
        return 0;
    if (file->fd < 0) {
        memset(bytes, 0, length);
        if (offset < file->size)
            memcpy(bytes, (const char *)file->bytes + offset, MR_MIN(length, file->size - offset));
        return 0;
    }

    /* A count must be read before the entries that it covers, and a system call is no barrier. */
    atomic_thread_fence(memory_order_acquire);
    ssize_t got = pread(file->fd, bytes, length, (off_t)(file->base + offset));
    if (got == (ssize_t)length)
        return 0;
    if (file->base != 0)
        return -ESRCH;
    return got < 0 ? -errno : -EBADMSG;
}
