/* What each allocation function promises, and what it is counted as. */
#include <dlfcn.h>
#include <malloc.h>

#include "../subject.h"
#include "counts.h"

/* NOLINTBEGIN(clang-analyzer-optin.portability.UnixAPI): size 0 is part of the contract */

/* At these sizes the tracker or an allocator changes method. Sizes on either side are tried. */
static const size_t edges[] = {0, 24, 128, 1024, 4096, 8192, 65536, 131072, 1 << 22};
static volatile size_t too_much = SIZE_MAX;

static void for_each_size(void (*check)(size_t size))
{
    for (size_t i = 0; i < sizeof(edges) / sizeof(edges[0]); i++)
        for (size_t size = edges[i] > 40 ? edges[i] - 40 : 0; size <= edges[i] + 8; size++)
            if (size < 100000 || size == edges[i])
                check(size);
}

static bool is_filled(const char *block, size_t size, char byte)
{
    return size == 0 || (block[0] == byte && memcmp(block, block + 1, size - 1) == 0);
}

/* Every usable byte is the program's. */
static void use_and_free(void *block, size_t size, size_t alignment)
{
    EXPECT(block && (uintptr_t)block % alignment == 0);
    EXPECT(malloc_usable_size(block) >= size);
    memset(block, 0xa5, malloc_usable_size(block));
    EXPECT_LIVE(size, 1);
    errno = EDOM;
    free(block);
    EXPECT(errno == EDOM);
    EXPECT_LIVE(0, 0);
}

static void allocate_every_way(size_t size)
{
    size_t page = page_size();
    void *block = calloc(size, 1);

    EXPECT(block && is_filled(block, size, 0));
    use_and_free(block, size, 8);
    use_and_free(malloc(size), size, size > 8 ? 16 : 8);
    use_and_free(realloc(NULL, size), size, 8);
    use_and_free(reallocarray(NULL, 3, size), 3 * size, 8);
    use_and_free(valloc(size), size, page);
    use_and_free(pvalloc(size), (size + page - 1) / page * page, page);
    for (size_t alignment = 8; alignment <= 32768; alignment *= alignment < 128 ? 2 : 4) {
        size_t multiple = (size + alignment) / alignment * alignment;

        /* mimalloc 2.0.9 gets these wrong without the tracker too. */
        if (alignment >= 256 && alignment <= 1024 &&
            strstr(counts_file()->header.allocator, "mimalloc"))
            continue;
        use_and_free(memalign(alignment, size), size, alignment);
        use_and_free(aligned_alloc(alignment, multiple), multiple, alignment);
        EXPECT(posix_memalign(&block, alignment, size) == 0);
        use_and_free(block, size, alignment);
    }
}

static void sizes(void)
{
    for_each_size(allocate_every_way);
    use_and_free(strdup("eleven long"), 12, 1);
    use_and_free(strndup("eleven long", 6), 7, 1);
    EXPECT(malloc_usable_size(NULL) == 0);
    free(NULL);
}

static void resize_from(size_t size)
{
    for (size_t i = 0; i < sizeof(edges) / sizeof(edges[0]) - 1; i++) {
        size_t next = edges[i] + 1;
        char *block = malloc(size);
        size_t usable = malloc_usable_size(block);

        memset(block, 'x', usable);
        block = realloc(block, next);
        EXPECT(block && is_filled(block, usable < next ? usable : next, 'x'));
        use_and_free(block, next, 8);
    }
}

static void resizes(void)
{
    void *block;

    for_each_size(resize_from);
    block = realloc(malloc(100), 0);
    EXPECT_LIVE(0, block != NULL);
    free(block);
    EXPECT_LIVE(0, 0);
}

#define EXPECT_NO_MEMORY(call) (errno = 0, EXPECT(!(call) && errno == ENOMEM))

