#include "output/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

#define LINKS_MAX 40
#define HEAD_BYTES 16384             /* This much of a file tells what it is. */
#define BLANKS " \t\r\n\xef\xbb\xbf" /* with the bytes of a byte order mark */
#define HEX_DIGITS "0123456789abcdefABCDEF"
#define HELD_BYTES_MAX MR_MIB /* in memory, for a file that is written in place */

struct mr_draft {
    int fd;
    int old_fd;  /* the file that is to be replaced, locked; -1 if there is none, or once it is */
    size_t held; /* bytes written while `fd` is a memfd */
    const char *path;
    char place[PATH_MAX];     /* `path` with its links followed */
    char temporary[PATH_MAX]; /* the name of `fd` until it is renamed; else "" */
};

bool mr_destination_is_stdout(const char *path)
{
    return path && (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0);
}

static int fail(struct mr_error *error, int code, const char *path)
{
    if (code == -EBUSY)
        return mr_error_set(error, code,
                            "cannot write %s: another process is writing it; choose another name",
                            path);
    return mr_error_set_errno(error, code, "cannot write %s",
                              mr_destination_is_stdout(path) ? "to standard output" : path);
}

/* The length of the path's folder, with its last slash; 0 for a name alone. */
static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? (int)(slash - path) + 1 : 0;
}

