/*
 * swap_in PID [START-END...]
 *
 * Brings back the pages that the process has in swap, by reading them: all, or those in the ranges.
 */
#include "subject.h"

#include <errno.h>
#include <fcntl.h>

#define SWAPPED (1ULL << 62)

static int open_file(const char *pid, const char *name)
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/%s/%s", pid, name);
    const int fd = open(path, O_RDONLY);
    if (fd < 0)
        err(1, "%s", path);
    return fd;
}

static void read_swapped(int pagemap, int memory, size_t start, size_t end)
{
    for (size_t at = start; at < end; at += page_size()) {
        uint64_t entry;
        char byte;

        if (pread(pagemap, &entry, sizeof(entry), (off_t)(at / page_size() * sizeof(entry))) < 0)
            err(1, "cannot read pagemap at %zx", at);
        /* A guard region passes for swapped, and cannot be read. */
        if ((entry & SWAPPED) && pread(memory, &byte, 1, (off_t)at) < 0 && errno != EIO)
            err(1, "cannot read %zx", at);
    }
}

int main(int argc, char **argv)
{
    char line[8192];
    size_t start = 0, end = 0;

    if (argc < 2)
        errx(2, "usage: swap_in PID [START-END...]");
    const int pagemap = open_file(argv[1], "pagemap"), memory = open_file(argv[1], "mem");
    FILE *smaps = fdopen(open_file(argv[1], "smaps"), "r");

    for (int i = 2; i < argc; i++) {
        char *rest;

        start = strtoul(argv[i], &rest, 16);
        read_swapped(pagemap, memory, start, strtoul(rest + 1, NULL, 16));
    }
    while (argc == 2 && smaps && fgets(line, sizeof(line), smaps)) {
        char *rest;
        const size_t number = strtoul(line, &rest, 16);

        if (*rest == '-') {
            start = number;
            end = strtoul(rest + 1, NULL, 16);
        } else if (strncmp(line, "Swap:", 5) == 0 && strtoul(line + 5, NULL, 10) > 0) {
            read_swapped(pagemap, memory, start, end);
        }
    }
    return 0;
}
