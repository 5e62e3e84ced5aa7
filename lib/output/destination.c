#include "output/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"

struct mr_draft {
    int fd;
    const char *path;
    char place[PATH_MAX];     /* `path` with its links followed */
    char temporary[PATH_MAX]; /* "" when writing in place */
};

bool mr_destination_is_stdout(const char *path)
{
    return path && (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0);
}

static int fail(struct mr_error *error, int code, const char *path)
{
    return mr_error_set_errno(error, code, "cannot write %s",
                              mr_destination_is_stdout(path) ? "to standard output" : path);
}

/* With its last slash; 0 for a name alone. */
static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? (int)(slash - path) + 1 : 0;
}

static int create_beside(const char *path, char temporary[PATH_MAX], mode_t mode)
{
    for (unsigned attempt = 0;; attempt++) {
        if (snprintf(temporary, PATH_MAX, "%.*s.memrecorder.%d.%u", folder_length(path), path,
                     (int)getpid(), attempt) >= PATH_MAX)
            return -ENAMETOOLONG;

        int fd = open(temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);

        if (fd >= 0)
            return fd;
        if (errno != EEXIST)
            return -errno;
    }
}

static int check(const char *path)
{
    struct stat status;
    char temporary[PATH_MAX];

    if (mr_destination_is_stdout(path))
        return (fcntl(STDOUT_FILENO, F_GETFL) & O_ACCMODE) == O_RDONLY ? -EBADF : 0;
    if (stat(path, &status) == 0) {
        if (S_ISDIR(status.st_mode))
            return -EISDIR;
        return access(path, W_OK) == 0 ? 0 : -errno;
    }
    if (errno != ENOENT)
        return -errno;

    /* Only trying tells: to root, access() calls /proc and /sys writable. */
    int fd = create_beside(path, temporary, 0600);

    if (fd < 0)
        return fd;
    close(fd);
    unlink(temporary);
    return 0;
}

int mr_destination_check(const char *path, struct mr_error *error)
{
    int result = check(path);

    return result < 0 ? fail(error, result, path) : 0;
}

static bool same_inode(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool stat_folder(const char *path, struct stat *status)
{
    char folder[PATH_MAX];

    return snprintf(folder, sizeof(folder), "%.*s.", folder_length(path), path) < PATH_MAX &&
           stat(folder, status) == 0;
}

static bool stat_destination(const char *path, struct stat *status)
{
    return (mr_destination_is_stdout(path) ? fstat(STDOUT_FILENO, status) : stat(path, status)) ==
           0;
}

bool mr_destination_same(const char *a, const char *b)
{
    struct stat first;
    struct stat second;

    if (stat_destination(a, &first))
        return S_ISREG(first.st_mode) && stat_destination(b, &second) &&
               same_inode(&first, &second);
    return strcmp(a + folder_length(a), b + folder_length(b)) == 0 && stat_folder(a, &first) &&
           stat_folder(b, &second) && same_inode(&first, &second);
}

/* Opening /dev/stderr again would empty a log that it is redirected to. */
static int standard_stream(const char *path)
{
    if (mr_destination_is_stdout(path))
        return STDOUT_FILENO;
    return strcmp(path, "/dev/stderr") == 0 ? STDERR_FILENO : -1;
}

/* Creates or empties the file. A descriptor, or a negative errno. */
static int open_in_place(const char *path)
{
    int stream = standard_stream(path);
    int fd = stream >= 0 ? fcntl(stream, F_DUPFD_CLOEXEC, 0)
                         : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);

    return fd < 0 ? -errno : fd;
}

