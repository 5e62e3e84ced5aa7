/* Mappings, samples, and what happens when a table is full. */
#include <fcntl.h>
#include <malloc.h>
#include <math.h>
#include <pthread.h>

#include "../subject.h"
#include "counts.h"

static uint64_t mapped_by(const char *name, const char *from, size_t size)
{
    uint64_t bytes = 0, above = UINT64_MAX;

    for (size_t i = 0; i < counts_file()->header.mapping_count; i++) {
        const struct mr_track_mapping *mapping = &counts_file()->mappings[i];
        uint64_t start = mapping->start > (uintptr_t)from ? mapping->start : (uintptr_t)from;
        uint64_t end =
            mapping->end < (uintptr_t)from + size ? mapping->end : (uintptr_t)from + size;

        EXPECT(mapping->start < mapping->end && mapping->end <= above);
        above = mapping->start;
        if (start < end && (!name || is_module(mapping->owner, name)))
            bytes += end - start;
    }
    return bytes;
}

/* Maps anonymous memory and a file over each other, and compares with a page-by-page model. */
static void mappings(void)
{
    enum {
        PAGES = 64
    };
    size_t page = page_size();
    char *area = map_anonymous(PAGES * page), *moved;
    int file = open("/proc/self/exe", O_RDONLY);
    bool is_anonymous[PAGES];

    memset(is_anonymous, true, sizeof(is_anonymous));
    for (size_t step = 0; step < 1000; step++) {
        size_t first = step * step / 3 % PAGES, count = 1 + step * 7 % 11 % (PAGES - first);
        bool anonymous = step % 5 < 2;

        EXPECT(mmap(area + first * page, count * page - 1, PROT_READ,
                    MAP_PRIVATE | MAP_FIXED | (anonymous ? MAP_ANONYMOUS : 0),
                    anonymous ? -1 : file, 0) != MAP_FAILED);
        memset(is_anonymous + first, anonymous, count);
        for (size_t i = 0; i < PAGES; i++)
            EXPECT(mapped_by("", area + i * page, page) == is_anonymous[i] * page);
    }
    munmap(area, PAGES * page);
    EXPECT(mapped_by("", NULL, SIZE_MAX) == 0);

    area = map_anonymous(10 * page);
    EXPECT(munmap(area + 1, page) < 0 && errno == EINVAL);
    EXPECT(munmap(area + 8 * page, 1) == 0);
    EXPECT(mapped_by("", NULL, SIZE_MAX) == 9 * page);
    moved = mremap(area, 2 * page, 100 * page, MREMAP_MAYMOVE);
    EXPECT(mapped_by("", moved, 100 * page) == 100 * page);
    EXPECT(mremap(moved, 100 * page, page, MREMAP_MAYMOVE | MREMAP_FIXED, area + 9 * page) ==
           area + 9 * page);
    EXPECT(mapped_by("", NULL, SIZE_MAX) == 7 * page);

    moved = malloc(200 << 20);
    EXPECT(moved && mapped_by(NULL, moved, 200 << 20) == 0);
}

/* Three sites allocate in strict turns, which would bias a sampler with a fixed stride. */
enum {
    TURNS = 20000
};
static const size_t site_sizes[] = {24, 1000, 70000};

static void expect_estimate(uint64_t estimate, uint64_t unit, size_t blocks, size_t size)
{
    double mean = (double)counts_file()->header.sample_bytes, truth = (double)(blocks * unit);
    double chance = mean == 1 ? 1 : -expm1(-(double)(size + MR_TRACK_TRAILER_BYTES) / mean);
    double deviation = truth * sqrt((1 - chance) / (chance * (double)blocks));

    if (fabs((double)estimate - truth) > 6 * deviation + (mean == 1 ? 0 : truth / 500))
        errx(1, "size %zu: an estimate of %.0f for %.0f", size, (double)estimate, truth);
}

