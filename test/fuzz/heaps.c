/* The heaps of Go, Ruby and .NET, with Go's spans and counters. */
#include "support/image.h"

#define PROGRAM UINT64_C(0x550000000000)
#define BSS (PROGRAM + 2 * FAKE_PAGE)
#define BSS_BYTES (2 * MR_MIB)
#define TABLES FAKE_BASE
#define RECORDS (TABLES + 40 * MR_MIB)
#define HEAP (FAKE_BASE + MR_GIB)
#define HEAP_BYTES (128 * MR_MIB)

#define GO_PAGE (8 * MR_KIB)
#define GO_ANCHOR (BSS + MR_MIB)
#ifdef __x86_64__
#define GO_FIRST_ENTRY (TABLES + 16 * MR_MIB) /* the index starts in the negative half */
#else
#define GO_FIRST_ENTRY TABLES
#endif

#define RUBY_PAGE (64 * MR_KIB)
#define RUBY_BLOCK (32 * MR_KIB)

static void map_process(struct image *image, const char *path)
{
    fake_library(image->target, PROGRAM, path, NULL, BSS_BYTES);
    fake_map(image->target, BSS, BSS_BYTES, FAKE_RW, "");
    fake_map(image->target, TABLES, 64 * MR_MIB, FAKE_RW, "");
    fake_map(image->target, HEAP, HEAP_BYTES, FAKE_RW, "");
}

/* An mspan of one page. Its state is 1 for objects, and 2 for stacks or the collector's work. */
static uint64_t put_span(struct image *image, uint64_t at, uint64_t page, uint64_t state,
                         uint64_t element_bytes, uint64_t bits)
{
    const uint64_t start = HEAP + page * GO_PAGE;

    return PUT(image, at, 0, 0, 0, start, 1, 0, 0, 0, bits, 0, 0, 0, state << 24, element_bytes,
               start + GO_PAGE);
}

static void build_go(struct image *image)
{
    const uint64_t chunk = TABLES + 48 * MR_MIB, bits = chunk + MR_MIB, spans = bits + MR_MIB;

    map_process(image, "/fake/program");
    PUT(image, BSS, chunk);
    PUT(image, chunk, 0);
    PUT(image, BSS + 64, bits);
    PUT(image, bits, 128, 0);

    PUT(image, GO_ANCHOR, TABLES);
    PUT(image, GO_FIRST_ENTRY + HEAP / (64 * MR_MIB) * 8, RECORDS, 0);
    PUT(image, RECORDS, 0, put_span(image, chunk + 64, 1, 1, 64, bits + 64));
    PUT(image, spans, chunk + 64, put_span(image, chunk + 256, 2, 2, 2048, 0),
        put_span(image, chunk + 512, 3, 2, 0, 0));
    PUT(image, GO_ANCHOR - 64, spans, 3, 512);
    for (uint64_t i = 0, entries = 1 << 14; i < 5; i++, entries *= 8)
        PUT(image, GO_ANCHOR - 65 * MR_KIB + 24 * i, image_map(image, 8 * entries, FAKE_RW), 0,
            entries);

    /* gcController: GOGC and the smallest heap, what was marked, and the sizes. */
    PUT(image, BSS + 1024, 100, INT64_MAX, 4 * MR_MIB);
    PUT(image, BSS + 1024 + 8 * 15, 4096);
    PUT(image, BSS + 1024 + 8 * 30, GO_PAGE, 0, GO_PAGE, 7168, 1024, MR_MIB);
}

static void check_go(const struct fake_target *target)
{
    assert(image_has_label(target, "Go runtime records") &&
           image_has_label(target, "Go mark bits"));
    assert(image_has_label(target, "Go objects") && image_has_label(target, "Go work buffers"));
    assert(target->layout.reserved[MR_GC_DATA] > 512 * MR_MIB);
    assert(fake_counter(target, "go.stacks") == GO_PAGE);
    assert(fake_counter(target, "heap_used") == 6144 && fake_counter(target, "heap_live") == 4096);
}

/* A page of each size, and the blocks of a transient heap that are looked at. */
static void build_ruby(struct image *image)
{
    static const uint64_t blocks[] = {0, 1, 2, 511, 1022, 1023};
    const uint64_t transient = image_map(image, 1024 * RUBY_BLOCK, FAKE_RW);

    map_process(image, "/fake/ruby3.1");
    PUT(image, HEAP, PUT(image, RECORDS, 40 | 1638 << 16, 0, HEAP + 8));
    PUT(image, HEAP + RUBY_PAGE,
        PUT(image, RECORDS + 128, 40 | 409 << 16, 0, HEAP + RUBY_PAGE + 8));
    for (size_t i = 0; i < MR_COUNT_OF(blocks); i++)
        PUT(image, transient + blocks[i] * RUBY_BLOCK, 0xffff0000, i > 0 ? transient : 0);
    image_map(image, MR_MIB, FAKE_RX);
}

static void check_ruby(const struct fake_target *target)
{
    assert(target->layout.reserved[MR_HEAP] == RUBY_PAGE + RUBY_PAGE / 4);
    assert(image_has_label(target, "Ruby transient heap") &&
           image_has_label(target, "Ruby JIT code"));
}

static void build_dotnet(struct image *image)
{
    static const char memfd[] = "/memfd:doublemapper";
    const unsigned shared = MR_MAP_SHARED | MR_MAP_DELETED;
    const uint64_t code = FAKE_BASE + 2 * MR_GIB;
    struct fake_target *target = image->target;

    map_process(image, "/fake/libcoreclr.so");
    PUT(image, BSS, PUT(image, TABLES, 1, MR_MIB, 0, HEAP, HEAP + HEAP_BYTES, TABLES + 4096));
    fake_file(target, memfd, "", 0);
    fake_map(target, code, MR_MIB, FAKE_RX | shared, memfd);
    fake_map(target, code + 2 * MR_MIB, MR_MIB, FAKE_RW | shared, memfd);
    fake_map(target, code + 4 * MR_MIB, MR_MIB, FAKE_RW | shared, memfd)->offset = MR_MIB;
}

static void check_dotnet(const struct fake_target *target)
{
    assert(fake_counter(target, "dotnet.committed") == HEAP_BYTES + MR_MIB);
    assert(image_has_label(target, ".NET code, mapped again") &&
           image_has_label(target, ".NET loader heaps"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct image_kind kinds[] = {
        {build_go, check_go}, {build_ruby, check_ruby}, {build_dotnet, check_dotnet}};

    image_fuzz(kinds, MR_COUNT_OF(kinds), data, size);
    return 0;
}
