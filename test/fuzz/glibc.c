/* glibc: two arenas with their free lists, mapped blocks, and the stacks of threads. */
#include "support/image.h"

#define LIBC (FAKE_BASE + 64 * MR_GIB)
#define PARAMS (LIBC + FAKE_PAGE)
#define MAIN_ARENA (PARAMS + 256)
#define BREAK UINT64_C(0x550000000000)
#define THREAD_HEAP FAKE_BASE
#define THREAD_ARENA (THREAD_HEAP + 48)
#define BLOCK (33 * FAKE_PAGE)
#define STACK (256 * MR_KIB)
#define SEGMENT (8 * FAKE_PAGE)
#define NONCONTIGUOUS (UINT64_C(2) << 32)
#define HEAD 96
#define BINS 127

static void link_fast(struct image *image, uint64_t chunk, uint64_t next)
{
    PUT(image, chunk + 8, 32 | 1, next ^ (chunk + 16) >> 12);
}

static void list_chunks(struct image *image, uint64_t bin, uint64_t first, uint64_t size)
{
    const uint64_t second = first + 2 * size;

    PUT(image, bin + 16, first, second);
    PUT(image, first + 8, size | 1, second, bin);
    PUT(image, second + 8, size | 1, bin, first);
    PUT(image, first + size, size);
    PUT(image, second + size, size);
    fake_touch(image->target, second, size);
}

/* Over 1 MiB at `heap`. */
static void add_arena(struct image *image, uint64_t arena, uint64_t heap, uint64_t next)
{
    const uint64_t body = arena + HEAD, top = heap + MR_MIB - 4 * FAKE_PAGE;
    const uint64_t fast = heap + 2 * FAKE_PAGE;
    uint64_t bins[BINS][2];

    for (uint64_t i = 0; i < BINS; i++)
        bins[i][0] = bins[i][1] = body + 16 * i;
    fake_write(image->target, body + 16, bins, sizeof(bins));
    PUT(image, arena, 0, 0, fast);
    link_fast(image, fast, fast + 32);
    link_fast(image, fast + 32, 0);
    PUT(image, body, top);
    PUT(image, top + 8, 4 * FAKE_PAGE | 1);
    fake_touch(image->target, top, 4 * FAKE_PAGE);
    list_chunks(image, body, heap + 16 * FAKE_PAGE, 3 * FAKE_PAGE);
    list_chunks(image, body + 16 * 7, heap + 3 * FAKE_PAGE, 128);
    PUT(image, body + 2064, next, 0, 1, MR_MIB, MR_MIB);
}

static uint64_t add_stack(struct image *image)
{
    const uint64_t start = image_map(image, FAKE_PAGE, 0);

    fake_map(image->target, start + FAKE_PAGE, STACK, FAKE_RW | MR_MAP_NOHUGEPAGE, "");
    return PUT(image, start + FAKE_PAGE + STACK - 688, start, FAKE_PAGE + STACK, FAKE_PAGE) - 944;
}

/* A part of the main arena outside the break: two chunks and the fenceposts. */
static void add_segment(struct image *image)
{
    const uint64_t start = image_map(image, SEGMENT, FAKE_RW);

    PUT(image, start, 0, FAKE_PAGE | 1);
    PUT(image, start + FAKE_PAGE, 0, (SEGMENT - FAKE_PAGE - 32) | 1);
    PUT(image, start + SEGMENT - 32, 0, 16 | 1, 0, 16 | 1);
    fake_write_word(image->target, MAIN_ARENA, NONCONTIGUOUS);
    fake_write_word(image->target, MAIN_ARENA + HEAD + 2088, MR_MIB + SEGMENT);
}

static void build(struct image *image)
{
    const uint64_t data[512] = {128 * MR_KIB, 128 * MR_KIB, 128 * MR_KIB, 8, [8] = 65536};
    const uint64_t blocks = image_map(image, 4 * BLOCK, FAKE_RW);
    struct fake_target *target = image->target;

    fake_library(target, LIBC, "/fake/libc.so.6", data, 0);
    PUT(image, PARAMS + 56, UINT64_C(3) << 32, 65536, 0, 3 * BLOCK, 3 * BLOCK, BREAK);
    fake_map(target, BREAK, MR_MIB, FAKE_RW, "[heap]");
    fake_map(target, THREAD_HEAP, MR_MIB, FAKE_RW | MR_MAP_NORESERVE, "");
    fake_map(target, THREAD_HEAP + MR_MIB, 63 * MR_MIB, MR_MAP_NORESERVE, "");
    PUT(image, THREAD_HEAP, THREAD_ARENA, 0, MR_MIB, MR_MIB);
    add_arena(image, MAIN_ARENA, BREAK, THREAD_ARENA);
    add_arena(image, THREAD_ARENA, THREAD_HEAP, MAIN_ARENA);

    PUT(image, blocks, 0, BLOCK | 2);
    PUT(image, blocks + 2 * BLOCK, 0, BLOCK | 2);
    PUT(image, blocks + 3 * BLOCK, 0, BLOCK | 2);

    fake_thread(target, 42, "main", 0);
    fake_thread(target, 43, "worker", add_stack(image));

    /* Its thread was joined, and it is alone in the cache. */
    const uint64_t list = add_stack(image);
    PUT(image, list - 32, list - 32, list - 32, 0, list, list, 0, 0, 0, 0, 0x30);
    add_segment(image);
}

static void check(const struct fake_target *target)
{
    assert(target->layout.malloc.complete && target->layout.malloc.trimmable > 0);
    assert(target->layout.malloc.free == 2 * (10 * FAKE_PAGE + 2 * 128 + 2 * 32));
    assert(target->layout.reserved[MR_MALLOC_LARGE] == 3 * BLOCK);
    assert(target->layout.reserved[MR_MALLOC_ARENAS] == 65 * MR_MIB + SEGMENT);
    assert(image_has_label(target, "thread arena") && image_has_label(target, "worker"));
    assert(image_has_label(target, "cached stack"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    image_fuzz(&(struct image_kind){build, check}, 1, data, size);
    return 0;
}
