#include "proc/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/worker.h"
#include "proc/privilege.h"

#define STEP (100 * MR_MILLISECOND)
#define REAP_STEPS 20

/*
 * libc holds its allocator's locks across a fork, and AddressSanitizer does not, so the child can
 * inherit one that another thread held. There the child first allocates every size up to
 * PROBED_BYTES, and one that hangs in that is replaced.
 */
#ifdef __SANITIZE_ADDRESS__
#define PROBED_BYTES MR_MIB
#define START_TRIES 30
#else
#define PROBED_BYTES 1
#define START_TRIES 1
#endif
#define START_TIMEOUT (30 * MR_SECOND / START_TRIES)

/* The child's side. Each part of the confinement returns false with errno set. */

#if defined(__x86_64__) && defined(__LP64__)
#define ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__AARCH64EL__)
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)
#define ALLOW(call)                                        \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

/* newfstatat is left out, as it takes a path. libelf does without the size of a file. */
static bool filter_calls(void)
{
#ifdef ARCHITECTURE
    struct sock_filter filter[] = {
        LOAD(arch),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE, 1, 0),
        REFUSE,
        LOAD(nr),
        ALLOW(recvmsg),
        ALLOW(write), /* unlike sendmsg, it cannot pass a descriptor */
        ALLOW(pread64),
        ALLOW(fstat),
        ALLOW(close),
        ALLOW(brk),
        ALLOW(mmap),
        ALLOW(mprotect),
        ALLOW(mremap),
        ALLOW(munmap),
        ALLOW(madvise),
        ALLOW(futex),
        ALLOW(sysinfo),     /* for glibc's qsort */
        ALLOW(sigaltstack), /* for AddressSanitizer's longjmp */
        ALLOW(exit),
        ALLOW(exit_group),
        REFUSE,
    };
    const struct sock_fprog program = {MR_COUNT_OF(filter), filter};

    return prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0 &&
           syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0;
#else
    errno = ENOSYS;
    return false;
#endif
}

static int close_unless_kept(void *context, int fd)
{
    const int *kept = context;

    if (fd != kept[0] && fd != kept[1])
        close(fd);
    return 0;
}

static bool close_all_but(int socket_fd)
{
    MR_CLEANUP(mr_closep) int folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY);

    return folder >= 0 &&
           mr_io_each_number(folder, close_unless_kept, (int[]){socket_fd, folder}) == 0;
}

/* glibc and musl disagree on the sign of `resource`, and this type converts to either. */
static bool lower_limit(uint8_t resource, rlim_t value)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) < 0)
        return false;
    limit.rlim_cur = limit.rlim_max = MR_MIN(limit.rlim_cur, value);
    return setrlimit(resource, &limit) == 0;
}

static bool set_limits(void)
{
    char pages[32];

    /* A program with file capabilities may not open this, and RLIMIT_AS holds without it. */
    MR_CLEANUP(mr_closep) int score = open("/proc/self/oom_score_adj", O_WRONLY);
    if (score >= 0)
        (void)mr_io_write_all(score, "1000", 4);

    if (mr_io_read_file(AT_FDCWD, "/proc/self/statm", pages, sizeof pages) < 0)
        return false;
    const rlim_t size = strtoull(pages, NULL, 10) * (rlim_t)sysconf(_SC_PAGESIZE);
    return lower_limit(RLIMIT_AS, size + MR_SANDBOX_MEMORY) &&
           lower_limit(RLIMIT_CPU, MR_SANDBOX_CPU_SECONDS);
}

/*
 * A container's root may be unable to become nobody, or to kill a child that has. It then keeps its
 * id, which is of no use without capabilities and without a call that takes a path or a pid.
 */
static bool leave_root(void)
{
    const unsigned id = MR_SANDBOX_NOBODY;

    if ((getuid() != 0 && geteuid() != 0) || !mr_privilege_held(CAP_KILL))
        return true;
    return (setgroups(0, NULL) == 0 && setresgid(id, id, id) == 0 && setresuid(id, id, id) == 0) ||
           errno == EPERM || errno == EINVAL;
}

