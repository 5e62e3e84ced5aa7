/*
 * A small static heap for what libc allocates while the tracker starts. The real allocator is not
 * known then, or may be in the middle of its own start. Its blocks are zeroed and never reused.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    MR_EARLY_BYTES = 64 * 1024
};

extern char mr_early_heap[MR_EARLY_BYTES] __attribute__((visibility("hidden")));

static inline bool mr_early_holds(const void *block)
{
    return (uintptr_t)block - (uintptr_t)mr_early_heap < MR_EARLY_BYTES;
}

void *mr_early_malloc(size_t size);
void *mr_early_calloc(size_t count, size_t size);
void *mr_early_memalign(size_t alignment, size_t size);
int mr_early_posix_memalign(void **block, size_t alignment, size_t size);
size_t mr_early_usable_size(const void *block);

/* Copies an early block, or NULL, into one from mr_allocator.malloc. */
void *mr_early_realloc(void *block, size_t size);
