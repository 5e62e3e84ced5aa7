/*
 * A process that does what its arguments say, in order, so that a test knows its memory:
 *
 *   actor anon=64M fork=4 ready wait free exit=7
 *
 * The steps are in the table at the end. One that makes memory touches all of it and prints
 * "STEP START-END" as maps would. After the last step the actor exits 0.
 */
#include "subject.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define MAX_BLOCKS 256
#define SMALL_BLOCK 1000        /* far below malloc's threshold for mapping a block by itself */
#define PIECE ((size_t)1 << 30) /* one mapping may not be larger than memory */
#define SCATTER_STRIDE (PIECE / 4)
#define IDLE_STACK_BYTES ((size_t)64 << 10)
#define READ_WRITE (PROT_READ | PROT_WRITE)

static char **next_step;
static const char *current_step;
static struct {
    char *start;
    size_t size;
} blocks[MAX_BLOCKS];
static size_t block_count;
static char bss[16 << 20];
static pthread_barrier_t thread_done;

static void run_steps(void);

static void announce(const char *start, size_t size)
{
    printf("%s %lx-%lx\n", current_step, (unsigned long)start, (unsigned long)start + size);
}

static void keep(char *start, size_t size)
{
    if (block_count == MAX_BLOCKS)
        errx(2, "too many blocks");
    blocks[block_count].start = start;
    blocks[block_count++].size = size;
    announce(start, size);
}

static void fill(char *start, size_t size)
{
    touch(start, size);
    keep(start, size);
}

static void step_anon(const char *size)
{
    fill(map_anonymous(number(size)), number(size));
}

static void step_plain(const char *size)
{
    fill(map(number(size), READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1), number(size));
}

static void step_zero(const char *size)
{
    char *start = map(number(size), READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);

    read_pages(start, number(size));
    keep(start, number(size));
}

static void step_sparse(const char *size)
{
    char *start = map(number(size), READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);

    touch(start + number(size) / 2, 1);
    keep(start, number(size));
}

static void step_reserve(const char *size)
{
    keep(map(number(size), READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1), number(size));
}

static void step_locked(const char *size)
{
    step_anon(size);
    if (mlock(blocks[block_count - 1].start, number(size)) < 0)
        err(1, "mlock");
}

static void step_shared(const char *size)
{
    fill(map(number(size), READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1), number(size));
}

static void step_memfd(const char *size)
{
    int fd = memfd_create("actor", MFD_CLOEXEC);

    if (fd < 0 || ftruncate(fd, (off_t)number(size)) < 0)
        err(1, "memfd");
    fill(map(number(size), READ_WRITE, MAP_SHARED, fd), number(size));
    close(fd);
}

static void step_unmapped(const char *size)
{
    int fd = memfd_create("actor", MFD_CLOEXEC);

    if (fd < 0 || fallocate(fd, 0, 0, (off_t)number(size)) < 0)
        err(1, "memfd");
}

static void step_sysv(const char *size)
{
    int id = shmget(IPC_PRIVATE, number(size), 0600);
    char *start = shmat(id, NULL, 0);

    if (shmctl(id, IPC_RMID, NULL) < 0 || (intptr_t)start == -1)
        err(1, "System V segment");
    fill(start, number(size));
}

