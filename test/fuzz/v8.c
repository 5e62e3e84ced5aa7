/* V8's chunks and spaces: with descriptors apart, as in Node 26, and within, as in Node 22. */
#include <pthread.h>

#include "support/image.h"

#define CHUNK (256 * MR_KIB)
#define V8_RW (FAKE_RW | MR_MAP_DONTFORK)
#define CODE (FAKE_BASE + 64 * MR_GIB)
#define WASM (FAKE_BASE + 32 * MR_GIB)

struct heap {
    struct image *image;
    bool detached;
    uint64_t address, descriptors;
};

static uint64_t header_bytes(const struct heap *heap)
{
    return heap->detached ? 16 : 512;
}

static uint64_t descriptor_of(const struct heap *heap, uint64_t start)
{
    return heap->detached ? heap->descriptors + (start / MR_MIB % 8 + (start >= CODE) * 8U) * 512
                          : start;
}

static void add_chunk(const struct heap *heap, uint64_t space, uint64_t start)
{
    const uint64_t page = descriptor_of(heap, start), area = start + header_bytes(heap);
    const uint64_t end = start + CHUNK;

    if (start < CODE)
        fake_map(heap->image->target, start, CHUNK, V8_RW, "");
    if (heap->detached) {
        PUT(heap->image, start, 0, page);
        PUT(heap->image, page + 24, end - area, 0, CHUNK, CHUNK, end, heap->address, area, space);
    } else {
        PUT(heap->image, page, 0, 0, CHUNK, heap->address, area, end, end - area, 0, CHUNK, space);
    }
}

/* Of two chunks, 1 MiB apart. */
static uint64_t add_space(const struct heap *heap, uint64_t id, uint64_t start)
{
    const uint64_t space = image_new(heap->image, 256), links = heap->detached ? 256 : 264;
    const uint64_t first = descriptor_of(heap, start), last = descriptor_of(heap, start + MR_MIB);

    add_chunk(heap, space, start);
    add_chunk(heap, space, start + MR_MIB);
    PUT(heap->image, first + links, last, 0);
    PUT(heap->image, last + links, 0, first);
    PUT(heap->image, space + 8, heap->address, id, 2 * CHUNK, 0, first, last);
    return space;
}

static void add_paged_space(const struct heap *heap, uint64_t id, uint64_t start)
{
    const uint64_t area = CHUNK - header_bytes(heap);

    PUT(heap->image, add_space(heap, id, start) + (heap->detached ? 80 : 88), area, 2 * area,
        2 * area, 2 * area);
}

static void add_collections(const struct heap *heap)
{
    const uint64_t tracer = image_new(heap->image, 128);
    const uint64_t slot = heap->address + (heap->detached ? 1936 : 1736);

    PUT(heap->image, slot, tracer);
    PUT(heap->image, tracer, heap->address);
    PUT(heap->image, tracer + (heap->detached ? 72 : 64), 2 * CHUNK);
    if (heap->detached) {
        const uint64_t limits = image_new(heap->image, 128);

        PUT(heap->image, slot + 56, limits);
        PUT(heap->image, limits, heap->address);
        PUT(heap->image, limits + 72, CHUNK);
    } else {
        PUT(heap->image, slot + 248 + 2 * sizeof(pthread_mutex_t), CHUNK);
    }
}

static void build(struct image *image, bool detached)
{
    const uint64_t isolate = image_new(image, 12288), young = FAKE_BASE + MR_MIB;
    const struct heap heap = {image, detached, isolate + 8000, image_new(image, 16 * 512)};
    const uint64_t old = FAKE_BASE + 3 * MR_MIB + CHUNK;

    fake_map(image->target, CODE, 128 * MR_MIB, V8_RW | MR_MAP_EXEC, "");
    fake_map(image->target, WASM, MR_MIB, V8_RW, "");
    fake_map(image->target, WASM + MR_MIB, 8 * MR_GIB, MR_MAP_DONTFORK, "");
    PUT(image, add_space(&heap, 1, FAKE_BASE) + (detached ? 88 : 128), 1,
        descriptor_of(&heap, young));
    add_paged_space(&heap, 2, FAKE_BASE + 2 * MR_MIB);
    add_paged_space(&heap, 3, CODE);
    PUT(image, add_space(&heap, detached ? 8 : 7, FAKE_BASE + 4 * MR_MIB) + (detached ? 72 : 80),
        2 * CHUNK, 2, CHUNK);
    add_collections(&heap);
    add_chunk(&heap, 0, FAKE_BASE + 6 * MR_MIB);
    PUT(image, isolate + 64, young + 512, young + 4096, young + CHUNK, old - 4096, old - 2048, old);
}

static void build_detached(struct image *image)
{
    build(image, true);
}

static void build_attached(struct image *image)
{
    build(image, false);
}

static void check(const struct fake_target *target)
{
    assert(image_has_label(target, "new space") && image_has_label(target, "old space"));
    assert(image_has_label(target, "code space") && image_has_label(target, "large object space"));
    assert(image_has_label(target, "pooled chunks") && image_has_label(target, "wasm memory"));
    assert(fake_generation_bytes(&target->layout.young_generation) == 2 * CHUNK);
    assert(fake_generation_bytes(&target->layout.old_generation) == 4 * CHUNK);
    assert(fake_counter(target, "heap_used") != MR_ABSENT);
    assert(fake_counter(target, "heap_live") == CHUNK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct image_kind kinds[] = {{build_detached, check}, {build_attached, check}};

    image_fuzz(kinds, MR_COUNT_OF(kinds), data, size);
    return 0;
}
