/* The real malloc and mmap behind the tracker's, and the heap that serves until they are found. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "track/preload/state.h"

/* Until the tracker has started, these serve from the early heap, and mmap is the kernel's. */
struct mr_allocator {
    void *(*malloc)(size_t size);
    void (*free)(void *block);
    bool is_glibc;            /* a block's size is in the word before it */
    size_t smallest_unpadded; /* a request for this size or more gets no room for a trailer */
    size_t smallest_large;    /* a block with this usable size or more never has a trailer */

    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *block, size_t size);
    void *(*memalign)(size_t alignment, size_t size);
    void *(*aligned_alloc)(size_t alignment, size_t size);
    int (*posix_memalign)(void **block, size_t alignment, size_t size);
    size_t (*usable_size)(void *block);

    void *(*mmap)(void *address, size_t size, int protection, int flags, int fd, off_t offset);
    int (*munmap)(void *address, size_t size);
    void *(*mremap)(void *address, size_t size, size_t new_size, int flags, void *wanted);

    struct mr_object object; /* the file that has malloc */
};

extern struct mr_allocator mr_allocator __attribute__((visibility("hidden")));

/* Both look up the real functions without calling any. The second sets only the pointers. */
struct mr_allocator mr_allocator_find(void);
struct mr_allocator mr_allocator_find_functions(void);

/* Makes the mmap system call directly, so that no hook sees it. */
void *mr_allocator_map(void *address, size_t size, int protection, int flags, int fd, off_t offset);

/* The word before a block of glibc's: the chunk's size, and three flags. */
enum {
    MR_CHUNK_FLAGS = 7,
    MR_CHUNK_IS_MMAPPED = 2,
    MR_CHUNK_SMALLEST_LARGE = 64 * 1024,
};

static inline size_t mr_allocator_chunk_head(const void *block)
{
    return ((const size_t *)block)[-1];
}

/*
 * The early heap is a small static array for what libc allocates while the tracker starts. The real
 * allocator is not known then, or may be in the middle of its own start. Its blocks are zeroed and
 * never reused.
 */
enum {
    MR_EARLY_BYTES = 64 * 1024
};

extern char mr_early_heap[MR_EARLY_BYTES] __attribute__((visibility("hidden")));

static inline bool mr_early_holds(const void *block)
{
    return (uintptr_t)block - (uintptr_t)mr_early_heap < MR_EARLY_BYTES;
}

size_t mr_early_usable_size(const void *block);

/* Copies an early block, or NULL, into one from mr_allocator.malloc. */
void *mr_early_realloc(void *block, size_t size);