/* Unlike realpath(), it also follows a link to a file that does not exist yet. */
static int follow_links(const char *path, char place[PATH_MAX])
{
    if (snprintf(place, PATH_MAX, "%s", path) >= PATH_MAX)
        return -ENAMETOOLONG;
    for (int i = 0; i < LINKS_MAX; i++) {
        char target[PATH_MAX];
        const ssize_t length = readlink(place, target, sizeof(target));

        if (length <= 0)
            return 0;

        const int kept = target[0] == '/' ? 0 : folder_length(place);

        if (kept + length >= PATH_MAX)
            return -ENAMETOOLONG;
        *(char *)mempcpy(place + kept, target, (size_t)length) = '\0';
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

/* Opening /dev/stderr again would empty a log that it is redirected to. */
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

/* False if another draft has the lock. On a file system without locks we write all the same. */
static bool take_lock(int fd)
{
    return fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0 || errno != EAGAIN;
}

static int check(const char *path)
{
    struct stat status;
    char place[PATH_MAX], temporary[PATH_MAX];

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

    /* Only trying tells: to root, access() calls /proc and /sys writable. */
    int fd = follow_links(path, place) ?: create_beside(place, temporary, 0600);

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

/* Names the input that has such a line, or returns NULL. */
static const char *name_input(const char *line, enum mr_content writes)
{
    static const struct {
        const char *start, *name;
    } inputs[] = {
        {"0SECTION", "a javacore"},
        {"[rule ", "a rules file"},
        {"[daemon]", "a daemon config"},
        {"[target ", "a daemon config"},
    };
    const size_t digits = strspn(line, HEX_DIGITS);

    for (size_t i = 0; i < MR_COUNT_OF(inputs); i++)
        if (strncasecmp(line, inputs[i].start, strlen(inputs[i].start)) == 0)
            return inputs[i].name;
    /* A report in text may have lines that start with a range of addresses, too. */
    if (writes != MR_CONTENT_OTHER && digits >= 8 && line[digits] == '-' &&
        strspn(line + digits + 1, HEX_DIGITS) >= 8)
        return "an smaps file";
    return NULL;
}

/* Names what the file is if it must stay, or returns NULL. `head` is its first `length` bytes. */
static const char *name_protected(const char *head, size_t length, enum mr_content holds,
                                  enum mr_content writes)
{
    const size_t first_line = strcspn(head, "\n");
    const char *name = NULL;

    if (mr_text_starts_with(head, "#!") || mr_text_starts_with(head, "\177ELF"))
        return "a program";
    if (holds == MR_CONTENT_RECORDING &&
        memmem(head, first_line, "\"segment\":", strlen("\"segment\":")))
        return "a part of the daemon's recording";
    if (holds == MR_CONTENT_RECORDING)
        return writes == MR_CONTENT_RECORDING ? NULL : "a recording";
    /* We write neither binary data nor arrays of results. */
    if (memchr(head, '\0', length) || (holds != MR_CONTENT_OTHER && head[0] == '['))
        return "not a result of memrecorder's";
    for (const char *line = head; *line && !name; line += strcspn(line, "\n")) {
        line += strspn(line, BLANKS);
        name = name_input(line, writes);
    }
    return name;
}

static enum mr_content content_of(const char *head)
{
    static const char key[] = "\"schema\"";
    const char *schema = strspn(head, "{[") > 0 ? strstr(head, key) : NULL;

    if (!schema)
        return MR_CONTENT_OTHER;
    schema += strlen(key) + strspn(schema + strlen(key), BLANKS ":");
    if (mr_text_starts_with(schema, "\"memrecorder.recording/"))
        return MR_CONTENT_RECORDING;
    if (mr_text_starts_with(schema, "\"memrecorder.compare/"))
        return MR_CONTENT_COMPARISON;
    return mr_text_starts_with(schema, "\"memrecorder.") ? MR_CONTENT_RESULT : MR_CONTENT_OTHER;
}

int mr_destination_may_replace(const char *path, enum mr_content writes, struct mr_error *error)
{
    char bytes[HEAD_BYTES];
    const ssize_t length = mr_destination_has_content(path)
                               ? mr_io_read_file(AT_FDCWD, path, bytes, sizeof(bytes))
                               : 0;

    if (length <= 0)
        return MR_CONTENT_OTHER;

    const size_t start = strspn(bytes, BLANKS);
    const enum mr_content holds = content_of(bytes + start);
    const char *name = name_protected(bytes + start, (size_t)length - start, holds, writes);

    if (name)
        return mr_error_set(
            error, -EEXIST,
            "will not replace %s, which is %s: choose another name, or remove it first", path,
            name);
    return (int)holds;
}

/* Opens and locks the regular file that is there, and leaves its content alone. */
static int lock_old_file(struct mr_draft *draft, struct stat *old)
{
    struct stat named;

    draft->old_fd = open(draft->path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    if (draft->old_fd < 0 || fstat(draft->old_fd, old) < 0)
        return -errno;
    /* Another draft may have put its file there between our open and our lock. */
    return take_lock(draft->old_fd) && stat(draft->path, &named) == 0 && same_inode(old, &named)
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
    const int fd = follow_links(draft->path, draft->place)
                       ?: create_beside(draft->place, draft->temporary, mode);

    if (fd < 0)
        draft->temporary[0] = '\0';
    else
        take_lock(fd);
    return fd;
}

/* Opens a file beside the old one; or where renaming would fail or be wrong, a memfd. */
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
        /* A file whose owner or mode we cannot give to a new one keeps them by staying. */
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
        return fail(error, -ENOMEM, path);
    new->path = path;
    new->old_fd = -1;

    const int fd = new->fd = open_draft(new);

    if (fd < 0)
        mr_draft_closep(&new);
    *draft = new;
    return fd < 0 ? fail(error, fd, path) : 0;
}

int mr_draft_write(struct mr_draft *draft, const void *bytes, size_t length, struct mr_error *error)
{
    int result = mr_io_write_all(draft->fd, bytes, length);

    if (result < 0)
        return fail(error, result, draft->path);
    if (draft->old_fd >= 0 && !draft->temporary[0])
        draft->held += length;
    return draft->held > HELD_BYTES_MAX ? mr_draft_publish(draft, error) : 0;
}

/* The old file gets what was written so far, and becomes the one that is written. */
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
        if (link(draft->temporary, draft->place) == 0)
            return 0;

        const int result = errno == EEXIST ? lock_old_file(draft, &old) : 0;

        if (result < 0)
            return result;
    }
    if (rename(draft->temporary, draft->place) == 0)
        return 0;
    /* A file that is mounted into a container cannot be renamed over. */
    return errno == EBUSY ? copy_into_place(draft) : -errno;
}

int mr_draft_publish(struct mr_draft *draft, struct mr_error *error)
{
    const int result = move_into_place(draft);

    if (result < 0)
        return fail(error, result, draft->path);
    remove_temporary(draft);
    mr_closep(&draft->old_fd);
    draft->held = 0;
    return 0;
}

/* NFS reports a full disk when a descriptor is closed. */
static int flush(const struct mr_draft *draft, struct mr_error *error)
{
    const int copy = fcntl(draft->fd, F_DUPFD_CLOEXEC, 0);

    return copy >= 0 && close(copy) < 0 ? fail(error, -errno, draft->path) : 0;
}

int mr_draft_commit(struct mr_draft *draft, struct mr_error *error)
{
    return flush(draft, error) ?: mr_draft_publish(draft, error) ?: flush(draft, error);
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
