#include "daemon/notify.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "daemon/log.h"

/* The name is a path, or an abstract one after '@'. */
static int send_to(const char *name, const char *state)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const size_t length = strlen(name);

    if (name[0] != '/' && name[0] != '@')
        return -EAFNOSUPPORT;
    if (length >= sizeof(address.sun_path))
        return -ENAMETOOLONG;
    memcpy(address.sun_path, name, length);
    if (name[0] == '@')
        address.sun_path[0] = '\0';

    MR_CLEANUP(mr_closep) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || sendto(fd, state, strlen(state), MSG_NOSIGNAL, (struct sockaddr *)&address,
                         (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) < 0)
        return -errno;
    return 0;
}

static void notify(const char *state)
{
    const char *name = getenv("NOTIFY_SOCKET");
    const int result = name && name[0] ? send_to(name, state) : 0;

    if (result < 0)
        daemon_log(DAEMON_LOG_WARNING, "cannot notify the service manager at %s: %s", name,
                   strerror(-result));
}

void daemon_notify_ready(void)
{
    notify("READY=1");
}

void daemon_notify_reloading(void)
{
    char state[64];

    (void)snprintf(state, sizeof(state), "RELOADING=1\nMONOTONIC_USEC=%" PRId64,
                   mr_clock_now() / MR_MICROSECOND);
    notify(state);
}

void daemon_notify_stopping(void)
{
    notify("STOPPING=1");
}
