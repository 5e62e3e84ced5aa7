/*
 * page_kinds KIND SIZE [PATH]
 *
 * Holds one block of a kind that paging out treats specially, and prints "block START-END", then
 * "ready". On SIGUSR1 it reads the block back, and prints "intact" if no word has changed.
 *
 *   anon     private memory
 *   malloc   a block of malloc's
 *   lazy     the same, its first half given up with MADV_FREE
 *   huge     transparent huge pages
 *   hugetlb  pages from the reserved pool
 *   copied   PATH mapped privately: the first half written, the second only read
 */
#include "subject.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>

#define HUGE_SIZE ((size_t)2 << 20)
#define READ_WRITE (PROT_READ | PROT_WRITE)

static char *map_kind(const char *kind, size_t size, const char *path)
{
    char *start;

    if (strcmp(kind, "malloc") == 0) {
        (void)prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
        return malloc(size);
    }
    if (strcmp(kind, "hugetlb") == 0)
        return map(size, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1);
    if (strcmp(kind, "copied") == 0 && path)
        return map(size, READ_WRITE, MAP_PRIVATE, open(path, O_RDONLY | O_CLOEXEC));
    if (strcmp(kind, "huge") != 0)
        return map_anonymous(size);
    start = map(size + HUGE_SIZE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    start += -(uintptr_t)start % HUGE_SIZE;
    (void)madvise(start, size, MADV_HUGEPAGE); /* the test looks at what it got */
    return start;
}

int main(int argc, char **argv)
{
    sigset_t go;

    if (argc < 3)
        errx(2, "usage: page_kinds anon|malloc|lazy|huge|hugetlb|copied SIZE [PATH]");
    alarm(LIFETIME_SECONDS);
    setlinebuf(stdout);
    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go, NULL);

    size_t size = number(argv[2]), first = 0, end = size / sizeof(size_t);
    char *start = map_kind(argv[1], size, argv[3]);
    volatile size_t *words = (size_t *)start;

    if (strcmp(argv[1], "copied") == 0)
        end /= 2;
    for (size_t i = first; i < end; i++)
        words[i] = ~i;
    read_pages(start, size);
    if (strcmp(argv[1], "lazy") == 0) {
        first = end / 2;
        if (madvise(start, size / 2, MADV_FREE) < 0)
            err(1, "MADV_FREE");
    }
    printf("block %lx-%lx\nready\n", (unsigned long)start, (unsigned long)start + size);

    while (sigwaitinfo(&go, NULL) < 0)
        continue;
    for (size_t i = first; i < end; i++)
        if (words[i] != ~i)
            errx(1, "word %zu has changed", i);
    puts("intact");
    return 0;
}