static bool drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    return syscall(SYS_capset, &header, none) == 0;
}

/* Returns what failed, or NULL. A change of user resets both prctl settings, so they follow it. */
static const char *confine(int socket_fd, pid_t parent)
{
    if (!close_all_but(socket_fd))
        return "close its descriptors";
    if (!set_limits())
        return "set its limits";
    if (!leave_root())
        return "become the user nobody";
    if (!drop_capabilities())
        return "drop its capabilities";
    if (prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L) < 0)
        return "forbid tracing";
    if (prctl(PR_SET_PDEATHSIG, (long)SIGKILL, 0L, 0L, 0L) < 0 || getppid() != parent)
        return "end with its parent";
    return filter_calls() ? NULL : "install its seccomp filter";
}

/* The first message. The child has parsed nothing yet, so the parent may follow the pointer. */
struct greeting {
    const char *failed; /* NULL if the child is confined */
    long cause;
};

static _Noreturn void run_child(int socket_fd, pid_t parent, void (*serve)(int socket_fd))
{
    const char *failed = confine(socket_fd, parent);
    const struct greeting greeting = {failed, errno};

    for (size_t size = 1; size < PROBED_BYTES; size += size / 16 + 1) {
        void *volatile block = malloc(size);
        free(block);
    }
    mr_sandbox_child_send(socket_fd, &greeting, sizeof greeting);
    if (!failed)
        serve(socket_fd);
    _exit(EXIT_FAILURE);
}

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

void mr_sandbox_child_receive(int socket_fd, void *bytes, size_t size, int *fd)
{
    union control control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};

    if (TEMP_FAILURE_RETRY(recvmsg(socket_fd, &message, 0)) <= 0)
        _exit(EXIT_SUCCESS);
    *fd = -1;
    if (control.header.cmsg_len == CMSG_LEN(sizeof *fd))
        memcpy(fd, CMSG_DATA(&control.header), sizeof *fd);
}

void mr_sandbox_child_send(int socket_fd, const void *bytes, size_t size)
{
    if (mr_io_write_all(socket_fd, bytes, size) < 0)
        _exit(EXIT_FAILURE);
}

/* The parent's side. */

struct birth {
    void (*serve)(int socket_fd);
    int socket_fd;
    sem_t done;
    struct mr_process child;
    int result;
};

/*
 * PR_SET_PDEATHSIG acts when the thread that forked exits, and the pool's threads come and go. This
 * one lasts as long as the child, which inherits its blocked signals. It returns the child's CPU
 * time in microseconds.
 */
