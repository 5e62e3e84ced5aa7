#include "output/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <regex.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

#define LINKS_MAX 40
#define HEAD_BYTES 16384      /* This much of a file is read to learn its kind. */
#define HELD_BYTES_MAX MR_MIB /* in memory, for a file that is written in place */

struct mr_draft {
    int fd;
    int old_fd;  /* the file that is to be replaced, locked; -1 if there is none, or once it is */
    size_t held; /* bytes written while `fd` is a memfd */
    const char *path;
    char resolved[PATH_MAX];  /* `path` with its links followed */
    char temporary[PATH_MAX]; /* the name of `fd` until it is renamed; else "" */
};

bool mr_destination_is_stdout(const char *path)
{
    return path && (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0);
}

static int set_write_error(struct mr_error *error, int code, const char *path)
{
    if (code == -EBUSY)
        return mr_error_set(error, code,
                            "cannot write %s: another process is writing it; choose another name",
                            path);
    return mr_error_set_errno(error, code, "cannot write %s",
                              mr_destination_is_stdout(path) ? "to standard output" : path);
}

/* Returns the length of the path's folder with its last slash, or 0 if it has no slash. */
static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? (int)(slash - path) + 1 : 0;
}

/* Unlike realpath(), this also follows a link to a file that does not exist yet. */
static int follow_links(const char *path, char resolved[PATH_MAX])
{
    if (snprintf(resolved, PATH_MAX, "%s", path) >= PATH_MAX)
        return -ENAMETOOLONG;
    for (int i = 0; i < LINKS_MAX; i++) {
        char target[PATH_MAX];
        const ssize_t length = readlink(resolved, target, sizeof(target));

        if (length <= 0)
            return 0;

        const int kept = target[0] == '/' ? 0 : folder_length(resolved);

        if (kept + length >= PATH_MAX)
            return -ENAMETOOLONG;
        *(char *)mempcpy(resolved + kept, target, (size_t)length) = '\0';
    }
    return -ELOOP;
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

/* Returns 1, 2 or -1. Opening /dev/stderr again would empty a log that it is redirected to. */
static int standard_stream(const char *path)
{
    if (mr_destination_is_stdout(path))
        return STDOUT_FILENO;
    return strcmp(path, "/dev/stderr") == 0 ? STDERR_FILENO : -1;
}

static bool is_locked(const char *path)
{
    MR_CLEANUP(mr_closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct flock lock = {.l_type = F_RDLCK};

    return fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/* Returns false if another draft has the lock, and true on a file system that has no locks. */
static bool try_lock(int fd)
{
    return fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0 || errno != EAGAIN;
}

static int check_writable(const char *path)
{
    struct stat status;
    char resolved[PATH_MAX], temporary[PATH_MAX];

    if (mr_destination_is_stdout(path))
        return (fcntl(STDOUT_FILENO, F_GETFL) & O_ACCMODE) == O_RDONLY ? -EBADF : 0;
    if (stat(path, &status) == 0) {
        if (S_ISDIR(status.st_mode))
            return -EISDIR;
        if (S_ISREG(status.st_mode) && is_locked(path))
            return -EBUSY;
        return access(path, W_OK) == 0 ? 0 : -errno;
    }
    if (errno != ENOENT)
        return -errno;

    /* A file is created as a test, since access() tells root that /proc and /sys are writable. */
    int fd = follow_links(path, resolved) ?: create_beside(resolved, temporary, 0600);

    if (fd < 0)
        return fd;
    close(fd);
    unlink(temporary);
    return 0;
}

int mr_destination_check(const char *path, struct mr_error *error)
{
    int result = check_writable(path);

    return result < 0 ? set_write_error(error, result, path) : 0;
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
    if (mr_destination_is_stdout(path))
        return fstat(STDOUT_FILENO, status) == 0;
    return stat(path, status) == 0;
}

bool mr_destination_same(const char *a, const char *b)
{
    struct stat first, second;
    char here[PATH_MAX], there[PATH_MAX];

    if (stat_destination(a, &first))
        return S_ISREG(first.st_mode) && stat_destination(b, &second) &&
               same_inode(&first, &second);
    return follow_links(a, here) == 0 && follow_links(b, there) == 0 &&
           strcmp(here + folder_length(here), there + folder_length(there)) == 0 &&
           stat_folder(here, &first) && stat_folder(there, &second) && same_inode(&first, &second);
}

bool mr_destination_has_content(const char *path)
{
    struct stat status;

    return path && standard_stream(path) < 0 && stat(path, &status) == 0 &&
           S_ISREG(status.st_mode) && status.st_size > 0;
}

/* Parts of the regular expressions below. Blanks include the bytes of a byte order mark. */
#define BLANKS "[ \t\r\xef\xbb\xbf]*"
#define FILE_START "^[[:space:]\xef\xbb\xbf]*"
#define LINE_START "(^|\n)" BLANKS
#define SCHEMA "\"schema\"[[:space:]:]*\"memrecorder\\."
#define RECORDING "(" FILE_START "[[{].*|\n\\{)" SCHEMA "recording/"

#define NOT_A_RESULT "not a result of memrecorder's"
#define NO_OUTPUT (-1)

/* The first pattern that matches the start of a file says what the file is. */
static const struct file_kind {
    const char *pattern;
    int holds;        /* an mr_content, or NO_OUTPUT if memrecorder never writes such a file */
    const char *name; /* If set, only an output that writes `holds` may replace the file. */
} file_kinds[] = {
    {FILE_START "(#!|\177ELF)", NO_OUTPUT, "a program"},
    {RECORDING "[^\n]*\"segment\":", NO_OUTPUT, "a part of the daemon's recording"},
    {RECORDING, MR_CONTENT_RECORDING, "a recording"},
    {FILE_START "\\[.*" SCHEMA, NO_OUTPUT, NOT_A_RESULT},
    {FILE_START "\\{.*" SCHEMA "compare/", MR_CONTENT_COMPARISON, NULL},
    {FILE_START "\\{.*" SCHEMA, MR_CONTENT_RESULT, NULL},
    {LINE_START "0SECTION", NO_OUTPUT, "a javacore"},
    {LINE_START "\\[rule ", NO_OUTPUT, "a rules file"},
    {LINE_START "\\[(daemon]|target )", NO_OUTPUT, "a daemon config"},
    /* A text report may also have lines that start with a range of addresses. */
    {LINE_START "[0-9a-f]{8,}-[0-9a-f]{8}", MR_CONTENT_OTHER, "an smaps file"},
};

int mr_destination_may_replace(const char *path, enum mr_content writes, struct mr_error *error)
{
    char head[HEAD_BYTES];
    const ssize_t length =
        mr_destination_has_content(path) ? mr_io_read_file(AT_FDCWD, path, head, sizeof(head)) : 0;
    struct file_kind kind = {.holds = MR_CONTENT_OTHER};

    for (size_t i = 0; length > 0 && !kind.pattern && i < MR_COUNT_OF(file_kinds); i++) {
        regex_t regex;

        if (regcomp(&regex, file_kinds[i].pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0)
            return set_write_error(error, -ENOMEM, path);
        if (regexec(&regex, head, 0, NULL, 0) == 0)
            kind = file_kinds[i];
        regfree(&regex);
    }
    /* NUL bytes mean binary data, except in a recording that a crash has cut off. */
    if (length > 0 && strlen(head) < (size_t)length && kind.holds != NO_OUTPUT &&
        kind.holds != MR_CONTENT_RECORDING)
        kind = (struct file_kind){.holds = NO_OUTPUT, .name = NOT_A_RESULT};
    if (kind.name && kind.holds != (int)writes)
        return mr_error_set(
            error, -EEXIST,
            "will not replace %s, which is %s: choose another name, or remove it first", path,
            kind.name);
    return kind.holds;
}

/* Opens and locks the regular file that is there, and leaves its content alone. */
static int lock_old_file(struct mr_draft *draft, struct stat *old)
{
    struct stat named;

    draft->old_fd = open(draft->path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    if (draft->old_fd < 0 || fstat(draft->old_fd, old) < 0)
        return -errno;
    /* Another draft may have put its file there between our open and our lock. */
    return try_lock(draft->old_fd) && stat(draft->path, &named) == 0 && same_inode(old, &named)
               ? 0
               : -EBUSY;
}

static void remove_temporary(struct mr_draft *draft)
{
    if (draft->temporary[0])
        unlink(draft->temporary);
    draft->temporary[0] = '\0';
}

/* Returns a descriptor, or a negative errno. */
static int create_temporary(struct mr_draft *draft, mode_t mode)
{
    const int fd = follow_links(draft->path, draft->resolved)
                       ?: create_beside(draft->resolved, draft->temporary, mode);

    if (fd < 0)
        draft->temporary[0] = '\0';
    else
        try_lock(fd);
    return fd;
}

/* Opens a file beside the old one, or a memfd if the old one cannot be renamed over. */
static int open_replacement(struct mr_draft *draft)
{
    struct stat old = {0};
    int fd = lock_old_file(draft, &old);

    if (fd < 0)
        return fd;
    if (!mr_text_starts_with(draft->path, "/dev/fd/") &&
        !mr_text_starts_with(draft->path, "/proc/")) {
        fd = create_temporary(draft, 0600);
        if (fd < 0 && fd != -EACCES && fd != -EPERM && fd != -EROFS)
            return fd;
        /* If the new file cannot get the old one's owner and mode, the old one is overwritten. */
        if (fd >= 0 && fchown(fd, old.st_uid, old.st_gid) == 0 &&
            fchmod(fd, old.st_mode & ACCESSPERMS) == 0)
            return fd;
        mr_closep(&fd);
        remove_temporary(draft);
    }
    fd = memfd_create("draft", MFD_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static int open_draft(struct mr_draft *draft)
{
    const int stream = standard_stream(draft->path);
    struct stat status;

    if (stream < 0 && stat(draft->path, &status) < 0)
        return errno == ENOENT ? create_temporary(draft, 0666) : -errno;
    if (stream < 0 && S_ISREG(status.st_mode))
        return open_replacement(draft);

    const int fd = stream >= 0 ? fcntl(stream, F_DUPFD_CLOEXEC, 0)
                               : open(draft->path, O_WRONLY | O_CLOEXEC | O_NOCTTY);

    return fd < 0 ? -errno : fd;
}

int mr_draft_open(struct mr_draft **draft, const char *path, struct mr_error *error)
{
    struct mr_draft *new = calloc(1, sizeof(*new));

    if (!new)
        return set_write_error(error, -ENOMEM, path);
    new->path = path;
    new->old_fd = -1;

    const int fd = new->fd = open_draft(new);

    if (fd < 0)
        mr_draft_closep(&new);
    *draft = new;
    return fd < 0 ? set_write_error(error, fd, path) : 0;
}

int mr_draft_write(struct mr_draft *draft, const void *bytes, size_t length, struct mr_error *error)
{
    int result = mr_io_write_all(draft->fd, bytes, length);

    if (result < 0)
        return set_write_error(error, result, draft->path);
    if (draft->old_fd >= 0 && !draft->temporary[0])
        draft->held += length;
    return draft->held > HELD_BYTES_MAX ? mr_draft_publish(draft, error) : 0;
}

/* Overwrites the old file with what was written so far. Later writes go directly to it. */
static int copy_into_place(struct mr_draft *draft)
{
    char block[16384];

    if (ftruncate(draft->old_fd, 0) < 0 || lseek(draft->fd, 0, SEEK_SET) < 0)
        return -errno;
    for (ssize_t length; (length = read(draft->fd, block, sizeof(block))) != 0;) {
        const int result =
            length < 0 ? -errno : mr_io_write_all(draft->old_fd, block, (size_t)length);

        if (result < 0)
            return result;
    }
    return dup3(draft->old_fd, draft->fd, O_CLOEXEC) < 0 ? -errno : 0;
}

static int move_into_place(struct mr_draft *draft)
{
    if (!draft->temporary[0])
        return draft->old_fd < 0 ? 0 : copy_into_place(draft);
    if (draft->old_fd < 0) {
        struct stat old;

        /* Unlike rename(), link() tells if another process has created the file meanwhile. */
        if (link(draft->temporary, draft->resolved) == 0)
            return 0;

        const int result = errno == EEXIST ? lock_old_file(draft, &old) : 0;

        if (result < 0)
            return result;
    }
    if (rename(draft->temporary, draft->resolved) == 0)
        return 0;
    /* A file that is mounted into a container cannot be renamed over. */
    return errno == EBUSY ? copy_into_place(draft) : -errno;
}

int mr_draft_publish(struct mr_draft *draft, struct mr_error *error)
{
    const int result = move_into_place(draft);

    if (result < 0)
        return set_write_error(error, result, draft->path);
    remove_temporary(draft);
    mr_closep(&draft->old_fd);
    draft->held = 0;
    return 0;
}

/* NFS reports a full disk when a descriptor is closed. */
static int check_delayed_errors(const struct mr_draft *draft, struct mr_error *error)
{
    const int copy = fcntl(draft->fd, F_DUPFD_CLOEXEC, 0);

    return copy >= 0 && close(copy) < 0 ? set_write_error(error, -errno, draft->path) : 0;
}

int mr_draft_commit(struct mr_draft *draft, struct mr_error *error)
{
    return check_delayed_errors(draft, error) ?: mr_draft_publish(draft, error) ?: check_delayed_errors(draft, error);
}

void mr_draft_closep(struct mr_draft **draft)
{
    if (!*draft)
        return;
    mr_closep(&(*draft)->fd);
    mr_closep(&(*draft)->old_fd);
    remove_temporary(*draft);
    free(*draft);
    *draft = NULL;
}
