/* Calls process_madvise(2), and tells apart the many reasons why it may be refused. */
#pragma once

#include "model/space.h"

/* The kernel takes 1,024 spans in one call, but may hold the mmap lock across them all. */
#define MR_ADVISE_SPANS_MAX 256

/* Whether we may advise a process, and if not, why. */
enum mr_advise_access {
    MR_ADVISE_ALLOWED,
    MR_ADVISE_NO_SYSCALL,
    MR_ADVISE_FILTERED, /* by seccomp, or a security module */
    MR_ADVISE_NO_SYS_NICE,
    MR_ADVISE_USER_NAMESPACE,
    MR_ADVISE_NO_PTRACE,
    MR_ADVISE_NO_MAIN_THREAD, /* the kernel reaches the address space only through that one */
};

/* Tests access by advising no bytes, which runs every check and touches no page. */
enum mr_advise_access mr_advise_test_access(int pidfd);

/*
 * Gives `advice` on page-aligned spans of under 2 GiB in all. The kernel stops at the first that
 * it refuses, so this returns how many it took: at least one, or the negative errno of the first.
 * That a span was taken does not mean that any page moved.
 */
int mr_advise(int pidfd, int advice, const struct mr_span *spans, size_t count);
