#include "track/preload/allocator.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/macros.h"
#include "track/preload/lookup.h"

struct head {
    size_t size;
    size_t chunk_head; /* where glibc has its own: all ones keep the block off free's fast path */
};

char mr_early_heap[MR_EARLY_BYTES];
static atomic_size_t used;

static void *early_memalign(size_t alignment, size_t size)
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

static void *early_malloc(size_t size)
{
    return early_memalign(1, size);
}

static void *early_calloc(size_t count, size_t size)
{
    size_t bytes;

    return early_malloc(__builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes);
}

static int early_posix_memalign(void **block, size_t alignment, size_t size)
{
    *block = early_memalign(alignment, size);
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

/*
 * In glibc a trailer shares a page with the next chunk's header, so it faults nothing in, and costs
 * 16 bytes at most. Elsewhere it could push a block of whole pages into the next size class.
 */
enum {
    SMALLEST_LARGE_OUTSIDE_GLIBC = 4096 + 1
};

void *mr_allocator_map(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    return (void *)syscall(SYS_mmap, address, size, (long)protection, (long)flags, (long)fd,
                           offset);
}

static int unmap(void *address, size_t size)
{
    return (int)syscall(SYS_munmap, address, size);
}

static void *remap(void *address, size_t size, size_t new_size, int flags, void *wanted)
{
    return (void *)syscall(SYS_mremap, address, size, new_size, (long)flags, wanted);
}

struct mr_allocator mr_allocator = {
    .malloc = early_malloc,
    .calloc = early_calloc,
    .realloc = mr_early_realloc,
    .memalign = early_memalign,
    .aligned_alloc = early_memalign,
    .posix_memalign = early_posix_memalign,
    .mmap = mr_allocator_map,
    .munmap = unmap,
    .mremap = remap,
};

/* With memory tagging, a chunk's header cannot be read through the block's pointer. */
static bool has_memory_tags(void)
{
#if defined(__aarch64__) && defined(PR_MTE_TCF_MASK)
    int control = prctl(PR_GET_TAGGED_ADDR_CTRL, 0, 0, 0, 0);

    return control > 0 && ((unsigned long)control & PR_MTE_TCF_MASK) != 0;
#else
    return false;
#endif
}

static size_t unknown_usable_size(void *block)
{
    (void)block;
    return 0;
}

struct mr_allocator mr_allocator_find_functions(void)
{
    return (struct mr_allocator){
        .malloc = mr_lookup_next("malloc"),
        .free = mr_lookup_next("free"),
        .calloc = mr_lookup_next("calloc"),
        .realloc = mr_lookup_next("realloc"),
        .memalign = mr_lookup_next("memalign"),
        .aligned_alloc = mr_lookup_next("aligned_alloc"),
        .posix_memalign = mr_lookup_next("posix_memalign"),
        .usable_size = mr_lookup_next("malloc_usable_size"),
        .mmap = mr_lookup_next("mmap"),
        .munmap = mr_lookup_next("munmap"),
        .mremap = mr_lookup_next("mremap"),
    };
}

struct mr_allocator mr_allocator_find(void)
{
    struct mr_allocator real = mr_allocator_find_functions();

    real.object = mr_lookup_object_at(real.malloc);
    real.is_glibc =
        mr_object_holds(&real.object, (uintptr_t)mr_lookup_next("gnu_get_libc_version")) &&
        !has_memory_tags();
    if (real.is_glibc)
        real.smallest_large = MR_CHUNK_SMALLEST_LARGE - 2 * sizeof(size_t);
    else if (mr_object_holds(&real.object, (uintptr_t)real.usable_size))
        real.smallest_large = SMALLEST_LARGE_OUTSIDE_GLIBC;
    else /* it is libc's, which would misread this allocator's blocks */
        real.usable_size = unknown_usable_size;
    if (real.smallest_large)
        real.smallest_unpadded = real.smallest_large - MR_TRACK_TRAILER_BYTES;
    return real;
}
