#include "proc/privilege.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/macros.h"
#include "proc/status.h"

/* PROC_USER_INIT_INO: the kernel gives the first user namespace a fixed number. */
#define INITIAL_USER_NAMESPACE 0xEFFFFFFDU

bool mr_privilege_held(unsigned capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    return syscall(SYS_capget, &header, sets) == 0 &&
           sets[capability / 32].effective & 1U << capability % 32;
}

bool mr_privilege_in_user_namespace(void)
{
    struct stat status;

    return stat("/proc/self/ns/user", &status) == 0 && status.st_ino != INITIAL_USER_NAMESPACE;
}

int mr_privilege_yama_scope(void)
{
    char text[8];

    if (mr_io_read_file(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", text, sizeof text) <= 0)
        return 0;
    return text[0] - '0';
}

const char *mr_privilege_memory_remedy(void)
{
    switch (mr_privilege_yama_scope()) {
    case 1:
        return "Launch it with 'memrecorder -- CMD', or run with sudo or CAP_SYS_PTRACE.";
    case 3:
        return "kernel.yama.ptrace_scope is 3, which only a reboot undoes.";
    default:
        return "Run with sudo, or with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH.";
    }
}

const char *mr_privilege_smaps_remedy(const struct mr_process *process)
{
    struct mr_status status;

    if (mr_privilege_held(CAP_SYS_PTRACE))
        return mr_privilege_held(CAP_DAC_READ_SEARCH) || mr_privilege_held(CAP_DAC_OVERRIDE)
                   ? "Your capabilities are not enough: a security module or a user namespace may "
                     "be in the way."
                   : "Run with CAP_DAC_READ_SEARCH as well as CAP_SYS_PTRACE.";
    if (geteuid() == 0)
        return "Run with CAP_SYS_PTRACE, which root lacks here.";
    /* A user's own process refuses too if it is not dumpable, or has more capabilities. */
    if (mr_status_read(process, &status) == 0 && status.uid == geteuid())
        return "Run as root or with CAP_SYS_PTRACE.";
    return "Run as its user, as root, or with CAP_SYS_PTRACE.";
}

static _Noreturn void run_child(int socket_fd)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    char byte = 0;

    /* File capabilities on our binary make us undumpable, which an ordinary target is not. */
    if (syscall(SYS_capset, &header, none) == 0)
        prctl(PR_SET_DUMPABLE, 1L, 0L, 0L, 0L);
    _exit(write(socket_fd, &byte, 1) != 1 || read(socket_fd, &byte, 1) != 0);
}

int mr_idle_child_start(struct mr_idle_child *child)
{
    int ends[2], result;
    char byte;
    pid_t pid;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    pid = fork();
    if (pid == 0) {
        close(ends[0]);
        run_child(ends[1]);
    }
    result = -errno;
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return result;
    }
    *child = (struct mr_idle_child){pid, ends[0]};
    return read(ends[0], &byte, 1) == 1 ? 0 : -ECHILD;
}

void mr_idle_child_stop(struct mr_idle_child *child)
{
    if (!child->pid)
        return;
    mr_closep(&child->socket_fd);
    waitpid(child->pid, NULL, 0);
    child->pid = 0;
}
