/*
 * idle_pages SIZE
 *
 * Holds two mappings of SIZE, and prints their ranges: "cold", which it never touches again, and
 * one with the halves "hot", which it reads all the time, and "beside", which it does not.
 */
#include "subject.h"

static char *make_block(size_t size)
{
    /* The page at its end keeps it from merging with the next. */
    char *start = map_anonymous(size + page_size());

    if (mprotect(start + size, page_size(), PROT_NONE) < 0)
        err(1, "mprotect");
    touch(start, size);
    return start;
}

static void announce(const char *name, const char *start, size_t size)
{
    printf("%s %lx-%lx\n", name, (unsigned long)start, (unsigned long)start + size);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: idle_pages SIZE");
    const size_t size = number(argv[1]);
    const char *cold = make_block(size), *mixed = make_block(size);

    alarm(LIFETIME_SECONDS);
    announce("cold", cold, size);
    announce("hot", mixed, size / 2);
    announce("beside", mixed + size / 2, size / 2);
    puts("ready");
    fflush(stdout);
    for (;;) {
        read_pages(mixed, size / 2);
        sleep_until(now_seconds() + 0.005);
    }
}
