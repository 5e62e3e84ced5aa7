/* What the environment asks for. A value that makes no sense gives the default. */
#pragma once

#include <stdint.h>
#include <sys/un.h>

struct mr_settings {
    uint32_t mode;
    uint64_t sample_bytes;                                     /* 0 in summary mode */
    char socket[sizeof((struct sockaddr_un){0}.sun_path) - 1]; /* or "" */
};

struct mr_settings mr_settings_read(void);
