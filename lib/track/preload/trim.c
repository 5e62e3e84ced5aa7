#include "track/preload/trim.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "track/preload/release.h"

/* A recorder that has to come in through /proc/PID/mem cannot wake a futex. */
static const struct timespec nap = {.tv_sec = 1};
static const struct timespec nap_without_main = {.tv_nsec = 50000000};

static bool looked, wants_thread;
static pthread_key_t main_key;
static _Atomic bool main_has_ended;

static void futex(struct mr_track_mailbox *mailbox, int operation, uint32_t value,
                  const struct timespec *timeout)
{
    (void)syscall(SYS_futex, &mailbox->request, operation, value, timeout, NULL, 0);
}

/* It never waits: the allocator's call may come back in here, and other threads have work to do. */
static bool try_to_serve(struct mr_track_mailbox *mailbox)
{
    if (__atomic_exchange_n(&mailbox->busy, 1, __ATOMIC_ACQUIRE))
        return false;
    if (__atomic_load_n(&mailbox->request, __ATOMIC_RELAXED)) {
        const uint32_t number = __atomic_add_fetch(&mailbox->begun, 1, __ATOMIC_SEQ_CST);

        __atomic_store_n(&mailbox->request, 0, __ATOMIC_SEQ_CST);
        mailbox->refused = !mr_release();
        __atomic_store_n(&mailbox->finished, number, __ATOMIC_RELEASE);
    }
    __atomic_store_n(&mailbox->busy, 0, __ATOMIC_RELEASE);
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
    if (!looked)
        return;
    strncpy(mailbox->call, mr_release_name(), sizeof(mailbox->call) - 1);
    __atomic_store_n(&mailbox->is_open, 1, __ATOMIC_RELEASE);
}

/*
 * After pthread_exit in main, a process lasts as long as its last thread, which must not be ours.
 * The folder has two links, and one for each thread: here the main thread's remains, and this one.
 */
static bool is_last_thread(void)
{
    struct stat tasks;

    return main_has_ended && (stat("/proc/self/task", &tasks) < 0 || tasks.st_nlink <= 4);
}

static void note_end_of_main(void *mailbox)
{
    main_has_ended = true;
    futex(mailbox, FUTEX_WAKE, 1, NULL);
}

static void *attend(void *argument)
{
    struct mr_track_mailbox *mailbox = argument;

    (void)prctl(PR_SET_NAME, "memrecorder");
    while (!is_last_thread()) {
        futex(mailbox, FUTEX_WAIT, 0, main_has_ended ? &nap_without_main : &nap);
        if (!try_to_serve(mailbox))
            (void)nanosleep(&nap_without_main, NULL);
    }
    __atomic_store_n(&mailbox->has_thread, 0, __ATOMIC_RELAXED);
    return NULL;
}

/* It inherits a full signal mask, so that the program's signals go to the program's threads. */
static void start_thread(struct mr_track_mailbox *mailbox)
{
    sigset_t all, before;
    pthread_t thread;

    main_has_ended = false;
    if (pthread_setspecific(main_key, mailbox) != 0)
        return;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, attend, mailbox) == 0) {
        pthread_detach(thread);
        __atomic_store_n(&mailbox->has_thread, 1, __ATOMIC_RELAXED);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void mr_trim_start(struct mr_track_header *header)
{
    const int saved = errno;

    if (!looked) {
        const char *setting = getenv(MR_TRACK_ENV_THREAD);

        mr_release_find(header->flags & MR_TRACK_OWN_MALLOC);
        wants_thread = setting && strcmp(setting, "1") == 0 && *mr_release_name() &&
                       pthread_key_create(&main_key, note_end_of_main) == 0;
        looked = true;
    }
    if (wants_thread)
        start_thread(&header->trim);
    mr_trim_publish(&header->trim);
    errno = saved;
}
