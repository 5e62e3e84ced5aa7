#include "attach/client.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define POLL_MILLISECONDS 20

/*
 * These are raw system calls because the C library's change every thread. The real and saved ids
 * stay root's, so the way back is open, and the other user can neither signal nor trace us.
 */
int mr_credentials_switch(struct mr_credentials *credentials, uid_t uid, gid_t gid)
{
    *credentials = (struct mr_credentials){.own_uid = geteuid(), .own_gid = getegid()};
    if (credentials->own_uid == uid && credentials->own_gid == gid)
        return 0;
    if (credentials->own_uid != 0)
        return -EPERM;
    credentials->switched = true;
    if (syscall(SYS_setresgid, -1, gid, -1) == 0 && syscall(SYS_setresuid, -1, uid, -1) == 0)
        return 0;
    mr_credentials_restore(credentials);
    return -EPERM;
}

void mr_credentials_restore(struct mr_credentials *credentials)
{
    if (!credentials->switched)
        return;
    syscall(SYS_setresuid, -1, credentials->own_uid, -1);
    syscall(SYS_setresgid, -1, credentials->own_gid, -1);
    credentials->switched = false;
}

static int fail_with_hangup(struct mr_error *error)
{
    return mr_error_set(error, -EPIPE, "it hung up without an answer");
}

int mr_attach_fail_with_timeout(struct mr_error *error)
{
    return mr_error_set(error, -ETIMEDOUT,
                        "it did not answer in time. It may be paused or serving another tool, and "
                        "may still act on the request");
}

int mr_attach_send(int fd, const void *bytes, size_t length, struct mr_error *error)
{
    return send(fd, bytes, length, MSG_NOSIGNAL) == (ssize_t)length ? 0 : fail_with_hangup(error);
}

int mr_attach_receive(int fd, struct mr_deadline deadline, struct mr_buffer *reply,
                      struct mr_error *error)
{
    char bytes[4096];
    ssize_t got;

    while ((got = read(fd, bytes, sizeof bytes)) < 0 && (errno == EAGAIN || errno == EINTR)) {
        if (mr_deadline_has_passed(deadline))
            return mr_attach_fail_with_timeout(error);
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, POLL_MILLISECONDS);
    }
    if (got <= 0)
        return fail_with_hangup(error);
    mr_buffer_append(reply, bytes, (size_t)got);
    if (reply->length > MR_ATTACH_REPLY_MAX)
        return mr_error_set(error, -EMSGSIZE, "its answer is longer than %zu KiB",
                            MR_ATTACH_REPLY_MAX / 1024);
    return reply->failed ? mr_error_set(error, -ENOMEM, "out of memory") : 0;
}
