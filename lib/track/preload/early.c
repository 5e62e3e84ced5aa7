#include "track/preload/early.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include "base/macros.h"
#include "track/preload/allocator.h"

struct head {
    size_t size;
    size_t chunk_head; /* where glibc has its own: all ones keep the block off free's fast path */
};

char mr_early_heap[MR_EARLY_BYTES];
static atomic_size_t used;

void *mr_early_memalign(size_t alignment, size_t size)
{
    size_t step = MR_MAX(alignment, _Alignof(max_align_t));

    if (size < MR_EARLY_BYTES && step < MR_EARLY_BYTES) {
        size_t room = sizeof(struct head) + step + size;
        size_t offset = atomic_fetch_add(&used, room);

        if (offset + room <= MR_EARLY_BYTES) {
            char *first = mr_early_heap + offset + sizeof(struct head);
            void *block = first + -(uintptr_t)first % step;

            ((struct head *)block)[-1] = (struct head){size, SIZE_MAX};
            return block;
        }
    }
    errno = ENOMEM;
    return NULL;
}

void *mr_early_malloc(size_t size)
{
    return mr_early_memalign(1, size);
}

void *mr_early_calloc(size_t count, size_t size)
{
    size_t bytes;

    return mr_early_malloc(__builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes);
}

int mr_early_posix_memalign(void **block, size_t alignment, size_t size)
{
    *block = mr_early_memalign(alignment, size);
    return *block ? 0 : ENOMEM;
}

size_t mr_early_usable_size(const void *block)
{
    return ((const struct head *)block)[-1].size;
}

void *mr_early_realloc(void *block, size_t size)
{
    void *moved = mr_allocator.malloc(size);

    if (moved && block)
        memcpy(moved, block, MR_MIN(size, mr_early_usable_size(block)));
    return moved;
}
