/*
 * Every libc function that starts a program. A program that the tracker would harm is started
 * without it in LD_PRELOAD, and one that will not be tracked is noted in the counts file for the
 * report.
 */
#include <alloca.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <wordexp.h>

#include "base/macros.h"
#include "track/executable.h"
#include "track/preload/environment.h"
#include "track/preload/lookup.h"
#include "track/preload/memfd.h"
#include "track/preload/tracker.h"

/*
 * Adds a program to the list of those started without the tracker. It is safe after vfork.
 * `replaces` says that the caller is about to exec the program. Returns the new entry; NULL for
 * MR_UNTRACKED_NONE, if the list has it already, or if there is no room.
 */
static struct mr_track_untracked *list_untracked(const char *path, enum mr_untracked_reason reason,
                                                 bool replaces)
{
    struct mr_counts_file *file = mr_image.file;
    const char *name = mr_base_name(path);

    if (!file || reason == MR_UNTRACKED_NONE)
        return NULL;

    const uint32_t count = MR_MIN(MR_LOAD(file->header.untracked_count), MR_TRACK_MAX_UNTRACKED);
    const bool is_child = !replaces || getpid() != file->header.pid;

    for (const struct mr_track_untracked *at = file->untracked; at < file->untracked + count; at++)
        if (MR_LOAD(at->reason) == reason && at->is_child == is_child &&
            strncmp(at->name, name, sizeof(at->name) - 1) == 0)
            return NULL;

    const uint32_t index = MR_ADD(file->header.untracked_count, 1);

    if (index >= MR_TRACK_MAX_UNTRACKED)
        return NULL;

    struct mr_track_untracked *entry = &file->untracked[index];

    entry->is_child = is_child;
    memcpy(entry->name, name, strnlen(name, sizeof(entry->name) - 1));
    MR_STORE(entry->reason, reason);
    return entry;
}

#if __GLIBC_MINOR__ < 34
int execveat(int fd, const char *path, char *const argv[], char *const envp[], int flags);
#endif

static struct {
    __typeof__(execve) *execve, *execvpe;
    __typeof__(fexecve) *fexecve;
    __typeof__(posix_spawn) *posix_spawn, *posix_spawnp;
    __typeof__(system) *system;
    __typeof__(popen) *popen;
    __typeof__(wordexp) *wordexp;
} next;

/* They are looked up at the start, since dlsym is not safe between vfork and exec. */
static void find_real_functions(void)
{
    next.execve = mr_lookup_next("execve");
    next.execvpe = mr_lookup_next("execvpe");
    next.fexecve = mr_lookup_next("fexecve");
    next.posix_spawn = mr_lookup_next_spawn("posix_spawn");
    next.posix_spawnp = mr_lookup_next_spawn("posix_spawnp");
    next.system = mr_lookup_next("system");
    next.popen = mr_lookup_next("popen");
    next.wordexp = mr_lookup_next("wordexp");
}
MR_ON_START(find_real_functions);

enum function {
    EXECVE,
    EXECVPE,
    FEXECVE,
    EXECVEAT,
    POSIX_SPAWN,
    POSIX_SPAWNP
};

/* The arguments of any of these functions, except the environment. */
struct call {
    enum function function;
    int fd; /* what `path` is relative to, or the program itself if `path` is "" */
    const char *path;
    char *const *argv;
    int flags;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static int open_program(const struct call *call)
{
    if (call->function == EXECVPE || call->function == POSIX_SPAWNP)
        return mr_executable_find(call->path, mr_environment_get("PATH"));
    if (call->path[0] || call->fd < 0)
        return mr_executable_open(call->fd, call->path);

    /* The descriptor may be an O_PATH one, which cannot be read. */
    return mr_executable_open(AT_FDCWD, mr_fd_link_of(call->fd).path);
}

/*
 * Cancellation is off here, since open and read are cancellation points and exec is not. This keeps
 * errno.
 */
static enum mr_untracked_reason check_program(const struct call *call,
                                              struct mr_preload_entry tracker)
{
    const int saved_errno = errno;
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

