/*
 * shmem_holder KIND SIZE [CHILDREN]
 *
 * Fills a file in memory and holds it open, as do its children. Prints "ready PID" once they all
 * do, and ends on SIGUSR1.
 *
 *   written  a memfd that nobody maps
 *   shm      the same in /dev/shm, without a name
 *   half     a memfd of which each process maps the first half, at two addresses
 *   slices   a memfd of which each process maps a slice of its own, and the last slice nobody
 *   hugetlb  a memfd of pages from the reserved pool, which each process maps
 */
#include "subject.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>

static int open_kind(const char *kind)
{
    if (strcmp(kind, "shm") == 0)
        return open("/dev/shm", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    return memfd_create("shmem_holder",
                        MFD_CLOEXEC | (strcmp(kind, "hugetlb") == 0 ? MFD_HUGETLB : 0));
}

static void map_and_touch(int fd, size_t offset, size_t size)
{
    char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);

    if (start == MAP_FAILED)
        err(1, "mmap");
    touch(start, size);
}

static void map_share(const char *kind, int fd, size_t size, size_t index, size_t count)
{
    if (strcmp(kind, "half") == 0) {
        map_and_touch(fd, 0, size / 2);
        map_and_touch(fd, 0, size / 2);
    } else if (strcmp(kind, "slices") == 0) {
        map_and_touch(fd, size / (count + 1) * index, size / (count + 1));
    } else if (strcmp(kind, "hugetlb") == 0) {
        map_and_touch(fd, 0, size);
    }
}

int main(int argc, char **argv)
{
    int done[2];
    sigset_t go;
    char byte;

    if (argc < 3)
        errx(2, "usage: shmem_holder written|shm|half|slices|hugetlb SIZE [CHILDREN]");
    alarm(LIFETIME_SECONDS);
    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go, NULL);

    const size_t size = number(argv[2]), children = argc > 3 ? number(argv[3]) : 0;
    const int fd = open_kind(argv[1]);

    if (fd < 0 || fallocate(fd, 0, 0, (off_t)size) < 0 || pipe2(done, O_CLOEXEC) < 0)
        err(1, "%s", argv[1]);
    for (size_t i = 1; i <= children; i++) {
        if (fork() != 0)
            continue;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        map_share(argv[1], fd, size, i, children + 1);
        close(done[1]);
        for (;;)
            pause();
    }
    map_share(argv[1], fd, size, 0, children + 1);
    close(done[1]);
    if (read(done[0], &byte, 1) < 0)
        err(1, "read");
    printf("ready %d\n", getpid());
    fflush(stdout);
    while (sigwaitinfo(&go, NULL) < 0)
        continue;
    return 0;
}
