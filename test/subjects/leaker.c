/*
 * leaker pages|malloc RATE LIMIT TOOTH
 *
 * Keeps RATE more bytes each second until it has LIMIT: in one mapping, whose range it prints, or
 * in small blocks from malloc. In a second mapping, TOOTH bytes build up and go twice a second.
 */
#include "subject.h"

#define BLOCK 4000

/* Fenced, so that the kernel merges it with no neighbour. */
static char *map_apart(const char *name, size_t size)
{
    size_t page = page_size();
    char *start = map_anonymous(size + 2 * page) + page;

    munmap(start - page, page);
    munmap(start + size, page);
    printf("%s %lx-%lx\n", name, (unsigned long)start, (unsigned long)start + size);
    return start;
}

static void leak_block(void)
{
    static void *volatile last;

    last = malloc(BLOCK);
    if (!last)
        err(1, "malloc");
    touch(last, BLOCK);
}

int main(int argc, char **argv)
{
    if (argc != 5)
        errx(2, "usage: leaker pages|malloc RATE LIMIT TOOTH");

    double rate = (double)number(argv[2]);
    size_t limit = number(argv[3]);
    size_t tooth = number(argv[4]);
    char *leak = strcmp(argv[1], "pages") == 0 ? map_apart("leak", limit) : NULL;
    char *garbage = map_apart("garbage", tooth);
    double start = now_seconds();
    size_t kept = 0;
    size_t teeth = 0;

    printf("ready %d\n", getpid());
    fflush(stdout);
    while (now_seconds() - start < LIFETIME_SECONDS) {
        double seconds = now_seconds() - start;

        for (; (double)kept < rate * seconds && kept + BLOCK <= limit; kept += BLOCK) {
            if (leak)
                touch(leak + kept, BLOCK);
            else
                leak_block();
        }
        if ((size_t)(seconds * 2) > teeth)
            madvise(garbage, tooth, MADV_DONTNEED);
        teeth = (size_t)(seconds * 2);
        touch(garbage, (size_t)((seconds * 2 - (double)teeth) * (double)tooth));
        sleep_until(start + seconds + 0.01);
    }
    return 0;
}
