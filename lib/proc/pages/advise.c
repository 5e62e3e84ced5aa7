#include "proc/pages/advise.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "proc/privilege.h"

/* glibc 2.31 does not name it. New calls are numbered alike on all architectures. */
#ifndef SYS_process_madvise
#define SYS_process_madvise (SYS_pidfd_open + 6)
#endif

static long process_advise(int pidfd, const struct iovec *vector, size_t count, int advice)
{
    long advised = syscall(SYS_process_madvise, pidfd, vector, count, advice, 0U);

    return advised < 0 ? -errno : advised;
}

enum mr_advise_access mr_advise_test_access(int pidfd)
{
    const struct iovec nothing = {0};
    long result = process_advise(pidfd, &nothing, 1, MADV_PAGEOUT);

    if (result >= 0)
        return MR_ADVISE_ALLOWED;
    if (result == -ENOSYS || result == -EINVAL)
        return MR_ADVISE_NO_SYSCALL;
    if (result == -ESRCH)
        return MR_ADVISE_NO_MAIN_THREAD;
    if (result == -EACCES)
        return MR_ADVISE_NO_PTRACE;
    /* The kernel looks at the descriptor before any privilege; a filter answers before either. */
    if (process_advise(-1, &nothing, 1, MADV_PAGEOUT) != -EBADF)
        return MR_ADVISE_FILTERED;
    if (mr_privilege_in_user_namespace())
        return MR_ADVISE_USER_NAMESPACE;
    return mr_privilege_held(CAP_SYS_NICE) ? MR_ADVISE_FILTERED : MR_ADVISE_NO_SYS_NICE;
}

int mr_advise(int pidfd, int advice, const struct mr_span *spans, size_t count)
{
    struct iovec vector[MR_ADVISE_SPANS_MAX];
    size_t taken = 0;
    long advised;

    if (count == 0 || count > MR_ADVISE_SPANS_MAX)
        return -EINVAL;
    for (size_t i = 0; i < count; i++) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the address is the target's */
        vector[i].iov_base = (void *)(uintptr_t)spans[i].start;
        vector[i].iov_len = (size_t)(spans[i].end - spans[i].start);
    }
    advised = process_advise(pidfd, vector, count, advice);
    if (advised < 0)
        return (int)advised;
    for (; taken < count && (size_t)advised >= vector[taken].iov_len; taken++)
        advised -= (long)vector[taken].iov_len;
    return taken ? (int)taken : -EIO;
}
