/* jemalloc, tcmalloc, mimalloc, musl and pymalloc, each found from a program's bss. */
#include "support/image.h"

#define PROGRAM UINT64_C(0x550000000000)
#define BSS (PROGRAM + 2 * FAKE_PAGE)
#define BSS_BYTES (3 * MR_MIB)
#define TABLES FAKE_BASE
#define RECORDS (TABLES + 40 * MR_MIB)
#define BLOCKS (FAKE_BASE + MR_GIB)
#define SEGMENT (32 * MR_MIB)
#define STACK (128 * MR_KIB)
#define SECRET UINT64_C(0x5ec2e75ec2e75ec2)

static void map_process(struct image *image, const char *path)
{
    fake_library(image->target, PROGRAM, path, NULL, BSS_BYTES);
    fake_map(image->target, BSS, BSS_BYTES, FAKE_RW, "");
    fake_map(image->target, TABLES, 64 * MR_MIB, FAKE_RW, "");
    fake_map(image->target, BLOCKS, 128 * MR_MIB, FAKE_RW, "");
}

/* Enters 1 MiB of pages in a radix tree, at both its ends. */
static void put_run(struct image *image, unsigned shift, uint64_t start, uint64_t entry)
{
    const uint64_t pages = 1 << 18;

    PUT(image, BSS + (start >> shift) / pages * 8, TABLES, 0);
    PUT(image, TABLES + (start >> shift) % pages * 8, entry, 0);
    PUT(image, TABLES + ((start + MR_MIB - 1) >> shift) % pages * 8, entry, 0);
}

static void build_jemalloc(struct image *image)
{
    map_process(image, "/fake/libjemalloc.so.2");
    PUT(image, RECORDS, 0, BLOCKS + 64, MR_MIB + 7);
    put_run(image, 12, BLOCKS, RECORDS | UINT64_C(40) << 48 | 2);
    put_run(image, 12, BLOCKS + 4 * MR_MIB, RECORDS + 128);
}

static void build_tcmalloc(struct image *image)
{
    map_process(image, "/fake/program");
    PUT(image, RECORDS, BLOCKS >> 13, 128, (BLOCKS + 2 * MR_MIB) >> 13, 128);
    put_run(image, 13, BLOCKS, RECORDS);
    put_run(image, 13, BLOCKS + 2 * MR_MIB, RECORDS + 16);
}

static void build_mimalloc_segments(struct image *image)
{
    map_process(image, "/fake/program");
    PUT(image, BSS + 8192, BLOCKS + 400, 0, SECRET);
    for (uint64_t segment = BLOCKS; segment < BLOCKS + 2 * SEGMENT; segment += SEGMENT)
        PUT(image, segment + 216, segment ^ SECRET, 512, 1, 0, 512);
}

static void build_mimalloc_arenas(struct image *image)
{
    map_process(image, "/fake/program");
    PUT(image, BSS, UINT64_MAX, BLOCKS, BLOCKS + SEGMENT, 0);
    PUT(image, BLOCKS, BLOCKS, SEGMENT, 4, BSS);
    PUT(image, BLOCKS + SEGMENT, BLOCKS + SEGMENT, SEGMENT, 4, BSS);
}

static void build_musl(struct image *image)
{
    const uint64_t second = TABLES + FAKE_PAGE;
    const uint64_t guard = image_map(image, FAKE_PAGE, 0), stack = guard + FAKE_PAGE;
    const uint64_t thread = stack + STACK - 512;

    map_process(image, "/fake/program");
    PUT(image, BSS, SECRET, 1, 0, 0, 0, 0, 0, TABLES, second);
    PUT(image, TABLES, SECRET, second, 101, 0, 0, BLOCKS, 0, 2 << 12 | 5 << 6);
    PUT(image, second, SECRET, 0, 101, 0, 0, BLOCKS + MR_MIB, 0, 256 << 12 | 63 << 6);
    fake_map(image->target, stack, STACK, FAKE_RW, "");
    PUT(image, thread, 43, 0, 0, guard, FAKE_PAGE + STACK, thread, thread - stack, FAKE_PAGE);
}

static void build_pymalloc(struct image *image)
{
    map_process(image, "/fake/python3");
    PUT(image, BSS, TABLES);
    for (uint64_t i = 0; i < 3; i++) {
        const uint64_t arena = BLOCKS + 2 * i * MR_MIB;

        PUT(image, TABLES + 48 * i, arena, arena + 16384, UINT64_C(64) << 32);
        PUT(image, arena, 10);
        PUT(image, arena + 32, i, (UINT64_C(16384) - 32) << 32);
    }
}

static void check(const struct fake_target *target)
{
    assert(fake_range_at(target, BLOCKS)->evidence >= MR_EVIDENCE_HEADER);
}

static void check_musl(const struct fake_target *target)
{
    check(target);
    assert(target->layout.reserved[MR_THREAD_STACKS] == FAKE_PAGE + STACK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct image_kind kinds[] = {
        {build_jemalloc, check},        {build_tcmalloc, check},  {build_mimalloc_segments, check},
        {build_mimalloc_arenas, check}, {build_musl, check_musl}, {build_pymalloc, check},
    };

    image_fuzz(kinds, MR_COUNT_OF(kinds), data, size);
    return 0;
}
