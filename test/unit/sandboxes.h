/* For tests that start a sandbox. Include it after cmocka.h. */
#pragma once

#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "proc/privilege.h"

static inline void need_sandbox(void)
{
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) < 0 && errno != EFAULT) {
        print_message("needs seccomp filters, which an emulator lacks\n");
        skip();
    }
    if (geteuid() == 0 && !(mr_privilege_held(CAP_SETUID) && mr_privilege_held(CAP_SETGID) &&
                            mr_privilege_held(CAP_KILL))) {
        print_message("needs CAP_SETUID, CAP_SETGID and CAP_KILL as root\n");
        skip();
    }
}

/* Counts zombies too, and the children of every thread. */
static inline bool has_child(void)
{
    siginfo_t info;

    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}
