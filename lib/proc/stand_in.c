#include "proc/stand_in.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/macros.h"

static _Noreturn void stand(int tether)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    char byte = 0;

    /* File capabilities on our binary make us undumpable, which an ordinary target is not. */
    if (syscall(SYS_capset, &header, none) == 0)
        prctl(PR_SET_DUMPABLE, 1L, 0L, 0L, 0L);
    _exit(write(tether, &byte, 1) != 1 || read(tether, &byte, 1) != 0);
}

int mr_stand_in_start(struct mr_stand_in *stand_in)
{
    int ends[2], result;
    char byte;
    pid_t pid;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    pid = fork();
    if (pid == 0) {
        close(ends[0]);
        stand(ends[1]);
    }
    result = -errno;
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return result;
    }
    *stand_in = (struct mr_stand_in){pid, ends[0]};
    return read(ends[0], &byte, 1) == 1 ? 0 : -ECHILD;
}

void mr_stand_in_stop(struct mr_stand_in *stand_in)
{
    if (!stand_in->pid)
        return;
    mr_closep(&stand_in->tether);
    waitpid(stand_in->pid, NULL, 0);
    stand_in->pid = 0;
}
