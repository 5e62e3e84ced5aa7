/* Asks the kernel whether memory can be read, where a fault would kill the program. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MR_READABLE_PAGE ((uintptr_t)4096) /* no real page is smaller */

static inline uintptr_t mr_readable_page_of(uintptr_t address)
{
    return address & ~(MR_READABLE_PAGE - 1);
}

/*
 * The call copies the mask in before it refuses the operation, so it changes nothing. Unlike
 * mincore() it sees protection, and unlike process_vm_readv() every seccomp filter allows it.
 */
static inline bool mr_readable(uintptr_t address)
{
    const int saved = errno;
    const bool readable =
        syscall(SYS_rt_sigprocmask, -1, mr_readable_page_of(address), 0, sizeof(uint64_t)) < 0 &&
        errno == EINVAL;

    errno = saved;
    return readable;
}
