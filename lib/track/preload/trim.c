#include "track/preload/trim.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/macros.h"
#include "track/preload/allocator.h"
#include "track/preload/lookup.h"

#define SCUDO_M_PURGE (-101)

/* An allocator's own call for giving free pages back to the kernel. */
struct purge_call {
    const char *symbol;
    const char *required_symbol; /* another symbol that the allocator must have, or NULL */
    const char *name;
    bool (*call)(void *function);
};

static void *(*allocate)(size_t);
static void (*release)(void *);

static bool call_jemalloc(void *function)
{
    int (*mallctl)(const char *, void *, size_t *, void *, size_t) = function;

    (void)mallctl("thread.tcache.flush", NULL, NULL, NULL, 0);    /* fails without a cache */
    return mallctl("arena.4096.purge", NULL, NULL, NULL, 0) == 0; /* MALLCTL_ARENAS_ALL */
}

/* mi_collect does nothing in a thread that has no heap yet, such as ours. */
static bool call_mimalloc(void *function)
{
    if (allocate && release)
        release(allocate(1));
    ((void (*)(bool))function)(true);
    return true;
}

static bool call_tcmalloc(void *function)
{
    ((void (*)(void))function)();
    return true;
}

static bool call_scudo(void *function)
{
    return ((int (*)(int, int))function)(SCUDO_M_PURGE, 0) == 1;
}

static bool call_malloc_trim(void *function)
{
    (void)((int (*)(size_t))function)(0); /* 0 says only that there was nothing to give */
    return true;
}

/* Many allocators have a mallopt or a malloc_trim that does nothing, so those come last. */
static const struct purge_call purge_calls[] = {
    {"mallctl", NULL, "mallctl(arena.4096.purge)", call_jemalloc},
    {"mi_collect", NULL, "mi_collect", call_mimalloc},
    {"MallocExtension_ReleaseFreeMemory", NULL, "ReleaseFreeMemory", call_tcmalloc},
    {"mallopt", "__scudo_print_stats", "mallopt(M_PURGE)", call_scudo},
    {"malloc_trim", NULL, "malloc_trim", call_malloc_trim},
};

static const struct purge_call *purge;
static void *purge_function;

/* glibc's malloc_trim is there whichever malloc is in use, so a symbol must be the allocator's. */
static void *look_up(void *scope, const struct mr_object *allocator, const char *symbol)
{
    void *address = dlsym(scope, symbol);

    return mr_object_holds(allocator, (uintptr_t)address) ? address : NULL;
}

/* `own_malloc` says that the program's malloc comes before ours. This allocates. */
static void find_purge_call(bool own_malloc)
{
    void *scope = own_malloc ? RTLD_DEFAULT : RTLD_NEXT;

    /* By now libc's malloc and free may have been redirected to the tracker's. */
    allocate = own_malloc ? dlsym(scope, "malloc") : (void *)mr_allocator.malloc;
    const struct mr_object allocator = mr_lookup_object_at(allocate);

    release = own_malloc ? look_up(scope, &allocator, "free") : (void *)mr_allocator.free;
    for (size_t i = 0; !purge && i < MR_COUNT_OF(purge_calls); i++) {
        purge_function = look_up(scope, &allocator, purge_calls[i].symbol);
        if (purge_function && (!purge_calls[i].required_symbol ||
                               look_up(scope, &allocator, purge_calls[i].required_symbol)))
            purge = &purge_calls[i];
    }
    /* A lookup that succeeds clears the error, and frees its text. */
    (void)!dlsym(scope, "malloc");
}

/*
 * The thread polls too, because a recorder that writes through /proc/PID/mem cannot wake a futex.
 */
static const struct timespec poll_period = {.tv_sec = 1};
static const struct timespec short_poll_period = {.tv_nsec = 50000000};

static bool has_searched, wants_thread;
static pthread_key_t main_key;
static _Atomic bool main_has_ended;

static void futex(struct mr_track_mailbox *mailbox, int operation, uint32_t value,
                  const struct timespec *timeout)
{
    (void)syscall(SYS_futex, &mailbox->request, operation, value, timeout, NULL, 0);
}

/*
 * This never waits, as the allocator's call may re-enter it. Returns false if another call is
 * serving.
 */
static bool try_to_serve(struct mr_track_mailbox *mailbox)
{
    if (__atomic_exchange_n(&mailbox->busy, 1, __ATOMIC_ACQUIRE))
        return false;
    if (__atomic_load_n(&mailbox->request, __ATOMIC_RELAXED)) {
        const uint32_t number = __atomic_add_fetch(&mailbox->begun, 1, __ATOMIC_SEQ_CST);

        __atomic_store_n(&mailbox->request, 0, __ATOMIC_SEQ_CST);
        mailbox->refused = !(purge && purge->call(purge_function));
        MR_STORE(mailbox->finished, number);
    }
    MR_STORE(mailbox->busy, 0);
    return true;
}

void mr_trim_serve(struct mr_track_mailbox *mailbox)
{
    const int saved = errno;

    (void)try_to_serve(mailbox);
    errno = saved;
}

void mr_trim_publish(struct mr_track_mailbox *mailbox)
{
    if (!has_searched)
        return;
    strncpy(mailbox->call, purge ? purge->name : "", sizeof(mailbox->call) - 1);
    MR_STORE(mailbox->is_open, 1);
}

/*
 * After pthread_exit in main, a process lasts as long as its last thread, which must not be ours.
 * /proc/self/task has two links plus one for each thread. The ended main thread still counts.
 */
static bool is_last_thread(void)
{
    struct stat tasks;

    return main_has_ended && (stat("/proc/self/task", &tasks) < 0 || tasks.st_nlink <= 4);
}

static void mark_main_ended(void *mailbox)
{
    main_has_ended = true;
    futex(mailbox, FUTEX_WAKE, 1, NULL);
}

static void *serve_in_thread(void *argument)
{
    struct mr_track_mailbox *mailbox = argument;

    (void)prctl(PR_SET_NAME, "memrecorder");
    while (!is_last_thread()) {
        futex(mailbox, FUTEX_WAIT, 0, main_has_ended ? &short_poll_period : &poll_period);
        if (!try_to_serve(mailbox))
            (void)nanosleep(&short_poll_period, NULL);
    }
    __atomic_store_n(&mailbox->has_thread, 0, __ATOMIC_RELAXED);
    return NULL;
}

/* The thread blocks all signals, so that the program's signals go to the program's threads. */
static void start_thread(struct mr_track_mailbox *mailbox)
{
    sigset_t all, before;
    pthread_t thread;

    main_has_ended = false;
    if (pthread_setspecific(main_key, mailbox) != 0)
        return;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, serve_in_thread, mailbox) == 0) {
        pthread_detach(thread);
        __atomic_store_n(&mailbox->has_thread, 1, __ATOMIC_RELAXED);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void mr_trim_start(struct mr_track_header *header)
{
    const int saved = errno;

    if (!has_searched) {
        const char *setting = getenv(MR_TRACK_ENV_THREAD);

        find_purge_call(header->flags & MR_TRACK_OWN_MALLOC);
        wants_thread = setting && strcmp(setting, "1") == 0 && purge &&
                       pthread_key_create(&main_key, mark_main_ended) == 0;
        has_searched = true;
    }
    if (wants_thread)
        start_thread(&header->trim);
    mr_trim_publish(&header->trim);
    errno = saved;
}