static void fail_to_resize(size_t size)
{
    char *volatile block = memset(malloc(size), 'x', size);

    EXPECT(!realloc(block, too_much / 4));
    EXPECT_NO_MEMORY(reallocarray(block, too_much / 2 + 2, 2));
    EXPECT(is_filled(block, size, 'x'));
    use_and_free(block, size, 8);
}

static void failures(void)
{
    uint64_t blocks = counts_of("").allocated_blocks;
    void *block = &block;

    /* With room for a trailer added, these would wrap around. */
    for (size_t less = 0; less <= 16; less++) {
        EXPECT(!malloc(too_much - less));
        EXPECT(!calloc(1, too_much - less));
        EXPECT(!memalign(16, too_much / 2 - less));
        EXPECT(!pvalloc(too_much - less));
    }
    EXPECT_NO_MEMORY(malloc(too_much / 4));
    EXPECT(!calloc(too_much / 2 + 2, 2));
    EXPECT(posix_memalign(&block, 64, too_much / 4) == ENOMEM);
    EXPECT(posix_memalign(&block, 24, 100) == EINVAL);
    EXPECT(block == &block);
    EXPECT(counts_of("").allocated_blocks == blocks);
    fail_to_resize(100);
    fail_to_resize(1 << 20);
}

/* A wrong size would put the block on another class's list, from which it is then handed out. */
static void free_by_size(const char *name)
{
    void (*sized_free)(void *, size_t, int) = dlsym(RTLD_DEFAULT, name);

    for (size_t size = 16; size <= 1024; size += 16) {
        void *block = malloc(size), *smaller;
        size_t usable = malloc_usable_size(block);

        sized_free(block, size, 0);
        smaller = malloc(size - 8);
        EXPECT(smaller != block || malloc_usable_size(smaller) == usable);
        use_and_free(smaller, size - 8, 8);
    }
}

static void sized_frees(void)
{
    free_by_size("free_sized");
    free_by_size("sdallocx");
    free_by_size("tc_free_sized");
    free_by_size("tc_delete_sized");
}

/* Blocks that the tracker never saw can be freed and resized, and their frees are not counted. */
static void foreign(void)
{
    void *allocator = dlopen(counts_file()->header.allocator, RTLD_LAZY | RTLD_NOLOAD);
    const bool is_glibc = counts_file()->header.flags & MR_TRACK_GLIBC_MALLOC;
    void *(*real_malloc)(size_t) = dlsym(allocator, is_glibc ? "__libc_malloc" : "malloc");
    struct mr_track_counts before = counts_of(""), after;

    for (size_t size = 1; size < 1 << 20; size += size / 4 + 1) {
        void *block = real_malloc(size);

        EXPECT(malloc_usable_size(block) >= size);
        free(memset(block, (int)size, malloc_usable_size(block)));
    }
    after = counts_of("");
    EXPECT(memcmp(&before, &after, sizeof(before)) == 0);
    free(realloc(real_malloc(10), 20));
    EXPECT(counts_of("").allocated_bytes == before.allocated_bytes + 20);
    EXPECT(counts_of("").freed_bytes == before.freed_bytes + 20);
}

static void untouched(void)
{
    size_t size = 64 << 20, page = page_size();
    char *block = calloc(1, size);
    uintptr_t last = (uintptr_t)block + malloc_usable_size(block) - 1;
    unsigned char is_resident;

    EXPECT(mincore((void *)(last / page * page), page, &is_resident) == 0 && !(is_resident & 1));
    EXPECT_LIVE(size, 1);
}

static void through_libc(void)
{
    char *text;

    EXPECT(asprintf(&text, "%300s", "") == 300);
    use_and_free(text, 301, 1);
}

/* NOLINTEND(clang-analyzer-optin.portability.UnixAPI) */

const struct scenario family[] = {
    {"sizes", sizes},
    {"resizes", resizes},
    {"failures", failures},
    {"sized-frees", sized_frees},
    {"foreign", foreign},
    {"untouched", untouched},
    {"through-libc", through_libc},
    {0},
};