static void map_file(const char *path, bool write)
{
    int fd = open(path, (write ? O_RDWR : O_RDONLY) | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        err(1, "%s", path);

    size_t size = (size_t)status.st_size;
    char *start = map(size, write ? READ_WRITE : PROT_READ, write ? MAP_SHARED : MAP_PRIVATE, fd);

    close(fd);
    if (write)
        touch(start, size);
    else
        read_pages(start, size);
    keep(start, size);
}

static void step_file(const char *path)
{
    map_file(path, false);
}

/* A host may reclaim a file's pages at any moment. An ordinary user may lock only a few MiB. */
static void step_pinned(const char *path)
{
    map_file(path, false);
    (void)mlock(blocks[block_count - 1].start, blocks[block_count - 1].size);
}

static void step_pin(const char *unused)
{
    (void)unused;
    (void)mlockall(MCL_CURRENT | MCL_ONFAULT);
}

static void step_dirty(const char *path)
{
    map_file(path, true);
}

static void step_bss(const char *size)
{
    if (number(size) > sizeof(bss))
        errx(2, "the bss has only %zu bytes", sizeof(bss));
    touch(bss, number(size));
    announce(bss, number(size));
}

/* Each block points to the one before it, so all stay reachable. */
static char *allocate(size_t size)
{
    static void *volatile last;
    void **block = malloc(size);

    if (!block)
        err(1, "malloc");
    touch((char *)block, size);
    *block = last;
    last = block;
    return (char *)block;
}

static void step_large(const char *size)
{
    announce(allocate(number(size)), number(size));
}

static void scatter(char *piece)
{
    for (size_t offset = SCATTER_STRIDE / 2; offset < PIECE; offset += SCATTER_STRIDE)
        touch(piece + offset, 1);
}

/* The odd page keeps the kernel from aligning it, which would leave a gap beside it. */
static char *map_piece(void)
{
    return map(PIECE + page_size(), READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static void step_empty(const char *size)
{
    for (size_t left = number(size) / PIECE; left > 0; left--)
        map_piece();
}

static void step_scattered(const char *size)
{
    (void)prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* advice would keep it from merging */
    for (size_t left = number(size) / PIECE; left > 0; left--)
        scatter(map_piece());
}

static void step_vast(const char *size)
{
    static char *volatile block;

    (void)prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    for (size_t left = number(size) / PIECE; left > 0; left--) {
        block = malloc(PIECE);
        if (!block)
            err(1, "malloc");
        scatter(block);
    }
}

static void step_small(const char *size)
{
    for (size_t count = number(size) / SMALL_BLOCK; count > 0; count--)
        allocate(SMALL_BLOCK);
}

/* Every other page is read-only, which keeps the kernel from merging them. */
static void step_mappings(const char *count)
{
    size_t page = page_size(), size = number(count) * page;
    char *start = map_anonymous(size);

    fill(start, size);
    for (size_t offset = 0; offset < size; offset += 2 * page)
        if (mprotect(start + offset, page, PROT_READ) < 0)
            err(1, "mprotect");
}

static void step_free(const char *unused)
{
    (void)unused;
    for (; block_count > 0; block_count--)
        munmap(blocks[block_count - 1].start, blocks[block_count - 1].size);
}

static void step_pageout(const char *unused)
{
    (void)unused;
    for (size_t i = 0; i < block_count; i++)
        if (madvise(blocks[i].start, blocks[i].size, MADV_PAGEOUT) < 0)
            err(1, "MADV_PAGEOUT");
}

static void step_stay(const char *unused)
{
    (void)unused;
    for (;;)
        pause();
}

static void step_churn(const char *size)
{
    char *start = map_anonymous(number(size));

    /* Seven levels, 30 ms each: no usual interval sees the same level twice in a row. */
    for (size_t round = 0;; round++) {
        if (round % 7 == 0)
            madvise(start, number(size), MADV_DONTNEED);
        touch(start, number(size) / 7 * (round % 7 + 1));
        sleep_until(now_seconds() + 0.03);
    }
}

static void start_thread(void *(*body)(void *), const char *argument)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 16 << 20);
    if (pthread_create(&thread, &attributes, body, (void *)argument) != 0)
        errx(1, "cannot start a thread");
    pthread_attr_destroy(&attributes);
}

static void *fill_stack(void *size)
{
    char *start = __builtin_alloca(number(size));

    touch(start, number(size));
    announce(start, number(size));
    pthread_barrier_wait(&thread_done);
    step_stay(NULL);
    return NULL;
}

static void step_stack(const char *size)
{
    start_thread(fill_stack, size);
    pthread_barrier_wait(&thread_done);
}

static void *idle_on_stack(void *unused)
{
    (void)unused;
    touch(__builtin_alloca(IDLE_STACK_BYTES), IDLE_STACK_BYTES);
    pthread_barrier_wait(&thread_done);
    step_stay(NULL);
    return NULL;
}

static void step_threads(const char *count)
{
    (void)prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    for (size_t left = number(count); left > 0; left--) {
        start_thread(idle_on_stack, NULL);
        pthread_barrier_wait(&thread_done);
    }
}

static void *fill_arena(void *size)
{
    step_small(size);
    pthread_barrier_wait(&thread_done);
    step_stay(NULL);
    return NULL;
}

static void step_arena(const char *size)
{
    start_thread(fill_arena, size);
    pthread_barrier_wait(&thread_done);
}

static void *go_on(void *unused)
{
    (void)unused;
    run_steps();
    exit(0);
}

static void step_thread(const char *main_thread)
{
    bool exits = strcmp(main_thread, "alone") == 0;

    start_thread(go_on, NULL);
    if (exits)
        pthread_exit(NULL);
    step_stay(NULL);
}

static pid_t start_child(void)
{
    pid_t child = fork();

    if (child < 0)
        err(1, "fork");
    if (child == 0)
        alarm(LIFETIME_SECONDS);
    else
        printf("child %d\n", child);
    return child;
}

static void step_fork(const char *count)
{
    pid_t parent = getpid();

    for (size_t left = number(count); left > 0; left--) {
        if (start_child() != 0)
            continue;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != parent)
            _exit(0);
        step_stay(NULL);
    }
}

static void step_child(const char *parent_does)
{
    if (start_child() == 0)
        return;
    if (strcmp(parent_does, "orphan") == 0)
        exit(0);
    if (strcmp(parent_does, "zombie") == 0)
        step_stay(NULL);
    wait(NULL);
    exit(0);
}

static void step_mallinfo(const char *unused)
{
    struct mallinfo2 info = mallinfo2();

    (void)unused;
    printf("arena_bytes %zu\nmapped_bytes %zu\n", info.arena, info.hblkhd);
}

static void step_name(const char *name)
{
    prctl(PR_SET_NAME, name);
}

