/* Finds a process's region, and fetches its bytes. */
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
#include "track/region.h"

#define SHOWN_NAME "/memfd:" MR_TRACK_MEMFD " (deleted)"

/* Another version's has another size, and should get as far as saying so. */
#define FILE_BYTES_MAX MR_GIB

struct place {
    uint64_t start, inode;
};

static void close_stream(FILE **stream)
{
    if (*stream)
        (void)fclose(*stream);
}

static void close_folder(DIR **folder)
{
    if (*folder)
        closedir(*folder);
}

/* 7f2c4e000000-7f2c51400000 rw-s 00000000 00:01 5123    /memfd:memrecorder-track (deleted) */
static bool parse_line(char *line, struct place *place)
{
    const char *fields[5];

    if (!mr_text_ends_with(line, SHOWN_NAME "\n"))
        return false;
    for (size_t i = 0; i < MR_COUNT_OF(fields); i++)
        fields[i] = strsep(&line, " ");
    if (!line || strcmp(line + strspn(line, " "), SHOWN_NAME "\n") != 0 ||
        strtoull(fields[2], NULL, 16) != 0)
        return false;
    *place = (struct place){strtoull(fields[0], NULL, 16), strtoull(fields[4], NULL, 10)};
    return true;
}

/* By its mapping, since a recorder that is itself tracked has descriptors of other regions. */
static int find_place(const struct mr_process *process, struct place *place)
{
    int fd = mr_process_open_file(process, "maps", O_RDONLY);
    if (fd < 0)
        return fd;

    MR_CLEANUP(close_stream) FILE *maps = fdopen(fd, "r");
    MR_CLEANUP(mr_freep) char *line = NULL;
    size_t size = 0;

    if (!maps) {
        close(fd);
        return -ENOMEM;
    }
    while (getline(&line, &size, maps) > 0) {
        if (parse_line(line, place))
            return 0;
    }
    return ftell(maps) > 0 ? -ENOENT : -ESRCH;
}

int mr_region_find(const struct mr_process *process, uint64_t *inode)
{
    struct place place = {0};
    int result = find_place(process, &place);

    *inode = place.inode;
    return result;
}

/* The process may put a device there at any moment, so the file is looked at before it is opened.
 */
static int open_descriptor(int folder_fd, const char *number, uint64_t inode, int access)
{
    char text[sizeof(SHOWN_NAME)];
    struct stat status;

    if (readlinkat(folder_fd, number, text, sizeof(text)) != sizeof(text) - 1 ||
        memcmp(text, SHOWN_NAME, sizeof(text) - 1) != 0)
        return -ENOENT;

    MR_CLEANUP(mr_closep) int found = openat(folder_fd, number, O_PATH | O_CLOEXEC);
    if (found < 0 || fstat(found, &status) < 0 || !S_ISREG(status.st_mode) ||
        status.st_ino != inode)
        return -ENOENT;
    (void)snprintf(text, sizeof(text), "/proc/self/fd/%d", found);
    return open(text, access | O_NONBLOCK | O_CLOEXEC);
}

static int open_memfd(const struct mr_process *process, uint64_t inode, int access)
{
    int fd = mr_process_open_file(process, "fd", O_RDONLY | O_DIRECTORY);
    MR_CLEANUP(close_folder) DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    int opened = -ENOENT;

    if (!folder)
        mr_closep(&fd);
    for (const struct dirent *entry; folder && opened < 0 && (entry = readdir(folder));)
        opened = open_descriptor(fd, entry->d_name, inode, access);
    return opened;
}

int mr_region_open(struct mr_region_file *file, const struct mr_process *process, int access)
{
    struct place place = {0};

    *file = MR_REGION_FILE_NONE;
    int result = find_place(process, &place);
    if (result < 0)
        return result;

    int fd = open_memfd(process, place.inode, access);
    if (fd >= 0)
        return mr_region_adopt(file, fd);

    /* A daemon closes the descriptors that it does not know. */
    fd = mr_process_open_file(process, "mem", access);
    if (fd < 0)
        return fd;
    *file = (struct mr_region_file){.fd = fd, .base = place.start, .inode = place.inode};
    return 0;
}

int mr_region_adopt(struct mr_region_file *file, int fd)
{
    const int needed = F_SEAL_SHRINK | F_SEAL_GROW;
    const int seals = fcntl(fd, F_GET_SEALS);
    struct stat status;

    *file = MR_REGION_FILE_NONE;
    /* Only a memfd has these seals, and a read of one cannot be made to wait. */
    if (seals < 0 || (seals & needed) != needed || fstat(fd, &status) < 0 ||
        (uint64_t)status.st_size < sizeof(struct mr_track_header) ||
        (uint64_t)status.st_size > FILE_BYTES_MAX) {
        close(fd);
        return -EBADMSG;
    }
    *file = (struct mr_region_file){.fd = fd, .inode = status.st_ino};
    return 0;
}

void mr_region_close(struct mr_region_file *file)
{
    mr_closep(&file->fd);
}

int mr_region_fetch(const struct mr_region_file *file, size_t offset, void *bytes, size_t length)
{
    if (offset > sizeof(struct mr_track_region) || length > sizeof(struct mr_track_region) - offset)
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
