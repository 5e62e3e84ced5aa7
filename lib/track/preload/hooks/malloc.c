/* The C library's allocation functions. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "track/preload/heap.h"
#include "track/preload/hooks/dl.h"
#include "track/preload/lookup.h"

/* A size that overflows becomes one that the allocator refuses, in its own way. */
static size_t product(size_t count, size_t size)
{
    size_t bytes;

    return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

MR_EXPORT void *malloc(size_t size)
{
    return mr_heap_malloc(size, MR_CALLER);
}

MR_EXPORT void free(void *ptr)
{
    mr_heap_free(ptr);
}

MR_EXPORT void *calloc(size_t nmemb, size_t size)
{
    mr_namespaces_check(MR_CALLER);
    return mr_heap_allocate(MR_HEAP_CALLOC, 0, product(nmemb, size), MR_CALLER);
}

MR_EXPORT void *realloc(void *ptr, size_t size)
{
    return mr_heap_reallocate(ptr, size, MR_CALLER);
}

MR_EXPORT void *memalign(size_t alignment, size_t size)
{
    return mr_heap_allocate(MR_HEAP_MEMALIGN, alignment, size, MR_CALLER);
}

MR_EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    return mr_heap_allocate(MR_HEAP_ALIGNED_ALLOC, alignment, size, MR_CALLER);
}

MR_EXPORT int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    return mr_heap_posix_memalign(memptr, alignment, size, MR_CALLER);
}

MR_EXPORT void *valloc(size_t size)
{
    mr_tracker_start();
    return mr_heap_allocate(MR_HEAP_MEMALIGN, mr_tracker.page_size, size, MR_CALLER);
}

MR_EXPORT void *pvalloc(size_t size)
{
    size_t page, pages;

    mr_tracker_start();
    page = mr_tracker.page_size;
    pages = size / page + (size % page != 0);
    return mr_heap_allocate(MR_HEAP_MEMALIGN, page, product(pages, page), MR_CALLER);
}

MR_EXPORT size_t malloc_usable_size(void *ptr)
{
    return mr_heap_usable_size(ptr);
}

/*
 * libc builds the rest on whichever malloc and realloc come first, which may be the program's own.
 * They are here since mimalloc has versions that call neither, and since it saves an unwind.
 */

static bool is_first_malloc(void)
{
    mr_tracker_start();
    return mr_tracker.counts_blocks;
}

MR_EXPORT void *reallocarray(void *ptr, size_t nmemb, size_t size)
{
    size_t bytes;

    if (__builtin_mul_overflow(nmemb, size, &bytes)) {
        errno = ENOMEM;
        return NULL;
    }
    return is_first_malloc() ? mr_heap_reallocate(ptr, bytes, MR_CALLER) : realloc(ptr, bytes);
}

static char *duplicate(const char *text, size_t length, uintptr_t caller)
{
    char *copy = is_first_malloc() ? mr_heap_malloc(length + 1, caller) : malloc(length + 1);

    if (copy) {
        memcpy(copy, text, length);
        copy[length] = '\0';
    }
    return copy;
}

MR_EXPORT char *strdup(const char *s)
{
    return duplicate(s, strlen(s), MR_CALLER);
}

MR_EXPORT char *strndup(const char *string, size_t n)
{
    return duplicate(string, strnlen(string, n), MR_CALLER);
}