/* A descriptor, or a negative errno: -ENOTSUP where renaming would be wrong. */
static int open_temporary(struct mr_draft *draft)
{
    const char *path = draft->path;
    struct stat old;

    if (standard_stream(path) >= 0 || mr_text_starts_with(path, "/dev/fd/") ||
        mr_text_starts_with(path, "/proc/"))
        return -ENOTSUP;
    if (lstat(path, &old) < 0) {
        if (errno != ENOENT || snprintf(draft->place, PATH_MAX, "%s", path) >= PATH_MAX)
            return -ENOTSUP;
        return create_beside(path, draft->temporary, 0666);
    }
    if (!realpath(path, draft->place) || stat(draft->place, &old) < 0 || !S_ISREG(old.st_mode) ||
        access(draft->place, W_OK) < 0)
        return -ENOTSUP;

    int fd = create_beside(draft->place, draft->temporary, 0600);

    if (fd < 0)
        return fd;
    /* A file whose owner or mode we cannot give to a new one keeps them by staying. */
    if (fchown(fd, old.st_uid, old.st_gid) < 0 || fchmod(fd, old.st_mode & ACCESSPERMS) < 0) {
        close(fd);
        unlink(draft->temporary);
        return -ENOTSUP;
    }
    return fd;
}

int mr_draft_open(struct mr_draft **draft, const char *path, struct mr_error *error)
{
    struct mr_draft *new = calloc(1, sizeof(*new));

    if (!new)
        return fail(error, -ENOMEM, path);
    new->path = path;

    int fd = open_temporary(new);

    if (fd == -ENOTSUP || fd == -EACCES || fd == -EPERM || fd == -EROFS) {
        new->temporary[0] = '\0';
        fd = open_in_place(path);
    }
    if (fd < 0) {
        free(new);
        return fail(error, fd, path);
    }
    new->fd = fd;
    *draft = new;
    return 0;
}

int mr_draft_write(struct mr_draft *draft, const void *bytes, size_t length, struct mr_error *error)
{
    int result = mr_io_write_all(draft->fd, bytes, length);

    return result < 0 ? fail(error, result, draft->path) : 0;
}

static int copy_into_place(const struct mr_draft *draft)
{
    MR_CLEANUP(mr_closep) int from = open(draft->temporary, O_RDONLY | O_CLOEXEC);
    char block[16384];

    if (from < 0)
        return -errno;

    MR_CLEANUP(mr_closep) int to = open_in_place(draft->place);
    int result = to;

    while (result >= 0) {
        ssize_t length = read(from, block, sizeof(block));

        if (length <= 0)
            return length < 0 ? -errno : 0;
        result = mr_io_write_all(to, block, (size_t)length);
    }
    return result;
}

static int move_into_place(struct mr_draft *draft)
{
    if (!draft->temporary[0])
        return 0;
    if (rename(draft->temporary, draft->place) == 0) {
        draft->temporary[0] = '\0';
        return 0;
    }
    /* A file that is mounted into a container cannot be renamed over. */
    return errno == EBUSY ? copy_into_place(draft) : -errno;
}

static int commit(struct mr_draft *draft)
{
    int closed = close(draft->fd); /* NFS reports a full disk here */

    draft->fd = -1;
    return closed < 0 ? -errno : move_into_place(draft);
}

int mr_draft_commit(struct mr_draft *draft, struct mr_error *error)
{
    int result = commit(draft);

    return result < 0 ? fail(error, result, draft->path) : 0;
}

int mr_draft_fd(const struct mr_draft *draft)
{
    return draft->fd;
}

int mr_draft_publish(struct mr_draft *draft)
{
    int result = move_into_place(draft);
    if (result < 0 || !draft->temporary[0])
        return result;

    /* It was copied, so the rest must go to the copy. */
    MR_CLEANUP(mr_closep) int copy = open(draft->place, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (copy < 0 || dup3(copy, draft->fd, O_CLOEXEC) < 0)
        return -errno;
    unlink(draft->temporary);
    draft->temporary[0] = '\0';
    return 0;
}

void mr_draft_closep(struct mr_draft **draft)
{
    if (!*draft)
        return;
    mr_closep(&(*draft)->fd);
    if ((*draft)->temporary[0])
        unlink((*draft)->temporary);
    free(*draft);
    *draft = NULL;
}
