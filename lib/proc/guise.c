#include "proc/guise.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * These are raw system calls because the C library's change every thread. The real and saved ids
 * stay root's, so the way back is open, and the other user can neither signal nor trace us.
 */
int mr_guise_put_on(struct mr_guise *guise, uid_t uid, gid_t gid)
{
    *guise = (struct mr_guise){.own_uid = geteuid(), .own_gid = getegid()};
    if (guise->own_uid == uid && guise->own_gid == gid)
        return 0;
    if (guise->own_uid != 0)
        return -EPERM;
    guise->worn = true;
    if (syscall(SYS_setresgid, -1, gid, -1) == 0 && syscall(SYS_setresuid, -1, uid, -1) == 0)
        return 0;
    mr_guise_take_off(guise);
    return -EPERM;
}

void mr_guise_take_off(struct mr_guise *guise)
{
    if (!guise->worn)
        return;
    syscall(SYS_setresuid, -1, guise->own_uid, -1);
    syscall(SYS_setresgid, -1, guise->own_gid, -1);
    guise->worn = false;
}
