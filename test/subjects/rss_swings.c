/*
 * rss_swings KIND SIZE ROUNDS [PATH]
 *
 * Never has more than SIZE of anonymous memory in all its processes, while its RSS swings.
 *
 *   forks    holds it, and keeps three children alive that each exit within 25 ms
 *   handover maps it, forks four children, and unmaps it at once
 *   file     holds it, and maps and unmaps the file PATH
 */
#include "subject.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/wait.h>

static void sleep_ms(size_t ms)
{
    sleep_until(now_seconds() + (double)ms / 1000);
}

static void start_child(size_t lifetime_ms)
{
    const pid_t pid = fork();

    if (pid < 0)
        err(1, "fork");
    if (pid == 0) {
        sleep_ms(lifetime_ms);
        _exit(0);
    }
}

static void hand_over(size_t size)
{
    char *start = map_anonymous(size);

    touch(start, size);
    sleep_ms(60);
    for (int i = 0; i < 4; i++)
        start_child(100);
    munmap(start, size);
    while (wait(NULL) > 0)
        continue;
}

static void map_briefly(int fd, size_t round)
{
    const size_t size = (size_t)lseek(fd, 0, SEEK_END);
    char *start = map(size, PROT_READ, MAP_SHARED | MAP_POPULATE, fd);

    sleep_ms(10 + round * 7 % 20);
    munmap(start, size);
    sleep_ms(2 + round * 3 % 10);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        errx(2, "usage: rss_swings forks|handover|file SIZE ROUNDS [PATH]");
    alarm(LIFETIME_SECONDS);

    const size_t size = number(argv[2]);
    const bool hands_over = strcmp(argv[1], "handover") == 0;
    const int fd = argc > 4 ? open(argv[4], O_RDONLY | O_CLOEXEC) : -1;

    if (!hands_over)
        touch(map_anonymous(size), size);
    for (size_t round = 0; round < number(argv[3]); round++) {
        if (hands_over) {
            hand_over(size);
        } else if (strcmp(argv[1], "file") == 0) {
            map_briefly(fd, round);
        } else {
            start_child(1 + round % 4 * 8);
            if (round >= 3)
                wait(NULL);
        }
    }
    while (wait(NULL) > 0)
        continue;
    return 0;
}
