#include "launch/self.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "base/macros.h"

#define THREAD_STACK_BYTES ((size_t)1024 * 1024)
#define MALLOC_THRESHOLD_BYTES (64 * 1024)

void mr_startup_hold_standard_streams(void)
{
    int fd;

    do
        fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    mr_closep(&fd);
}

void mr_startup_ignore_write_signals(void)
{
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
}

void mr_startup_prepare_to_watch(void)
{
    pthread_attr_t attributes;
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &limit);
    }
    /* A stack that is smaller than a huge page is never backed by one. */
    if (pthread_attr_init(&attributes) == 0) {
        (void)pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
        (void)pthread_setattr_default_np(&attributes);
        pthread_attr_destroy(&attributes);
    }
#ifdef __GLIBC__
    /* With one arena, a walk reuses what the last one freed. A set threshold stays fixed. */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, MALLOC_THRESHOLD_BYTES);
#endif
}

static bool is_ignored(int number)
{
    struct sigaction action;

    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

int mr_signals_open(struct mr_signals *signals)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGCHLD);
    if (!is_ignored(SIGHUP))
        sigaddset(&set, SIGHUP);
    signals->fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals->fd < 0)
        return -errno;

    /* While CHLD is ignored the kernel reaps children itself, and their status is lost. */
    signals->ignored_children = is_ignored(SIGCHLD);
    if (signals->ignored_children)
        (void)signal(SIGCHLD, SIG_DFL);

    sigaddset(&set, SIGPIPE);
    sigaddset(&set, SIGXFSZ);
    return -pthread_sigmask(SIG_BLOCK, &set, &signals->original);
}

void mr_signals_close(struct mr_signals *signals)
{
    mr_closep(&signals->fd);
}

int mr_signals_next(const struct mr_signals *signals, bool *from_terminal)
{
    struct signalfd_siginfo info;

    if (read(signals->fd, &info, sizeof(info)) != sizeof(info))
        return 0;
    *from_terminal = info.ssi_signo == SIGINT && info.ssi_code == SI_KERNEL;
    return (int)info.ssi_signo;
}

void mr_signals_restore(const struct mr_signals *signals)
{
    if (signals->ignored_children)
        (void)signal(SIGCHLD, SIG_IGN);
    pthread_sigmask(SIG_SETMASK, &signals->original, NULL);
}
