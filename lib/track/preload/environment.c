#include "track/preload/environment.h"

#include <alloca.h>
#include <limits.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include "track/preload/state.h"

#define PRELOAD "LD_PRELOAD="
#define SEPARATORS " :"
#define SAMPLE_BYTES_MAX (UINT64_C(1) << 40)

/* The loader points this at the kernel's argc, which argv and the environment follow. */
extern uintptr_t *mr_first_stack __asm__("__libc_stack_end");

/* `environ` is set by libc's constructor, which a program's preinit functions precede. */
static char **first_environment(void)
{
    return environ ? environ : (char **)(mr_first_stack + 1 + mr_first_stack[0] + 1);
}

const char *mr_environment_value(char *const variables[], const char *name)
{
    const size_t length = strlen(name);

    for (char *const *entry = variables; entry && *entry; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    return NULL;
}

/* This avoids getenv: some programs, such as bash, define their own, which is not ready yet. */
const char *mr_environment_get(const char *name)
{
    return mr_environment_value(mr_tracker.stage == MR_STARTED ? environ : first_environment(),
                                name);
}

static bool is_tracker(const char *path, size_t length)
{
    const char *slash = memrchr(path, '/', length), *name = slash ? slash + 1 : path;
    const size_t name_length = (size_t)(path + length - name);

    return name_length == strlen(mr_tracker.library.name) &&
           memcmp(name, mr_tracker.library.name, name_length) == 0;
}

struct mr_preload_entry mr_environment_find_tracker(char *const variables[])
{
    char *const *last = NULL; /* the one that the loader takes */

    for (char *const *entry = variables; entry && *entry; entry++)
        if (strncmp(*entry, PRELOAD, strlen(PRELOAD)) == 0)
            last = entry;
    for (const char *path = last ? *last + strlen(PRELOAD) : ""; *path;) {
        const size_t length = strcspn(path, SEPARATORS);

        if (length > 0 && is_tracker(path, length))
            return (struct mr_preload_entry){last, path, length};
        path += length + (path[length] != '\0');
    }
    return (struct mr_preload_entry){0};
}

/* access() leaves out the capabilities of a user other than root, which an exec takes away too. */
bool mr_environment_can_load(struct mr_preload_entry tracker)
{
    /* The loader searches for a bare name, and expands $LIB and the like. */
    if (!memchr(tracker.path, '/', tracker.length) || memchr(tracker.path, '$', tracker.length) ||
        tracker.length >= PATH_MAX)
        return true;

    char *path = alloca(tracker.length + 1);

    memcpy(path, tracker.path, tracker.length);
    path[tracker.length] = '\0';
    return access(path, R_OK) == 0;
}

bool mr_environment_remove_tracker(struct mr_preload_entry tracker, char *copy)
{
    const char *rest = tracker.path + tracker.length;
    const size_t before = (size_t)(tracker.path - *tracker.entry);
    const char *libraries = copy + strlen(PRELOAD);

    rest += strspn(rest, SEPARATORS);
    memcpy(copy, *tracker.entry, before);
    memcpy(copy + before, rest, strlen(rest) + 1);
    return libraries[strspn(libraries, SEPARATORS)] != '\0';
}

static uint64_t parse_sample_bytes(const char *text)
{
    uint64_t bytes = 0;

    for (; *text >= '0' && *text <= '9' && bytes <= SAMPLE_BYTES_MAX; text++)
        bytes = bytes * 10 + (uint64_t)(*text - '0');
    return *text || bytes == 0 || bytes > SAMPLE_BYTES_MAX ? MR_TRACK_DEFAULT_SAMPLE_BYTES : bytes;
}

void mr_environment_read_settings(void)
{
    const char *socket = mr_environment_get(MR_TRACK_ENV_SOCKET) ?: "";

    mr_tracker.mode = MR_TRACK_SUMMARY;
    if (strcmp(mr_environment_get(MR_TRACK_ENV_MODE) ?: "", "detail") == 0) {
        mr_tracker.mode = MR_TRACK_DETAIL;
        mr_tracker.sample_bytes = parse_sample_bytes(mr_environment_get(MR_TRACK_ENV_SAMPLE) ?: "");
    }
    if (strlen(socket) < sizeof(mr_tracker.socket))
        memcpy(mr_tracker.socket, socket, strlen(socket) + 1);
    mr_tracker.is_in_ld_preload = mr_environment_find_tracker(first_environment()).entry != NULL;
}