static void step_undumpable(const char *unused)
{
    (void)unused;
    prctl(PR_SET_DUMPABLE, 0);
}

static void step_ready(const char *word)
{
    printf("%s %d\n", *word ? word : "ready", getpid());
}

static sigset_t go_signal(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    return set;
}

static void step_wait(const char *unused)
{
    sigset_t set = go_signal();

    (void)unused;
    while (sigwaitinfo(&set, NULL) < 0)
        continue;
}

static void step_sleep(const char *milliseconds)
{
    sleep_until(now_seconds() + (double)number(milliseconds) / 1e3);
}

static void step_exec(const char *unused)
{
    (void)unused;
    if (!*next_step)
        errx(2, "exec needs a program");
    execvp(*next_step, next_step);
    err(1, "%s", *next_step);
}

static void step_exit(const char *status)
{
    exit((int)number(status));
}

static void step_kill(const char *signal_number)
{
    kill(getpid(), (int)number(signal_number));
}

static const struct {
    const char *name;
    void (*run)(const char *value);
} steps[] = {
    {"anon", step_anon},           /* =SIZE of private memory, in small pages */
    {"plain", step_plain},         /* =SIZE of it with no advice: merges with malloc's blocks */
    {"zero", step_zero},           /* =SIZE of it only read: the zero page, which is not RSS */
    {"sparse", step_sparse},       /* =SIZE of it, with only the middle page touched */
    {"scattered", step_scattered}, /* =SIZE of it, with four pages of each 1G touched */
    {"empty", step_empty},         /* =SIZE of it, untouched */
    {"locked", step_locked},       /* =SIZE of it under mlock */
    {"mappings", step_mappings},   /* =COUNT mappings of one page */
    {"shared", step_shared},       /* =SIZE of shared anonymous memory */
    {"reserve", step_reserve},     /* =SIZE of it left untouched: any read makes it resident */
    {"memfd", step_memfd},         /* =SIZE */
    {"sysv", step_sysv},           /* =SIZE */
    {"file", step_file},           /* =PATH, mapped privately and read */
    {"pinned", step_pinned},       /* =PATH likewise, and locked if that is permitted */
    {"dirty", step_dirty},         /* =PATH, mapped shared and written */
    {"free", step_free},           /* unmaps all of the above */
    {"pageout", step_pageout},     /* pages them out */
    {"pin", step_pin},             /* locks what is resident, if that is permitted */
    {"unmapped", step_unmapped},   /* =SIZE in a memfd that is open and not mapped */
    {"bss", step_bss},             /* =SIZE of our own bss, 16M at most */
    {"large", step_large},         /* =SIZE in one malloc */
    {"vast", step_vast},           /* =SIZE in mallocs of 1G, with four pages of each touched */
    {"small", step_small},         /* =SIZE in small mallocs */
    {"arena", step_arena},         /* =SIZE in small mallocs by a new thread */
    {"stack", step_stack},         /* =SIZE of a new thread's stack, under 16M */
    {"threads", step_threads},     /* =COUNT idle threads, each with 64K of its stack touched */
    {"mallinfo", step_mallinfo},   /* prints malloc's own arena_bytes and mapped_bytes */
    {"churn", step_churn},         /* =SIZE is filled and emptied for ever */
    {"thread", step_thread},       /* a new thread goes on; with =alone the main one exits */
    {"fork", step_fork},           /* =COUNT idle children, which end with us */
    {"child", step_child},         /* a child goes on; we wait, exit (=orphan) or idle (=zombie) */
    {"exec", step_exec},           /* the remaining arguments are a command */
    {"name", step_name},           /* =TEXT for comm */
    {"undumpable", step_undumpable}, /* closes smaps to our own user */
    {"ready", step_ready},           /* prints "ready PID", or with =WORD, "WORD PID" */
    {"wait", step_wait},             /* for SIGUSR1, which is not lost if it comes early */
    {"sleep", step_sleep},           /* =MILLISECONDS */
    {"stay", step_stay},             /* idles until it is killed */
    {"exit", step_exit},             /* =STATUS */
    {"kill", step_kill},             /* =SIGNAL, by number, to ourselves */
};

static void run_steps(void)
{
    while (*next_step) {
        const char *step = *next_step++;
        size_t length = strcspn(step, "="), i = 0;

        while (strncmp(steps[i].name, step, length) != 0 || steps[i].name[length])
            if (++i == sizeof(steps) / sizeof(steps[0]))
                errx(2, "no such step: '%s'", step);
        current_step = steps[i].name;
        steps[i].run(step + length + (step[length] == '='));
    }
}

int main(int argc, char **argv)
{
    static char line[256]; /* or stdio would take its buffer from a thread's new arena */
    sigset_t set = go_signal();

    (void)argc;
    setvbuf(stdout, line, _IOLBF, sizeof(line));
    sigprocmask(SIG_BLOCK, &set, NULL);
    pthread_barrier_init(&thread_done, NULL, 2);
    alarm(LIFETIME_SECONDS);
    next_step = argv + 1;
    run_steps();
    return 0;
}
