/*
 * owners LIBRARY LIBRARY LAYOUT [hot]
 *
 * Loads two builds of owner_library.h's library, and has them allocate 16 MiB and 48 MiB:
 *   separate     small blocks, one library after the other
 *   interleaved  one small block of the first to every three of the second
 *   large        blocks of about 100 KiB, interleaved likewise
 *   mapped       anonymous mappings of 1 MiB, likewise
 * With "hot" it keeps writing to the first quarter of the first library's blocks. On SIGUSR1 it
 * says how many bytes of each are in swap, by its own pagemap, and then checks every byte. From
 * then on, "hot" covers all of the first library's blocks.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>

#include "subject.h"

#define FIRST_BYTES ((size_t)16 << 20)
#define BLOCKS_MAX 400000
#define PAGE_SWAPPED (UINT64_C(1) << 62)

struct block {
    unsigned char *start;
    size_t size;
};

struct owner {
    void *(*allocate)(size_t);
    struct block *blocks;
    size_t count, bytes;
};

static unsigned char pattern(size_t index)
{
    return (unsigned char)(index % 251 + 1);
}

static void load(struct owner *owner, const char *path, const char *function)
{
    void *library = dlopen(path, RTLD_NOW);

    if (!library || !(owner->allocate = dlsym(library, function)))
        errx(1, "%s", dlerror());
    owner->blocks = (struct block *)map_anonymous(BLOCKS_MAX * sizeof(struct block));
}

static void grow(struct owner *owner, size_t size)
{
    unsigned char *start = owner->allocate(size);

    if (!start || owner->count == BLOCKS_MAX)
        errx(1, "out of memory");
    memset(start, pattern(owner->count), size);
    owner->blocks[owner->count++] = (struct block){start, size};
    owner->bytes += size;
}

static size_t next_size(const char *layout, size_t index)
{
    if (strcmp(layout, "mapped") == 0)
        return 1 << 20;
    if (strcmp(layout, "large") == 0)
        return 100000 + index % 7 * 1000;
    return strcmp(layout, "separate") == 0 && index % 50 == 0 ? 6000 : 24 + index % 9 * 48;
}

static size_t bytes_in_swap(const struct owner *owner, int pagemap)
{
    const size_t page = page_size();
    uintptr_t known = UINTPTR_MAX; /* the page whose entry was read last */
    uint64_t entry = 0;
    size_t bytes = 0;

    for (const struct block *block = owner->blocks; block < owner->blocks + owner->count; block++) {
        const uintptr_t end = (uintptr_t)block->start + block->size;

        for (uintptr_t at = (uintptr_t)block->start, next; at < end; at = next) {
            next = at / page * page + page < end ? at / page * page + page : end;
            if (at / page != known &&
                pread(pagemap, &entry, sizeof(entry), (off_t)(at / page * sizeof(entry))) <= 0)
                err(1, "pagemap");
            known = at / page;
            bytes += entry & PAGE_SWAPPED ? next - at : 0;
        }
    }
    return bytes;
}

static void check(const struct owner *owner)
{
    for (size_t i = 0; i < owner->count; i++) {
        const struct block *block = &owner->blocks[i];

        if (block->start[0] != pattern(i) ||
            memcmp(block->start, block->start + 1, block->size - 1) != 0)
            errx(1, "block %zu is damaged", i);
    }
}

static void warm(const struct owner *owner, size_t count)
{
    for (size_t i = 0; i < count; i++)
        memset(owner->blocks[i].start, pattern(i), owner->blocks[i].size);
}

int main(int argc, char **argv)
{
    struct owner first = {0}, second = {0};
    const int pagemap = open("/proc/self/pagemap", O_RDONLY);
    sigset_t signals;

    if (argc < 4)
        errx(2, "usage: owners LIBRARY LIBRARY LAYOUT [hot]");
    const char *layout = argv[3];
    const char *function = strcmp(layout, "mapped") == 0 ? "owner_map" : "owner_allocate";

    alarm(LIFETIME_SECONDS);
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    load(&first, argv[1], function);
    load(&second, argv[2], function);
    while (first.bytes < FIRST_BYTES) {
        const size_t size = next_size(layout, first.count);

        grow(&first, size);
        for (int i = 0; i < 3 && strcmp(layout, "separate") != 0; i++)
            grow(&second, size);
    }
    while (second.bytes < 3 * first.bytes)
        grow(&second, next_size(layout, second.count));
    dprintf(STDOUT_FILENO, "pid %d\nfirst %zu\nsecond %zu\nready\n", getpid(), first.bytes,
            second.bytes);

    for (size_t hot_blocks = first.count / 4;;) {
        if (argc > 4)
            warm(&first, hot_blocks);
        if (sigtimedwait(&signals, NULL, &(struct timespec){.tv_nsec = 10000000}) < 0)
            continue;
        dprintf(STDOUT_FILENO, "first_away %zu\nsecond_away %zu\n", bytes_in_swap(&first, pagemap),
                bytes_in_swap(&second, pagemap));
        check(&first);
        check(&second);
        hot_blocks = first.count;
        dprintf(STDOUT_FILENO, "intact\n");
    }
}
