/*
 * churn
 *
 * Processes and threads that fork, vfork, exec, map, unmap, malloc and exit as fast as they can,
 * until the first process or its parent ends. There are about ten processes at a time, of a few MiB
 * each. It prints "ready PID", and before that "execs PID" for the one that never stops calling
 * exec.
 */
#include "subject.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/wait.h>

#define SELF "/proc/thread-self/exe"
#define SLOTS 32
#define MAPPING_PAGES_MAX 48
#define BLOCK_BYTES_MAX (256 << 10) /* beyond malloc's threshold for mapping a block by itself */

static size_t pick(size_t count)
{
    static _Thread_local unsigned seed;

    if (!seed)
        seed = (unsigned)gettid();
    return (size_t)rand_r(&seed) % count;
}

static char *map_any(size_t size)
{
    const size_t kind = pick(8);

    if (kind == 0)
        return map(size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
    if (kind > 1)
        return map_anonymous(size);

    /* It looks like a library that comes and goes. */
    int fd = open(SELF, O_RDONLY | O_CLOEXEC);
    char *start = map(size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd);

    close(fd);
    read_pages(start, 1);
    if (mmap(start + page_size(), size - page_size(), PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
        err(1, "mmap");
    return start;
}

static void shuffle_mappings(size_t steps)
{
    const size_t page = page_size();
    struct {
        char *start;
        size_t size;
    } slots[SLOTS] = {0};

    for (size_t step = 0; step < steps; step++) {
        const size_t i = pick(SLOTS), size = (3 + pick(MAPPING_PAGES_MAX)) * page;

        if (slots[i].start)
            munmap(slots[i].start, slots[i].size);
        slots[i].start = map_any(size);
        slots[i].size = size;
        touch(slots[i].start + page, size - page);
        if (pick(2))
            mprotect(slots[i].start + page, page, PROT_NONE);
        else
            madvise(slots[i].start + page, page, MADV_DONTNEED);
    }
    for (size_t i = 0; i < SLOTS; i++)
        if (slots[i].start)
            munmap(slots[i].start, slots[i].size);
}

static void shuffle_blocks(size_t steps)
{
    char *slots[SLOTS] = {0};

    for (size_t step = 0; step < steps; step++) {
        const size_t i = pick(SLOTS), size = 1 + pick((size_t)BLOCK_BYTES_MAX >> pick(12));

        free(slots[i]);
        slots[i] = malloc(size);
        if (!slots[i])
            err(1, "malloc");
        touch(slots[i], size);
    }
    for (size_t i = 0; i < SLOTS; i++)
        free(slots[i]);
}

/* Most lives are shorter than any sample, and a few outlast several. */
static void *live(void *unused)
{
    const size_t steps = (size_t)1 << (pick(32) ? pick(5) : 10);

    shuffle_mappings(steps);
    shuffle_blocks(steps * 4);
    return unused;
}

static void *become_self(void *role)
{
    execl(SELF, "churn", role, NULL);
    _exit(1);
}

static pthread_t start_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;

    errno = pthread_create(&thread, NULL, function, argument);
    if (errno)
        err(1, "pthread_create");
    return thread;
}

static bool in_child(pid_t *child)
{
    *child = fork();
    if (*child < 0)
        err(1, "fork");
    return *child == 0;
}

static void run_threads(void)
{
    const pthread_t threads[] = {start_thread(live, NULL), start_thread(live, NULL)};

    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
}

static void run_fork(void)
{
    pid_t child;

    if (in_child(&child)) {
        live(NULL);
        if (pick(4))
            _exit(0);
        /* The process goes on without its main thread. */
        start_thread(live, NULL);
        pthread_exit(NULL);
    }
    waitpid(child, NULL, 0);
}

static void run_vfork(void)
{
    const pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */

    if (child == 0) {
        execl(SELF, "churn", "once", NULL);
        _exit(1);
    }
    waitpid(child, NULL, 0);
}

/* The pipe's end tells of the orphan's, so that they do not pile up. */
static void run_orphan(void)
{
    int ends[2];
    pid_t child;
    char byte;

    if (pipe(ends) < 0)
        err(1, "pipe");
    if (in_child(&child)) {
        if (in_child(&child))
            live(NULL);
        _exit(0);
    }
    close(ends[1]);
    waitpid(child, NULL, 0);
    (void)!read(ends[0], &byte, 1);
    close(ends[0]);
}

/* Half the time it is another thread that calls exec, and takes over the pid. */
static void run_exec(void)
{
    static char role[] = "again";

    if (pick(2))
        start_thread(become_self, role);
    live(NULL);
    become_self(role);
}

int main(int argc, char **argv)
{
    void (*const habits[])(void) = {run_fork, run_vfork, run_orphan, run_exec};
    pid_t child;

    if (argc > 1) {
        if (strcmp(argv[1], "again") == 0 && getppid() == getpgrp())
            run_exec();
        live(NULL);
        return 0;
    }
    setpgid(0, 0); /* the others know their parent by it, also after an exec */
    for (size_t i = 0; i < sizeof habits / sizeof *habits; i++) {
        if (!in_child(&child))
            continue;
        while (getppid() == getpgrp())
            habits[i]();
        _exit(0);
    }
    printf("execs %d\nready %d\n", child, getpid());
    fflush(stdout);
    for (const pid_t parent = getppid(); getppid() == parent;)
        run_threads();
    return 0;
}
