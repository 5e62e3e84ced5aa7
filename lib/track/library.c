#include "track/library.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/index.h"
#include "proc/elf.h"

#define UNQUOTABLE " :$"

/* From the program's folder: a build, an installation, and a build under the sanitizers. */
static const char *const places[] = {".", "../lib/memrecorder", ".."};

/* The loader would only complain, once for every process, and run the command untracked. */
static int check(const char *path, struct mr_error *error)
{
    MR_CLEANUP(mr_closep) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct mr_elf_image image;

    if (fd < 0)
        return mr_error_set_errno(error, -errno, "cannot read the tracker %s", path);
    if (mr_elf_read_image(fd, &image) < 0 || !image.dynamic)
        return mr_error_set(error, -ENOEXEC, "%s is not a shared library, as %s is", path,
                            MR_TRACK_LIBRARY);
    return 0;
}

/* Above a program in /tmp/x lies a folder where anyone can leave a library. */
static bool is_trusted(const char *path)
{
    struct stat library, program;

    return stat(path, &library) == 0 && stat("/proc/self/exe", &program) == 0 &&
           (library.st_uid == 0 || library.st_uid == geteuid() || library.st_uid == program.st_uid);
}

int mr_library_find(char path[PATH_MAX], struct mr_error *error)
{
    const char *chosen = getenv(MR_LIBRARY_VARIABLE);
    char folder[PATH_MAX];

#ifdef MR_NO_TRACKER
    return mr_error_set(error, -ENOTSUP,
                        "this build has no tracker, which needs glibc on x86-64 or arm64");
#endif
    if (chosen && chosen[0]) {
        if (!realpath(chosen, path))
            return mr_error_set_errno(error, -errno, "%s names %s", MR_LIBRARY_VARIABLE, chosen);
        return check(path, error);
    }
    if (!realpath("/proc/self/exe", folder))
        return mr_error_set_errno(error, -errno, "cannot look for %s beside this program; set %s",
                                  MR_TRACK_LIBRARY, MR_LIBRARY_VARIABLE);
    *strrchr(folder, '/') = '\0';
    for (size_t i = 0; i < MR_COUNT_OF(places); i++) {
        char candidate[PATH_MAX + 64];

        (void)snprintf(candidate, sizeof(candidate), "%s/%s/" MR_TRACK_LIBRARY, folder, places[i]);
        if (realpath(candidate, path) && is_trusted(path))
            return check(path, error);
    }
    return mr_error_set(error, -ENOENT,
                        "cannot find %s in %s or %s/%s: run 'make install', or set %s to its path",
                        MR_TRACK_LIBRARY, folder, folder, places[1], MR_LIBRARY_VARIABLE);
}

/* Whoever could write to the folder would have their code run in the command. */
static int make_own_folder(const char *folder)
{
    struct stat status;

    if (mkdir(folder, 0755) < 0 && errno != EEXIST)
        return -errno;
    if (lstat(folder, &status) < 0)
        return -errno;
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 022))
        return -EPERM;
    return chmod(folder, 0755) < 0 ? -errno : 0; /* the command may change its user */
}

int mr_library_make_preloadable(char path[PATH_MAX], struct mr_error *error)
{
    const char *temporary = getenv("TMPDIR");
    char folder[PATH_MAX / 2], link[PATH_MAX], target[PATH_MAX];

    if (!strpbrk(path, UNQUOTABLE))
        return 0;
    if (!temporary || temporary[0] != '/' || strpbrk(temporary, UNQUOTABLE))
        temporary = "/tmp";
    (void)snprintf(folder, sizeof(folder), "%s/memrecorder-%u-%016" PRIx64, temporary, geteuid(),
                   mr_index_hash(path, strlen(path)));
    (void)snprintf(link, sizeof(link), "%s/" MR_TRACK_LIBRARY, folder);

    int result = make_own_folder(folder);
    if (result == 0 && symlink(path, link) < 0 && errno != EEXIST)
        result = -errno;
    if (result == 0 && (!realpath(link, target) || strcmp(target, path) != 0))
        result = -EEXIST;
    if (result < 0)
        return mr_error_set_errno(error, result,
                                  "LD_PRELOAD cannot hold the space, colon or dollar sign in %s, "
                                  "and no link to it can be made in %s",
                                  path, folder);
    memcpy(path, link, sizeof(link));
    return 0;
}

/* NULL unsets it, so that a value from an outer run does not stand in for a default. */
static int put(const char *name, const char *value)
{
    return (value ? setenv(name, value, 1) : unsetenv(name)) < 0 ? -errno : 0;
}

/* Ours comes first, so that it wraps the user's allocator. A second copy would wrap itself. */
static int put_preload(const char *library)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer list = {0};
    const char *next = getenv("LD_PRELOAD");

    mr_buffer_puts(&list, library);
    for (size_t length; next && *next; next += length + (next[length] != '\0')) {
        length = strcspn(next, " :");
        if (length > 0 && !memmem(next, length, MR_TRACK_LIBRARY, strlen(MR_TRACK_LIBRARY)))
            mr_buffer_printf(&list, ":%.*s", (int)length, next);
    }
    return list.failed ? -ENOMEM : put("LD_PRELOAD", list.data);
}

int mr_library_export(const struct mr_tracking *tracking, const char *socket_name)
{
    char sample[24];

    (void)snprintf(sample, sizeof(sample), "%" PRIu64, tracking->sample_bytes);

    const char *const settings[][2] = {
        {MR_TRACK_ENV_MODE, mr_track_mode_names[tracking->mode]},
        {MR_TRACK_ENV_SAMPLE, tracking->sample_bytes ? sample : NULL},
        {MR_TRACK_ENV_THREAD, tracking->thread ? "1" : NULL},
        {MR_TRACK_ENV_SOCKET, socket_name},
    };
    int result = put_preload(tracking->library);

    for (size_t i = 0; result == 0 && i < MR_COUNT_OF(settings); i++)
        result = put(settings[i][0], settings[i][1]);
    return result;
}