    int fd = call->path ? open_program(call) : -1;
    enum mr_untracked_reason reason = mr_executable_check(fd);

    if (reason == MR_UNTRACKED_NONE && fd >= 0 && !tracker.entry && mr_tracker.is_in_ld_preload)
        reason = MR_UNTRACKED_NOT_PRELOADED;
    if (!mr_executable_is_harmed(reason) && tracker.entry && !mr_environment_can_load(tracker))
        reason = MR_UNTRACKED_UNREADABLE;
    mr_closep(&fd);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    return reason;
}

static int call_next(const struct call *call, char *const envp[])
{
    switch (call->function) {
    case EXECVE:
        return next.execve(call->path, call->argv, envp);
    case EXECVPE:
        return next.execvpe(call->path, call->argv, envp);
    case FEXECVE:
        return next.fexecve(call->fd, call->argv, envp);
    case EXECVEAT:
        return (int)syscall(SYS_execveat, call->fd, call->path, call->argv, envp, call->flags);
    case POSIX_SPAWN:
    case POSIX_SPAWNP:
        break;
    }
    return (call->function == POSIX_SPAWN ? next.posix_spawn : next.posix_spawnp)(
        call->pid, call->path, call->actions, call->attributes, call->argv, envp);
}

/* The copy is on the stack, since memory that a child of vfork takes is lost to its parent. */
static int call_without_tracker(const struct call *call, char *const envp[],
                                struct mr_preload_entry tracker)
{
    size_t count = 0, kept = 0;

    while (envp[count])
        count++;

    char **copy = (char **)alloca((count + 1) * sizeof(*copy));
    char *variable = alloca(strlen(*tracker.entry) + 1);
    const bool has_others = mr_environment_remove_tracker(tracker, variable);

