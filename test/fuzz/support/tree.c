#include "tree.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"

static char root[] = "/tmp/memrecorder-fuzz-XXXXXX";

const char *tree_path(const char *path)
{
    static char whole[2 * PATH_MAX];

    snprintf(whole, sizeof(whole), "%s%s", root, path);
    return whole;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_tree(void)
{
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void make_folders(const char *path)
{
    MR_CLEANUP(mr_freep) char *whole = strdup(tree_path(path));

    assert(whole);
    for (char *slash = whole + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        assert(mkdir(whole, 0700) == 0 || errno == EEXIST);
        *slash = '/';
    }
}

static void write_file(const char *path, const uint8_t *data, size_t size)
{
    const size_t length = strlen(path);

    unlink(tree_path(path));
    while (size > 0) {
        const uint8_t *file = data;
        const size_t bytes = fuzz_next_part(&data, &size);

        if (bytes <= length || memcmp(file, path, length) != 0 || file[length] != '\n')
            continue;

        MR_CLEANUP(mr_closep) int fd = open(tree_path(path), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

        assert(mr_io_write_all(fd, file + length + 1, bytes - length - 1) == 0);
        return;
    }
}

const char *tree_write(const char *const *paths, size_t count, const uint8_t *data, size_t size)
{
    static bool is_made;

    if (!is_made) {
        assert(mkdtemp(root) && atexit(remove_tree) == 0);
        for (size_t i = 0; i < count; i++)
            make_folders(paths[i]);
        is_made = true;
    }
    for (size_t i = 0; i < count; i++)
        write_file(paths[i], data, size);
    return root;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's name */
__typeof__(mr_io_read_file) __wrap_mr_io_read_file;

/* Where the Makefile wraps this call, /proc and /sys are those of the folder. */
ssize_t __wrap_mr_io_read_file(int dir_fd, const char *path, char *text, size_t size)
{
    const bool is_moved = mr_text_starts_with(path, "/proc/") || mr_text_starts_with(path, "/sys/");

    if (is_moved && strstr(path, "/.."))
        return -ENOENT;

    MR_CLEANUP(mr_closep)
    int fd = openat(dir_fd, is_moved ? tree_path(path) : path, O_RDONLY | O_CLOEXEC);
    const ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);

    if (length < 0)
        return -errno;
    text[length] = '\0';
    return length;
}
/* NOLINTEND(bugprone-reserved-identifier) */
