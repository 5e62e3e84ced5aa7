/*
 * One mapping, of which a quarter is in constant use and the rest is never looked at again:
 *
 *   hot_and_cold SIZE [scattered] [huge] [file=PATH] [remap] [roam] [glance] [spin] [write]
 *                [exec=SECONDS]
 *
 * It prints "mapping START-END" and "ready". On SIGUSR1 it checks every word, and prints "intact"
 * or exits 1.
 *
 *   scattered   every fourth page is hot, and not the first quarter
 *   huge        in transparent huge pages
 *   file=PATH   a clean file, which it writes first
 *   remap       keeps replacing parts of the mapping with new ones
 *   roam        nothing is hot: it goes through the whole mapping, slowly
 *   glance      nothing is hot: on SIGUSR1 it reads three pages in every 16, and prints "glanced"
 *   spin        never sleeps
 *   write       also writes to the hot pages
 *   exec=N      starts again after that long
 */
#include "subject.h"

#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>

#define HUGE_SIZE ((size_t)2 << 20)
#define REMAP_SIZE ((size_t)1 << 20)
#define ROAM_PAGES 8 /* a turn */
#define TURN_SECONDS 0.01

static volatile sig_atomic_t asked;

static void ask(int number)
{
    (void)number;
    asked = 1;
}

/* The text after the option's name, or NULL if it was not given. */
static const char *option(char **argv, const char *name)
{
    for (argv += 2; *argv; argv++)
        if (strncmp(*argv, name, strlen(name)) == 0)
            return *argv + strlen(name);
    return NULL;
}

static uint64_t word_at(size_t offset)
{
    return (offset + 1) * UINT64_C(0x9e3779b97f4a7c15);
}

static void fill(char *start, size_t from, size_t to)
{
    for (; from < to; from += sizeof(uint64_t))
        *(uint64_t *)(start + from) = word_at(from);
}

static void check(const char *start, size_t from, size_t to)
{
    for (; from < to; from += sizeof(uint64_t))
        if (*(const volatile uint64_t *)(start + from) != word_at(from))
            errx(1, "the word at offset %zu has changed", from);
}

static char *make_file(const char *path, size_t size, bool huge)
{
    int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    char *page = map_anonymous(page_size());

    /* Page by page, and with no read-ahead later, so that the cache has no large folios. */
    for (size_t offset = 0; offset < size; offset += page_size()) {
        fill(page - offset, offset, offset + page_size());
        if (write(fd, page, page_size()) != (ssize_t)page_size())
            err(1, "%s", path);
    }
    fsync(fd);
    char *start = map(size, PROT_READ, MAP_PRIVATE, fd);
    if (huge)
        (void)posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    (void)madvise(start, size, huge ? MADV_HUGEPAGE : MADV_RANDOM);
    read_pages(start, size);
    return start;
}

static char *make_anonymous(size_t size, bool huge)
{
    char *start = map(size + HUGE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);

    start += -(uintptr_t)start % HUGE_SIZE;
    (void)madvise(start, size, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    fill(start, 0, size);
    return start;
}

static void replace(char *start, size_t offset)
{
    if (mmap(start + offset, REMAP_SIZE, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
        err(1, "mmap");
    fill(start, offset, offset + REMAP_SIZE);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: hot_and_cold SIZE [OPTION...]");
    const size_t size = number(argv[1]), page = page_size(), pages = size / page;
    if (pages == 0)
        errx(2, "SIZE is less than a page");
    const size_t stride = option(argv, "scattered") ? 4 * page : page;
    const char *path = option(argv, "file="), *exec = option(argv, "exec=");
    const bool huge = option(argv, "huge"), writes = option(argv, "write");
    char *start = path ? make_file(path, size, huge) : make_anonymous(size, huge);
    const double end = now_seconds() + (exec ? strtod(exec, NULL) : LIFETIME_SECONDS);

    setlinebuf(stdout);
    signal(SIGUSR1, ask);
    printf("mapping %lx-%lx\nready\n", (unsigned long)start, (unsigned long)start + size);
    for (size_t turn = 0; now_seconds() < end; turn++) {
        const bool roam = option(argv, "roam"), glances = option(argv, "glance");

        for (size_t i = 0; !glances && i < (roam ? ROAM_PAGES : pages / 4); i++) {
            size_t offset = roam ? (turn * ROAM_PAGES + i) * 7919 % pages * page : i * stride;
            check(start, offset, offset + sizeof(uint64_t));
            if (writes)
                fill(start, offset, offset + sizeof(uint64_t));
        }
        if (option(argv, "remap"))
            replace(start, turn * 7 % (size / REMAP_SIZE) * REMAP_SIZE);
        if (asked && glances) {
            asked = 0;
            for (size_t offset = 0; offset < size; offset += 16 * page)
                check(start, offset, offset + 3 * page);
            puts("glanced");
        } else if (asked) {
            asked = 0;
            check(start, 0, size);
            puts("intact");
        }
        if (!option(argv, "spin"))
            sleep_until(now_seconds() + TURN_SECONDS);
    }
    if (exec)
        execv("/proc/self/exe", argv);
    return 0;
}
