#include "track/preload_obstacle.h"

#include <fcntl.h>

#include "track/executable.h"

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
