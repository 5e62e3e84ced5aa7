/*
 * resident PID < RANGES
 *
 * Adds to each line "NAME START-END" the bytes that are resident in that range, by pagemap alone.
 * This is the second opinion that the classifiers are judged by. It takes an anonymous page that
 * is mapped more than once for the zero page, so it is wrong about a process that has forked.
 */
#include "subject.h"

#include <fcntl.h>

#define PRESENT (1ULL << 63)
#define FILE_OR_SHARED (1ULL << 61)
#define MAPPED_ONCE (1ULL << 56)
#define BATCH 4096

static size_t resident_bytes(int pagemap, size_t start, size_t end)
{
    static uint64_t entries[BATCH];
    size_t page = start / page_size(), end_page = (end + page_size() - 1) / page_size();
    size_t resident = 0;

    while (page < end_page) {
        size_t count = end_page - page < BATCH ? end_page - page : BATCH;
        size_t size = count * sizeof(entries[0]);

        if (pread(pagemap, entries, size, (off_t)(page * sizeof(entries[0]))) != (ssize_t)size)
            errx(1, "cannot read pagemap at %zx", page * page_size());
        for (size_t i = 0; i < count; i++)
            resident += (entries[i] & PRESENT) && (entries[i] & (FILE_OR_SHARED | MAPPED_ONCE));
        page += count;
    }
    return resident * page_size();
}

int main(int argc, char **argv)
{
    char path[64], line[256];

    if (argc != 2)
        errx(2, "usage: resident PID < RANGES");
    snprintf(path, sizeof(path), "/proc/%zu/pagemap", number(argv[1]));

    int pagemap = open(path, O_RDONLY | O_CLOEXEC);

    if (pagemap < 0)
        err(1, "%s", path);
    while (fgets(line, sizeof(line), stdin)) {
        char *dash;
        size_t start = strtoul(line + strcspn(line, " "), &dash, 16);

        line[strcspn(line, "\n")] = '\0';
        if (*dash != '-')
            errx(2, "not NAME START-END: '%s'", line);
        printf("%s %zu\n", line, resident_bytes(pagemap, start, strtoul(dash + 1, NULL, 16)));
    }
    return 0;
}
