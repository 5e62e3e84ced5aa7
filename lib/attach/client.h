/*
 * What the clients of the runtimes' diagnostic interfaces share. Their messages call the process
 * "it", and end without a full stop.
 */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/deadline.h"
#include "base/error.h"
#include "model/snapshot.h"
#include "proc/process.h"

#define MR_ATTACH_REPLY_MAX ((size_t)64 * 1024)

/* Lets one thread of a root process act as another user for a while. Zero it to start. */
struct mr_credentials {
    bool switched;
    uid_t own_uid;
    gid_t own_gid;
};

/* Sets this thread's effective ids, unless it has them already. -EPERM unless we are root. */
int mr_credentials_switch(struct mr_credentials *credentials, uid_t uid, gid_t gid);
void mr_credentials_restore(struct mr_credentials *credentials);

/* Sends a short message whole. 0 or -EPIPE. */
int mr_attach_send(int fd, const void *bytes, size_t length, struct mr_error *error);

/*
 * Waits for more bytes on a non-blocking socket, and appends them. -EPIPE: the other end has hung
 * up. -ETIMEDOUT. -EMSGSIZE: `reply` is past MR_ATTACH_REPLY_MAX.
 */
int mr_attach_receive(int fd, struct mr_deadline deadline, struct mr_buffer *reply,
                      struct mr_error *error);

int mr_attach_fail_with_timeout(struct mr_error *error);
