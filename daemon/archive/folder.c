#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/macros.h"
#include "daemon/archive/store.h"

uint64_t daemon_folder_round_size(uint64_t size)
{
    return (size + DAEMON_FOLDER_BLOCK - 1) / DAEMON_FOLDER_BLOCK * DAEMON_FOLDER_BLOCK;
}

int daemon_folder_open(int parent, const char *name)
{
    const int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (fd < 0)
        return -errno;
    if (fstat(fd, &status) == 0 && status.st_uid == geteuid())
        return fd;
    close(fd);
    return -EPERM;
}

/* A umask only takes bits away, so what is made is private even where its mode cannot be set. */
int daemon_folder_create_file(int folder, const char *name)
{
    const int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return -errno;
    (void)fchmod(fd, 0600);
    return fd;
}

int daemon_folder_make(int parent, const char *name)
{
    struct stat status;

    if (mkdirat(parent, name, 0700) < 0)
        return errno == EEXIST ? 0 : -errno;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        (status.st_mode & ACCESSPERMS) != 0700 &&
        fchmodat(parent, name, 0700, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    return 1;
}

bool daemon_folder_has_file(int folder, const char *name, struct stat *status)
{
    return fstatat(folder, name, status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status->st_mode) &&
           status->st_uid == geteuid();
}

int daemon_folder_remove_file(int folder, const char *name, uint64_t *freed)
{
    struct stat status;

    if (!daemon_folder_has_file(folder, name, &status))
        return 0;
    if (unlinkat(folder, name, 0) < 0 && errno != ENOENT)
        return -errno;
    *freed += daemon_folder_round_size((uint64_t)status.st_size);
    return 0;
}

DIR *daemon_folder_list(int folder)
{
    int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);

    if (!listing)
        mr_closep(&fd);
    return listing;
}

const char *daemon_folder_next(DIR *listing)
{
    const struct dirent *entry = listing ? readdir(listing) : NULL;

    return entry ? entry->d_name : NULL;
}

void daemon_folder_closep(DIR **listing)
{
    if (*listing)
        closedir(*listing);
    *listing = NULL;
}

static void insert_run(struct daemon_run_batch *batch, uint32_t number, const char *name)
{
    size_t at = batch->count;

    while (at > 0 && batch->items[at - 1].number > number)
        at--;
    batch->count = MR_MIN(batch->count + 1, DAEMON_RUN_BATCH);
    memmove(batch->items + at + 1, batch->items + at,
            (batch->count - 1 - at) * sizeof(*batch->items));
    batch->items[at].number = number;
    (void)snprintf(batch->items[at].name.text, sizeof(batch->items[at].name.text), "%.31s", name);
}

void daemon_folder_list_runs(int target, uint32_t after,
                             bool (*filter)(int target, const char *name),
                             struct daemon_run_batch *batch)
{
    MR_CLEANUP(daemon_folder_closep) DIR *listing = daemon_folder_list(target);

    batch->count = 0;
    for (const char *name; (name = daemon_folder_next(listing));) {
        const uint32_t number = mr_segment_folder_number(name);
        const bool fits =
            batch->count < DAEMON_RUN_BATCH || number < batch->items[DAEMON_RUN_BATCH - 1].number;

        if (number > after && fits && (!filter || filter(target, name)))
            insert_run(batch, number, name);
    }
}

uint32_t daemon_folder_first_segment(int run, struct stat *status, bool *has_more)
{
    MR_CLEANUP(daemon_folder_closep) DIR *listing = daemon_folder_list(run);
    uint32_t first = 0;
    size_t count = 0;

    for (const char *name; (name = daemon_folder_next(listing));) {
        const uint32_t number = mr_segment_file_number(name);
        struct stat found;

        count += number > 0;
        if (number > 0 && (first == 0 || number < first) &&
            daemon_folder_has_file(run, name, &found)) {
            first = number;
            *status = found;
        }
    }
    *has_more = count > 1;
    return first;
}

static uint64_t measure_run(int target, const char *run_name)
{
    MR_CLEANUP(mr_closep) int run = daemon_folder_open(target, run_name);

    if (run < 0)
        return 0;

    MR_CLEANUP(daemon_folder_closep) DIR *listing = daemon_folder_list(run);
    uint64_t bytes = DAEMON_FOLDER_BLOCK;

    for (const char *name; (name = daemon_folder_next(listing));) {
        const bool is_archive_file = mr_segment_file_number(name) > 0 ||
                                     strcmp(name, DAEMON_REPORT_NAME) == 0 ||
                                     strcmp(name, DAEMON_REPORT_DRAFT_NAME) == 0;
        struct stat status;

        if (is_archive_file && daemon_folder_has_file(run, name, &status))
            bytes += daemon_folder_round_size((uint64_t)status.st_size);
    }
    return bytes;
}

uint64_t daemon_folder_measure(int target, uint32_t *last_run)
{
    MR_CLEANUP(daemon_folder_closep) DIR *listing = daemon_folder_list(target);
    uint64_t bytes = 0;

    for (const char *name; (name = daemon_folder_next(listing));) {
        const uint32_t number = mr_segment_folder_number(name);

        *last_run = MR_MAX(*last_run, number);
        if (number > 0)
            bytes += measure_run(target, name);
    }
    return bytes;
}