    for (char *const *entry = envp; *entry; entry++)
        if (entry != tracker.entry || has_others)
            copy[kept++] = entry == tracker.entry ? variable : *entry;
    copy[kept] = NULL;
    return call_next(call, copy);
}

static const char *name_of(const struct call *call)
{
    if (call->path && call->path[0])
        return call->path;
    return call->argv && call->argv[0] ? call->argv[0] : "a program";
}

/* This does not enter the tracker, as a child of vfork would leave its parent's thread inside. */
static int start_program(const struct call *call, char *const envp[])
{
    mr_tracker_start();

    const struct mr_preload_entry tracker = mr_environment_find_tracker(envp);
    const enum mr_untracked_reason reason = check_program(call, tracker);
    const bool spawns = call->function == POSIX_SPAWN || call->function == POSIX_SPAWNP;
    struct mr_track_untracked *listed = list_untracked(name_of(call), reason, !spawns);
    /* For ldd the loader only lists the program's libraries, of which the tracker is none. */
    const bool only_lists = mr_environment_value(envp, "LD_TRACE_LOADED_OBJECTS") != NULL;
    const int result = tracker.entry && (only_lists || mr_executable_is_harmed(reason))
                           ? call_without_tracker(call, envp, tracker)
                           : call_next(call, envp);

    if (result != 0 && listed)
        MR_STORE(listed->reason, MR_UNTRACKED_NONE);
    return result;
}

static int start_by_path(enum function function, const char *path, char *const argv[],
                         char *const envp[])
{
    return start_program(
        &(struct call){.function = function, .fd = AT_FDCWD, .path = path, .argv = argv}, envp);
}

MR_EXPORT int execve(const char *path, char *const argv[], char *const envp[])
{
    return start_by_path(EXECVE, path, argv, envp);
}

MR_EXPORT int execv(const char *path, char *const argv[])
{
    return start_by_path(EXECVE, path, argv, environ);
}

MR_EXPORT int execvpe(const char *file, char *const argv[], char *const envp[])
{
    return start_by_path(EXECVPE, file, argv, envp);
}

MR_EXPORT int execvp(const char *file, char *const argv[])
{
    return start_by_path(EXECVPE, file, argv, environ);
}

MR_EXPORT int fexecve(int fd, char *const argv[], char *const envp[])
{
    return start_program(&(struct call){.function = FEXECVE, .fd = fd, .path = "", .argv = argv},
                         envp);
}

MR_EXPORT int execveat(int fd, const char *path, char *const argv[], char *const envp[], int flags)
{
    return start_program(
        &(struct call){.function = EXECVEAT, .fd = fd, .path = path, .argv = argv, .flags = flags},
        envp);
}

/* `rest` has the arguments after the first, then NULL, and then the environment if `has_envp`. */
static int start_by_list(enum function function, const char *path, const char *first, va_list rest,
                         bool has_envp)
{
    size_t count = 0;
    va_list again;

    va_copy(again, rest);
    for (const char *word = first; word; word = va_arg(again, const char *))
        count++;
    va_end(again);

    char **argv = (char **)alloca((count + 1) * sizeof(*argv));

    argv[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        argv[i] = va_arg(rest, char *);
    return start_by_path(function, path, argv, has_envp ? va_arg(rest, char *const *) : environ);
}

#define DEFINE_LIST_FORM(name, function, has_envp)                             \
    MR_EXPORT int name(const char *path, const char *arg, ...)                 \
    {                                                                          \
        va_list rest;                                                          \
                                                                               \
        va_start(rest, arg);                                                   \
        const int result = start_by_list(function, path, arg, rest, has_envp); \
        va_end(rest);                                                          \
        return result;                                                         \
    }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
DEFINE_LIST_FORM(execl, EXECVE, false)
DEFINE_LIST_FORM(execle, EXECVE, true)
DEFINE_LIST_FORM(execlp, EXECVPE, false)

#define DEFINE_SPAWN(name, function)                                                            \
    MR_EXPORT int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions, \
                       const posix_spawnattr_t *attributes, char *const argv[],                 \
                       char *const envp[])                                                      \
    {                                                                                           \
        return start_program(                                                                   \
            &(struct call){function, AT_FDCWD, path, argv, 0, pid, actions, attributes}, envp); \
    }

DEFINE_SPAWN(posix_spawn, POSIX_SPAWN)
DEFINE_SPAWN(posix_spawnp, POSIX_SPAWNP)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/*
 * These start /bin/sh by a call inside libc, with `environ`. If the shell cannot load the tracker,
 * as after a change of user or root, the tracker leaves `environ` for good: other threads may be
 * reading it, so there is no moment at which it could be put back.
 */
static void prepare_shell(void)
{
    mr_tracker_start();

    const struct call shell = {.function = EXECVE, .fd = AT_FDCWD, .path = "/bin/sh"};
    const struct mr_preload_entry tracker = mr_environment_find_tracker(environ);
    const enum mr_untracked_reason reason = check_program(&shell, tracker);

    list_untracked(shell.path, reason, false);
    if (!tracker.entry || !mr_executable_is_harmed(reason))
        return;

    char *variable = malloc(strlen(*tracker.entry) + 1);

    if (variable) {
        mr_environment_remove_tracker(tracker, variable);
        MR_STORE(environ[tracker.entry - environ], variable);
    }
}

MR_EXPORT int system(const char *command)
{
    prepare_shell();
    return next.system(command);
}

MR_EXPORT FILE *popen(const char *command, const char *modes)
{
    prepare_shell();
    return next.popen(command, modes);
}

MR_EXPORT int wordexp(const char *words, wordexp_t *pwordexp, int flags)
{
    mr_tracker_start();
    if (!(flags & WRDE_NOCMD) && (strstr(words, "$(") || strchr(words, '`')))
        prepare_shell();
    return next.wordexp(words, pwordexp, flags);
}
