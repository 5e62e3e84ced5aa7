/* glibc's own figures, also where it is older than mallinfo2, which came with 2.33. */
#pragma once

#include <malloc.h>
#include <stdio.h>

static inline void print_malloc_info(void)
{
#if __GLIBC__ == 2 && __GLIBC_MINOR__ < 33
    const struct mallinfo info = mallinfo();
#else
    const struct mallinfo2 info = mallinfo2();
#endif

    printf("free %zu\nin_use %zu\narena_bytes %zu\nmapped_bytes %zu\n", (size_t)info.fordblks,
           (size_t)info.uordblks + (size_t)info.hblkhd, (size_t)info.arena, (size_t)info.hblkhd);
}
