#include "track/library.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/containers.h"
#include "proc/elf.h"
#include "track/executable.h"

#define UNQUOTABLE " :$"

/* The library's folder from the program's: in a build, an installation and a sanitized build. */
static const char *const folders[] = {".", "../lib/memrecorder", ".."};

/* Given a bad file, the loader would only print a message in each process, and run it untracked. */
static int check_library(const char *path, struct mr_error *error)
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

/* For a program in /tmp/x, ".." is a folder where anyone can leave a library. */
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
        return check_library(path, error);
    }
    if (!realpath("/proc/self/exe", folder))
        return mr_error_set_errno(error, -errno, "cannot look for %s beside this program; set %s",
                                  MR_TRACK_LIBRARY, MR_LIBRARY_VARIABLE);
    *strrchr(folder, '/') = '\0';
    for (size_t i = 0; i < MR_COUNT_OF(folders); i++) {
        char candidate[PATH_MAX + 64];

        (void)snprintf(candidate, sizeof(candidate), "%s/%s/" MR_TRACK_LIBRARY, folder, folders[i]);
        if (realpath(candidate, path) && is_trusted(path))
            return check_library(path, error);
    }
    return mr_error_set(error, -ENOENT,
                        "cannot find %s in %s or %s/%s: run 'make install', or set %s to its path",
                        MR_TRACK_LIBRARY, folder, folder, folders[1], MR_LIBRARY_VARIABLE);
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

/* NULL unsets the variable, so that a value from an outer run does not replace a default. */
static int set_variable(const char *name, const char *value)
{
    return (value ? setenv(name, value, 1) : unsetenv(name)) < 0 ? -errno : 0;
}

/* The tracker goes first, so that it wraps the user's allocator. Any other copy is dropped. */
static int set_preload(const char *library)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer list = {0};
    const char *next = getenv("LD_PRELOAD");

    mr_buffer_puts(&list, library);
    for (size_t length; next && *next; next += length + (next[length] != '\0')) {
        length = strcspn(next, " :");
        if (length > 0 && !memmem(next, length, MR_TRACK_LIBRARY, strlen(MR_TRACK_LIBRARY)))
            mr_buffer_printf(&list, ":%.*s", (int)length, next);
    }
    return list.failed ? -ENOMEM : set_variable("LD_PRELOAD", list.data);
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
    int result = set_preload(tracking->library);

    for (size_t i = 0; result == 0 && i < MR_COUNT_OF(settings); i++)
        result = set_variable(settings[i][0], settings[i][1]);
    return result;
}

static const struct mr_preload_obstacle obstacles[MR_UNTRACKED_REASON_COUNT] = {
    [MR_UNTRACKED_STATIC] =
        {"track_static",
         "is statically linked, so no loader puts the tracker into it. Link it dynamically",
         "statically linked"},
    [MR_UNTRACKED_PRIVILEGES] =
        {"track_setuid",
         "is setuid or setgid, or has file capabilities, so the loader ignores LD_PRELOAD. Run a "
         "plain copy of it",
         "setuid"},
    [MR_UNTRACKED_NOT_PRELOADED] =
        {"track_absent",
         "was started without the tracker in LD_PRELOAD. Have its parent keep that variable",
         "LD_PRELOAD dropped"},
    [MR_UNTRACKED_WORD_SIZE] =
        {"track_word_size",
         "is built for another word size or processor than the tracker, which it cannot load",
         "another word size or processor"},
    [MR_UNTRACKED_LIBC] =
        {"track_libc",
         "uses musl, or an older glibc than the tracker was built with. The tracker needs glibc, "
         "and runs on the version that built it or a newer one",
         "another C library"},
    [MR_UNTRACKED_SANITIZER] =
        {"track_own_malloc",
         "is built with a sanitizer, which allows no malloc ahead of its own. Use a plain build",
         "built with a sanitizer"},
    [MR_UNTRACKED_UNREADABLE] =
        {"track_absent",
         "cannot read the tracker's library, as its user or from its root directory. Put the "
         "library where it can",
         "cannot read the library"},
    [MR_UNTRACKED_OWN_MALLOC] = {"track_own_malloc", "has a malloc ahead of the tracker's",
                                 "a malloc of its own"},
};

const struct mr_preload_obstacle *mr_preload_obstacle_of_reason(uint32_t reason)
{
    return reason != MR_UNTRACKED_NONE && reason < MR_COUNT_OF(obstacles) ? &obstacles[reason]
                                                                          : NULL;
}

static enum mr_untracked_reason check_command(const char *name)
{
    MR_CLEANUP(mr_closep) int fd = mr_executable_find(name, getenv("PATH"));

    return mr_executable_check(fd);
}

const struct mr_preload_obstacle *mr_preload_obstacle_of_command(const char *name)
{
    return mr_preload_obstacle_of_reason(check_command(name));
}

bool mr_preload_harms_command(const char *name)
{
    return mr_executable_is_harmed(check_command(name));
}

const struct mr_preload_obstacle *mr_preload_obstacle_of_process(const struct mr_process *process)
{
    MR_CLEANUP(mr_closep) int fd = mr_process_open_file(process, "exe", O_RDONLY | O_NONBLOCK);

    return mr_preload_obstacle_of_reason(mr_executable_check(fd));
}
