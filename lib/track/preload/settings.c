#include "track/preload/settings.h"

#include <string.h>
#include <unistd.h>

#include "track/shared.h"

#define MAX_SAMPLE_BYTES (UINT64_C(1) << 40)

/* The loader's: where the kernel left argc, then argv and the environment, each ended by NULL. */
extern uintptr_t *mr_first_stack __asm__("__libc_stack_end");

/* `environ` is set by libc's constructor, which a program's preinit functions precede. */
static char **environment(void)
{
    return environ ? environ : (char **)(mr_first_stack + 1 + mr_first_stack[0] + 1);
}

/* Not getenv: some programs, bash among them, have their own, which is not ready yet. */
static const char *variable(const char *name)
{
    size_t length = strlen(name);

    for (char **entry = environment(); *entry; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    return "";
}

static uint64_t sample_bytes(const char *text)
{
    uint64_t bytes = 0;

    for (; *text >= '0' && *text <= '9' && bytes <= MAX_SAMPLE_BYTES; text++)
        bytes = bytes * 10 + (uint64_t)(*text - '0');
    return *text || bytes == 0 || bytes > MAX_SAMPLE_BYTES ? MR_TRACK_DEFAULT_SAMPLE_BYTES : bytes;
}

struct mr_settings mr_settings_read(void)
{
    const char *socket = variable(MR_TRACK_ENV_SOCKET);
    struct mr_settings settings = {.mode = MR_TRACK_SUMMARY};

    if (strcmp(variable(MR_TRACK_ENV_MODE), "detail") == 0) {
        settings.mode = MR_TRACK_DETAIL;
        settings.sample_bytes = sample_bytes(variable(MR_TRACK_ENV_SAMPLE));
    }
    if (strlen(socket) < sizeof(settings.socket))
        memcpy(settings.socket, socket, strlen(socket) + 1);
    return settings;
}
