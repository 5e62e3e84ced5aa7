/*
 * read-smaps PID [FILE]
 *
 * Reads the process's smaps once a second and does nothing with it: the least that a tool which
 * takes categories from smaps at that rate can cost. FILE is another to read, such as smaps_rollup.
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    static char buffer[1 << 16];
    struct timespec deadline;
    char path[64];

    if (argc != 2 && argc != 3)
        errx(2, "usage: read-smaps PID [FILE]");
    snprintf(path, sizeof(path), "/proc/%s/%s", argv[1], argc == 3 ? argv[2] : "smaps");
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    for (;;) {
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        ssize_t length;

        if (fd < 0)
            err(1, "%s", path);
        while ((length = read(fd, buffer, sizeof(buffer))) > 0)
            continue;
        if (length < 0)
            err(1, "%s", path);
        close(fd);
        deadline.tv_sec++;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL);
    }
}
