/*
 * file_filler keep|reread FOLDER RATE PAUSE
 *
 * Once there is a file "grow", it writes RATE bytes each second to new files in FOLDER, which it
 * closes and never maps. After PAUSE bytes it prints "paused" and waits for a file "resume". Then
 * `keep` writes on, and `reread` ends. That one also reads each file twice, which makes it active.
 */
#include "subject.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>

#define FILE_BYTES ((size_t)512 << 10)
#define MOST_BYTES ((size_t)1 << 30)

static char block[64 << 10];
static size_t written;

static void announce_and_await(const char *word, const char *file)
{
    puts(word);
    fflush(stdout);
    while (access(file, F_OK) != 0)
        sleep_until(now_seconds() + 0.1);
}

static void add_file(const char *folder, bool rereads)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/filled-%zu", folder, written / FILE_BYTES);

    const int fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0600);

    if (fd < 0)
        err(1, "%s", path);
    for (size_t done = 0; done < FILE_BYTES; done += sizeof(block))
        if (write(fd, block, sizeof(block)) != sizeof(block))
            err(1, "write to %s", path);
    if (fdatasync(fd) < 0)
        err(1, "sync of %s", path);
    for (size_t done = 0; rereads && done < 2 * FILE_BYTES; done += sizeof(block))
        if (pread(fd, block, sizeof(block), (off_t)(done % FILE_BYTES)) != sizeof(block))
            err(1, "read of %s", path);
    close(fd);
    written += FILE_BYTES;
}

static void fill_to(size_t bytes, size_t rate, const char *folder, bool rereads)
{
    while (written < bytes) {
        const double next = now_seconds() + (double)FILE_BYTES / (double)rate;

        add_file(folder, rereads);
        sleep_until(next);
    }
}

int main(int argc, char **argv)
{
    if (argc != 5)
        errx(2, "usage: file_filler keep|reread FOLDER RATE PAUSE");

    const bool rereads = strcmp(argv[1], "reread") == 0;
    const size_t rate = number(argv[3]);

    announce_and_await("ready", "grow");
    fill_to(number(argv[4]), rate, argv[2], rereads);
    announce_and_await("paused", "resume");
    if (!rereads)
        fill_to(MOST_BYTES, rate, argv[2], false);
    return 0;
}
