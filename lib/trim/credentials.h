/* Lets one thread of a root process act as another user for a few system calls. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Zero it to start. */
struct mr_credentials {
    bool switched;
    uid_t own_uid;
    gid_t own_gid;
};

/* Sets this thread's effective ids, unless it has them already. -EPERM unless we are root. */
int mr_credentials_switch(struct mr_credentials *credentials, uid_t uid, gid_t gid);
void mr_credentials_restore(struct mr_credentials *credentials);
