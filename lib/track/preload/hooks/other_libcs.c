/*
 * A static program, or one that makes its own system calls, passes LD_PRELOAD on unchecked. These
 * symbols let a program of musl's, or one with AddressSanitizer, start all the same.
 */
#include <stdio.h>

#include "track/preload/lookup.h"

/*
 * musl's loader takes a library that defines both `stdin` and `__libc_start_main` for a second
 * libc, and skips it. versions.map gives them a version that nothing linked with glibc asks for.
 * dlsym ignores versions, so they stand for glibc's all the same.
 */
extern char mr_glibc_stdin[] __asm__("_IO_2_1_stdin_");
MR_EXPORT FILE *stdin = (FILE *)mr_glibc_stdin;

typedef int start_function(void *main, int argc, char **argv, void *init, void *fini,
                           void *loader_fini, void *stack_end);

MR_EXPORT start_function mr_start_main __asm__("__libc_start_main");

int mr_start_main(void *main, int argc, char **argv, void *init, void *fini, void *loader_fini,
                  void *stack_end)
{
    start_function *next = mr_lookup_next("__libc_start_main");

    return next(main, argc, argv, init, fini, loader_fini, stack_end);
}

/* AddressSanitizer would exit because it is not the first library. The tracker passes calls on. */
MR_EXPORT const char *mr_asan_options(void) __asm__("__asan_default_options");

const char *mr_asan_options(void)
{
    return "verify_asan_link_order=0";
}
