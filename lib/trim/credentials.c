#include "trim/credentials.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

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