static void *keep_child(void *argument)
{
    struct birth *birth = argument;
    struct rusage usage = {0};
    const pid_t parent = getpid(), pid = fork();

    if (pid == 0)
        run_child(birth->socket_fd, parent, birth->serve);
    birth->child = (struct mr_process){
        .pid = pid, .pidfd = pid < 0 ? -1 : (int)syscall(SYS_pidfd_open, pid, 0), .dir_fd = -1};
    birth->result =
        birth->child.pidfd < 0 ? -errno : -clock_getcpuclockid(pid, &birth->child.cpu_clock);
    sem_post(&birth->done);

    if (pid > 0)
        TEMP_FAILURE_RETRY(wait4(pid, NULL, 0, &usage));
    return (void *)(intptr_t)((usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 +
                              usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

static int send_signal(const struct mr_sandbox *sandbox, int number)
{
    return syscall(SYS_pidfd_send_signal, sandbox->child.pidfd, number, NULL, 0) < 0 ? -errno : 0;
}

static int await_greeting(struct mr_sandbox *sandbox, struct mr_error *error)
{
    struct greeting greeting = {0};
    int64_t time_left = START_TIMEOUT;
    const ssize_t length = mr_sandbox_receive(sandbox, &greeting, sizeof greeting, &time_left);

    if (length < 0)
        return mr_error_set_errno(error, (int)length, "cannot start");
    if (greeting.failed)
        return mr_error_set_errno(error, (int)-greeting.cause ?: -EPERM, "cannot %s",
                                  greeting.failed);
    return 0;
}

static int try_to_start(struct mr_sandbox *sandbox, void (*serve)(int socket_fd),
                        struct mr_error *error)
{
    pthread_t keeper;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return mr_error_set_errno(error, -errno, "cannot get a socket");

    struct birth birth = {.serve = serve, .socket_fd = ends[1]};
    sem_init(&birth.done, 0, 0);
    int result = mr_thread_start(&keeper, keep_child, &birth);
    if (result == 0) {
        TEMP_FAILURE_RETRY(sem_wait(&birth.done));
        result = birth.result;
        if (result < 0)
            pthread_detach(keeper); /* a child without a pidfd ends when its socket closes */
    }
    sem_destroy(&birth.done);
    close(ends[1]);
    if (result < 0) {
        close(ends[0]);
        return mr_error_set_errno(error, result, "cannot be forked");
    }

    *sandbox = (struct mr_sandbox){.child = birth.child, .socket_fd = ends[0], .keeper = keeper};
    result = await_greeting(sandbox, error);
    if (result < 0)
        mr_sandbox_stop(sandbox);
    return result;
}

int mr_sandbox_start(struct mr_sandbox *sandbox, void (*serve)(int socket_fd),
                     struct mr_error *error)
{
    int result = -ETIMEDOUT;

    for (int i = 0; i < START_TRIES && result == -ETIMEDOUT; i++)
        result = try_to_start(sandbox, serve, error);
    return result;
}

static void charge_cpu(struct mr_sandbox *sandbox, int64_t total)
{
    if (total <= sandbox->charged_cpu)
        return;
    mr_clock_add_child_cpu(total - sandbox->charged_cpu);
    sandbox->charged_cpu = total;
}

void mr_sandbox_stop(struct mr_sandbox *sandbox)
{
    struct pollfd exited = {.fd = sandbox->child.pidfd, .events = POLLIN};
    void *microseconds = NULL;

    if (sandbox->child.pid <= 0)
        return;
    close(sandbox->socket_fd);
    (void)send_signal(sandbox, SIGKILL);
    for (int i = 0; i < REAP_STEPS && !exited.revents; i++)
        (void)poll(&exited, 1, STEP / MR_MILLISECOND);

    /* A file system can keep a killed process from exiting. The keeper then reaps it later. */
    if (exited.revents)
        pthread_join(sandbox->keeper, &microseconds);
    else
        pthread_detach(sandbox->keeper);
    charge_cpu(sandbox, (intptr_t)microseconds * MR_MICROSECOND);
    close(sandbox->child.pidfd);
    *sandbox = (struct mr_sandbox){0};
}

int mr_sandbox_send(const struct mr_sandbox *sandbox, const void *bytes, size_t size, int fd)
{
    union control control = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)bytes, size}, .msg_iovlen = 1};

    if (fd >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof fd);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    if (sendmsg(sandbox->socket_fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0)
        return 0;
    return errno == ECONNRESET ? -EPIPE : -errno;
}

ssize_t mr_sandbox_receive(struct mr_sandbox *sandbox, void *bytes, size_t size, int64_t *time_left)
{
    struct pollfd fds[] = {{.fd = sandbox->socket_fd, .events = POLLIN},
                           {.fd = sandbox->child.pidfd, .events = POLLIN}};

    for (; *time_left > 0; *time_left -= STEP) {
        const int ready = poll(fds, MR_COUNT_OF(fds), STEP / MR_MILLISECOND);

        if (!fds[1].revents) /* after an exit, the pid may be another's */
            charge_cpu(sandbox, mr_process_cpu_time(&sandbox->child));
        if (ready <= 0)
            continue;

        const ssize_t length = recv(sandbox->socket_fd, bytes, size, MSG_DONTWAIT | MSG_TRUNC);
        return length <= 0 ? -EPIPE : (size_t)length > size ? -EMSGSIZE : length;
    }
    return -ETIMEDOUT;
}
