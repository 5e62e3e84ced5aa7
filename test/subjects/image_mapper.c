/*
 * Moves its own memory into a checkpoint image, as a restore by CRaC's criu leaves a process:
 *
 *   image_mapper FILE|- [wait]
 *
 * It holds blocks in the main arena, in a thread's arena and in a mapping of their own. Each run of
 * its anonymous pages but the stack's is then written to FILE, and mapped from there. With "-" none
 * is. It reads the last 8 MiB of the large block, writes to 4 MiB more, and creates the file
 * "done". With `wait`, it prints "ready" and waits for SIGUSR1 first, and prints "mapped" at the
 * end.
 */
#include "subject.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

#define MIB ((size_t)1 << 20)
#define SMALL_BLOCK 1000
#define RUNS_MAX 4096
#define PRESENT (UINT64_C(1) << 63)
#define OF_FILE (UINT64_C(1) << 61)

struct run {
    char *start;
    size_t size;
    bool is_writable;
};

static void *fill_arena(void *unused)
{
    void **last = unused;

    for (size_t i = 0; i < 4 * MIB / SMALL_BLOCK; i++) {
        void **block = malloc(SMALL_BLOCK);

        touch((char *)block, SMALL_BLOCK);
        *block = last;
        last = block;
    }
    return last;
}

static bool is_anonymous_page(int pagemap, uintptr_t address)
{
    uint64_t entry;

    if (pread(pagemap, &entry, sizeof(entry), (off_t)(address / page_size() * sizeof(entry))) < 0)
        err(1, "pagemap");
    return (entry & (PRESENT | OF_FILE)) == PRESENT;
}

static size_t find_runs(struct run *runs)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    const int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    size_t count = 0;
    char line[4200];

    while (maps && fgets(line, sizeof(line), maps)) {
        char *rest;
        const uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);

        if (rest[1] != 'r' || rest[4] != 'p' || strstr(rest, "[stack]") || strstr(rest, "[v"))
            continue;
        for (uintptr_t at = start; at < end && count < RUNS_MAX; at += page_size()) {
            struct run run = {(char *)at, 0, rest[2] == 'w'};

            for (; at < end && is_anonymous_page(pagemap, at); at += page_size())
                run.size += page_size();
            if (run.size > 0)
                runs[count++] = run;
        }
    }
    if (!maps || fclose(maps) != 0 || close(pagemap) < 0)
        err(1, "maps");
    return count;
}

static void move_to_image(const char *path)
{
    const int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    struct run runs[RUNS_MAX];
    const size_t count = find_runs(runs);
    off_t offset = 0;

    for (const struct run *run = runs; run < runs + count; run++) {
        const int access = run->is_writable ? PROT_READ | PROT_WRITE | PROT_EXEC : PROT_READ;

        if (pwrite(fd, run->start, run->size, offset) != (ssize_t)run->size ||
            mmap(run->start, run->size, access, MAP_PRIVATE | MAP_FIXED, fd, offset) == MAP_FAILED)
            err(1, "%s", path);
        offset += (off_t)run->size;
    }
    close(fd);
}

int main(int argc, char **argv)
{
    static void *volatile held[3];
    pthread_t thread;
    sigset_t usr1;
    void *blocks;
    int number;

    if (argc < 2)
        errx(2, "usage: image_mapper FILE|- [wait]");
    alarm(LIFETIME_SECONDS);
    sigemptyset(&usr1);
    sigaddset(&usr1, SIGUSR1);
    sigprocmask(SIG_BLOCK, &usr1, NULL);
    if (pthread_create(&thread, NULL, fill_arena, NULL) != 0 || pthread_join(thread, &blocks) != 0)
        errx(1, "cannot run a thread");
    held[0] = blocks;
    held[1] = fill_arena(NULL);
    held[2] = malloc(32 * MIB);
    touch(held[2], 32 * MIB);
    if (argc > 2) {
        printf("ready %d\n", getpid());
        fflush(stdout);
        sigwait(&usr1, &number);
    }
    if (strcmp(argv[1], "-") != 0)
        move_to_image(argv[1]);
    read_pages((char *)held[2] + 24 * MIB, 8 * MIB); /* its header stays in the image alone */
    touch((char *)held[2] + 20 * MIB, 4 * MIB);
    close(creat("done", 0600));
    if (argc > 2)
        puts("mapped");
    fflush(stdout);
    pause();
    return 0;
}