static void samples(void)
{
    size_t found = 0;

    for (size_t turn = 0; turn < TURNS; turn++) {
        void *blocks[] = {malloc(site_sizes[0]), calloc(1, site_sizes[1]), malloc(site_sizes[2])};

        for (size_t i = 0; i < 3; i++)
            if (turn % 4)
                free(blocks[i]);
    }
    EXPECT_LIVE((site_sizes[0] + site_sizes[1] + site_sizes[2]) * TURNS / 4, 3 * TURNS / 4);

    for (size_t site = 0; site < counts_file()->header.site_count; site++) {
        const struct mr_track_counts *counts = &counts_file()->sites[site];
        double mean_size = (double)counts->allocated_bytes * MR_TRACK_BLOCK_UNIT /
                           (double)counts->allocated_blocks;

        for (size_t i = 0; i < 3; i++) {
            size_t size = site_sizes[i];

            if (fabs(mean_size / (double)size - 1) > 0.01 ||
                !is_module(mr_track_frame_module(counts_file()->stacks[site].frames[0]), ""))
                continue;
            found++;
            expect_estimate(counts->allocated_bytes, size, TURNS, size);
            expect_estimate(counts->allocated_blocks, MR_TRACK_BLOCK_UNIT, TURNS, size);
            expect_estimate(counts->allocated_bytes - counts->freed_bytes, size, TURNS / 4, size);
        }
    }
    EXPECT(found == 3);
}

/* Each path through these two calls is another stack. */
static __attribute__((noinline)) void branch(int depth) /* NOLINT(misc-no-recursion) */
{
    if (depth == 0) {
        EXPECT(malloc(1));
        return;
    }
    branch(depth - 1);
    branch(depth - 1);
    __asm__ volatile(""); /* no tail call */
}

static void full_sites(void)
{
    branch(16);
    EXPECT(counts_file()->header.site_count == MR_TRACK_MAX_SITES);
    EXPECT(counts_file()->header.overflows.sites >= (1 << 16) - MR_TRACK_MAX_SITES);
    EXPECT_LIVE(1 << 16, 1 << 16);
}

/* A large block is listed by its address without the pointer's memory tag, as maps has it. */
static void listed(void)
{
    void *block = malloc(1 << 20);
    const uint64_t address = (uintptr_t)block << 8 >> 8;
    uint32_t at = 0;

    while (at < counts_file()->header.block_count && counts_file()->blocks[at].address != address)
        at++;
    EXPECT(counts_file()->blocks[at].size == 1 << 20);
    free(block);
}

/* Strictly aligned blocks are the cheapest that have no trailer, and so need a table entry. */
static void full_blocks(void)
{
    enum {
        BLOCKS = MR_TRACK_MAX_BLOCKS + 1000
    };
    static void *blocks[BLOCKS];
    uint64_t counted;

    for (size_t i = 0; i < BLOCKS; i++)
        EXPECT((blocks[i] = memalign(512, 1)));
    counted = BLOCKS - counts_file()->header.overflows.blocks;
    EXPECT(counted <= MR_TRACK_MAX_BLOCKS && counted > MR_TRACK_MAX_BLOCKS - 100);
    EXPECT_LIVE(counted, counted);
    for (size_t i = 0; i < BLOCKS; i++)
        free(blocks[i]);
    EXPECT_LIVE(0, 0);
}

static void full_mappings(void)
{
    size_t page = page_size(), pieces = MR_TRACK_MAX_MAPPINGS + 100;
    char *area = map_anonymous(2 * pieces * page);

    for (size_t i = pieces; i-- > 0;)
        EXPECT(munmap(area + 2 * i * page, page) == 0);
    EXPECT(counts_file()->header.mapping_count == MR_TRACK_MAX_MAPPINGS);
    EXPECT(counts_file()->header.overflows.mappings > 0);
    munmap(area, 2 * pieces * page);
    EXPECT(mapped_by("", NULL, SIZE_MAX) == 0);
}

static pthread_barrier_t barrier;

static void *allocate_at_once(void *unused)
{
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < 100; i++)
        free(malloc(10));
    pthread_barrier_wait(&barrier);
    return unused;
}

static void full_slabs(void)
{
    enum {
        THREADS = MR_TRACK_MAX_SLABS + 20
    };
    pthread_t threads[THREADS];
    struct mr_track_counts before;

    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (size_t i = 0; i < THREADS; i++)
        EXPECT(pthread_create(&threads[i], NULL, allocate_at_once, NULL) == 0);
    before = counts_of("");
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    EXPECT(counts_file()->header.overflows.slabs >= 20);
    EXPECT(counts_of("").allocated_bytes - before.allocated_bytes == THREADS * 1000);
    EXPECT(counts_of("").freed_bytes - before.freed_bytes == THREADS * 1000);
}

const struct scenario tables[] = {
    {"mappings", mappings},       {"listed", listed},
    {"samples", samples},         {"full-sites", full_sites},
    {"full-blocks", full_blocks}, {"full-mappings", full_mappings},
    {"full-slabs", full_slabs},   {0},
};
