/* Start-up, threads, forks and libraries that come and go. */
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "../subject.h"
#include "counts.h"

enum {
    THREADS = 4,
    SLOTS = 256
};

static void *first_block;

static void before_constructors(int argc, char **argv, char **environment)
{
    (void)environment;
    if (argc == 2 && strcmp(argv[1], "early") == 0)
        first_block = malloc(777);
}

__attribute__((section(".preinit_array"),
               used)) static void (*const preinit)(int, char **, char **) = before_constructors;

static void early(void)
{
    const char *mode = getenv(MR_TRACK_ENV_MODE);

    EXPECT(mode &&
           (counts_file()->header.mode == MR_TRACK_DETAIL) == (strcmp(mode, "detail") == 0));
    EXPECT_LIVE(777, 1);
    free(first_block);
    EXPECT_LIVE(0, 0);
}

/* libc keeps blocks for threads that have ended, so a scenario compares this before and after. */
static uint64_t live_bytes(void)
{
    struct mr_track_counts counts = counts_of("");

    return counts.allocated_bytes - counts.freed_bytes;
}

static void *_Atomic slots[SLOTS];
static atomic_bool must_stop;
static pthread_key_t key;

/* Frees what other threads have allocated, small and large. */
static void exchange_blocks(unsigned rounds)
{
    for (unsigned i = 0; i < rounds; i++)
        free(atomic_exchange(&slots[i * 7 % SLOTS], malloc(i % 50 ? i % 700 : 70000)));
}

static void empty_slots(void)
{
    for (size_t i = 0; i < SLOTS; i++)
        free(atomic_exchange(&slots[i], NULL));
}

/* Runs in every round of destructors, so also after the tracker's own. */
static void allocate_at_exit(void *block)
{
    static _Thread_local int rounds;

    free(block);
    exchange_blocks(100);
    if (++rounds < 4)
        pthread_setspecific(key, malloc(10));
}

static void *work_and_exit(void *unused)
{
    exchange_blocks(5000);
    pthread_setspecific(key, malloc(10));
    return unused;
}

static void *idle(void *unused)
{
    return unused;
}

static void run_threads(void *(*work)(void *))
{
    pthread_t threads[THREADS];

    for (size_t i = 0; i < THREADS; i++)
        EXPECT(pthread_create(&threads[i], NULL, work, NULL) == 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void threads(void)
{
    uint64_t before, blocks;

    pthread_key_create(&key, allocate_at_exit);
    run_threads(idle);
    before = live_bytes();
    blocks = counts_of("").allocated_blocks;
    for (int i = 0; i < 10; i++)
        run_threads(work_and_exit);
    empty_slots();
    EXPECT(counts_of("").allocated_blocks - blocks == 10 * THREADS * (5000 + 4 * 101));
    EXPECT(live_bytes() == before);
    EXPECT(counts_file()->header.slab_count <= 2 + THREADS);
}

static void *work_until_stopped(void *unused)
{
    while (!must_stop) {
        exchange_blocks(100);
        munmap(map_anonymous(1), 1);
    }
    return unused;
}

static _Noreturn void check_child(void *inherited, size_t usable)
{
    void *large = malloc(100000);

    EXPECT(counts_file()->header.pid == getpid() && counts_file()->header.flags & MR_TRACK_FORKED);
    EXPECT(malloc_usable_size(inherited) == usable);
    free(inherited);
    munmap(map_anonymous(1), 1);
    for (int i = 0; i < 100; i++)
        EXPECT(malloc(10));
    EXPECT(large);
    EXPECT_LIVE(101000, 101);
    _exit(0);
}

static void forks(void)
{
    void *inherited = malloc(100);
    size_t usable = malloc_usable_size(inherited);
    pthread_t workers[2];

    for (size_t i = 0; i < 2; i++)
        EXPECT(pthread_create(&workers[i], NULL, work_until_stopped, NULL) == 0);
    for (int i = 0; i < 10; i++) {
        pid_t child = fork();

        if (child == 0)
            check_child(inherited, usable);
        expect_success(child);
    }
    must_stop = true;
    for (size_t i = 0; i < 2; i++)
        pthread_join(workers[i], NULL);
}

/* The children's blocks must not show in the parent's counts. */
static void clones(void)
{
    void *inherited = malloc(100);
    size_t usable = malloc_usable_size(inherited);
    pid_t child;

    exchange_blocks(100);
    empty_slots();
    child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0)
        check_child(inherited, usable);
    expect_success(child);

    child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (child == 0) {
        execl("/proc/self/exe", "contract", "early", NULL);
        _exit(1);
    }
    expect_success(child);
    EXPECT(counts_file()->header.pid == getpid());
    EXPECT_LIVE(100, 1);
}

/* A daemon closes every descriptor, and may then use our number for a file of its own. */
static void descriptors(void)
{
    int null = open("/dev/null", O_RDONLY);
    pid_t child;

    for (int fd = null + 1; fd <= 1010; fd++)
        EXPECT(dup2(null, fd) == fd);
    child = fork();
    if (child == 0) {
        for (int fd = null; fd <= 1010; fd++)
            EXPECT(fcntl(fd, F_GETFD) == 0);
        check_child(NULL, 0);
    }
    expect_success(child);
}

static void *call_plugin(const char *path, size_t size, uintptr_t *code)
{
    void *plugin = dlopen(path, RTLD_NOW), *block;
    void *(*allocate)(size_t);

    EXPECT(plugin);
    allocate = dlsym(plugin, "plugin_allocate");
    block = allocate(size);
    *code = (uintptr_t)allocate;
    EXPECT(dlclose(plugin) == 0);
    return block;
}

/* The second is a copy of the first, so that it is loaded at the same address. */
static void plugins(void)
{
    bool shared_an_address = false;

    for (size_t i = 1; i <= 20; i++) {
        uintptr_t first, second;

        EXPECT(call_plugin("libfirst.so", 100, &first));
        free(call_plugin("libsecond.so", 5000, &second));
        EXPECT(call_plugin("libsecond.so", 30, &second));
        EXPECT_LIVE_IN("libfirst.so", 100 * i, i);
        EXPECT_LIVE_IN("libsecond.so", 30 * i, i);
        shared_an_address |= first == second;
    }
    EXPECT(shared_an_address);
}

/* This program has no C++ runtime of its own. */
static void cxx_plugin(void)
{
    uintptr_t code;

    EXPECT(call_plugin("libcxx.so", 100, &code));
    EXPECT_LIVE_IN("libcxx.so", 100, 1);
    EXPECT(!call_plugin("libcxx.so", SIZE_MAX / 4, &code));
}

static void plugin_allocator(void)
{
    uintptr_t code;

    EXPECT(call_plugin("./libpooled.so", 100, &code));
}

static void quiet(void)
{
    FILE *status = fopen("/proc/self/status", "re");
    char text[8192] = "";

    EXPECT(!dlerror());
    EXPECT(open("/dev/null", O_RDONLY) == fileno(status) + 1);
    EXPECT(fread(text, 1, sizeof(text) - 1, status) > 0);
    EXPECT(strstr(text, "\nThreads:\t1\n") && strstr(text, "\nSigCgt:\t0000000000000000\n"));
}

const struct scenario processes[] = {
    {"early", early},
    {"threads", threads},
    {"forks", forks},
    {"clones", clones},
    {"descriptors", descriptors},
    {"plugins", plugins},
    {"cxx-plugin", cxx_plugin},
    {"plugin-allocator", plugin_allocator},
    {"quiet", quiet},
    {0},
};
