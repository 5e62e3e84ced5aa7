/*
 * A library to preload that passes malloc and free on to glibc's, and does nothing else. It shows
 * what interposing the two calls costs by itself.
 */
#include <stdlib.h>

void *real_malloc(size_t size) __asm__("__libc_malloc");
void real_free(void *block) __asm__("__libc_free");

void *malloc(size_t size)
{
    return real_malloc(size);
}

void free(void *ptr)
{
    real_free(ptr);
}
