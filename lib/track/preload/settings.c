#include "track/preload/settings.h"

#include <string.h>

#include "track/preload/environment.h"
#include "track/shared.h"

#define MAX_SAMPLE_BYTES (UINT64_C(1) << 40)

static const char *variable(const char *name)
{
    return mr_environment_get(name) ?: "";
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
