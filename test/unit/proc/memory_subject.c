#include "proc/memory_subject.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cmocka.h>

#include "proc/maps/smaps.h"

#define ROOM (2 * MR_GIB)

/* Older headers lack these. */
enum {
    ADVICE_POPULATE_WRITE = 23,
    ADVICE_COLLAPSE = 25,
    ADVICE_GUARD_INSTALL = 102
};

struct order {
    uint64_t verb, offset, size;
};

static pid_t subject;
static int channel, shared_file;

static bool carry_out(char *start, const struct order *order)
{
    const int access = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE;
    const size_t page = (size_t)getpagesize();
    static const int advice[] = {[FILL] = ADVICE_POPULATE_WRITE,
                                 [FREE_LAZILY] = MADV_FREE,
                                 [COLLAPSE] = ADVICE_COLLAPSE,
                                 [GUARD] = ADVICE_GUARD_INSTALL};
    static pid_t child;
    int fd;

    switch (order->verb) {
    case MAP:
    case MAP_MARKED:
        if (mmap(start, order->size, access, flags | MAP_ANONYMOUS, -1, 0) != start)
            return false;
        (void)madvise(start, order->size, MADV_NOHUGEPAGE);
        return order->verb == MAP || madvise(start, order->size, MADV_DONTFORK) == 0;
    case MAP_MEMFD:
        fd = memfd_create("file", 0);
        return ftruncate(fd, (off_t)order->size) == 0 &&
               mmap(start, order->size, access, flags, fd, 0) == start;
    case UNMAP:
        return munmap(start, order->size) == 0;
    case DISCARD:
        return madvise(start, order->size, MADV_DONTNEED) == 0 || errno == ENOMEM;
    case FORK:
        if (child > 0)
            return true;
        child = fork();
        if (child == 0)
            _exit(prctl(PR_SET_PDEATHSIG, SIGKILL) || raise(SIGSTOP));
        return child > 0 && waitpid(child, NULL, WUNTRACED) == child; /* it copies no more pages */
    case REAP:
        if (child > 0 && (kill(child, SIGKILL) < 0 || waitpid(child, NULL, 0) < 0))
            return false;
        child = 0;
        return true;
    case MAP_ACCOUNTED:
    case MAP_HUGE:
        if (mmap(start, order->size, access, MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS, -1, 0) !=
            start)
            return false;
        if (order->verb == MAP_HUGE)
            (void)madvise(start, order->size, MADV_HUGEPAGE);
        return true;
    case MAP_SHARED_FILE:
        return mmap(start, order->size, access, MAP_SHARED | MAP_FIXED | MAP_POPULATE,
                    STDOUT_FILENO, 0) == start;
    case PROTECT:
    case UNPROTECT:
        (void)mprotect(start, order->size, order->verb == PROTECT ? PROT_NONE : access);
        return true;
    case FILL:
    case FREE_LAZILY:
    case COLLAPSE:
    case GUARD:
        (void)madvise(start, order->size, advice[order->verb]);
        return true;
    default:
        for (volatile char *at = start; at < start + order->size; at += page) {
            if (order->verb == WRITE)
                *at = 1;
            else
                (void)*at;
        }
        return true;
    }
}

/* The kernel fills the room from its top, and our offsets lie in the lower half. */
int subject_serve(void)
{
    char *room = mmap(NULL, 2 * ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct order order;

    munmap(room, 2 * ROOM);
    room += 2 * CHUNK - (uintptr_t)room % (2 * CHUNK);
    while (read(STDIN_FILENO, &order, sizeof order) == sizeof order)
        if (!carry_out(room + order.offset, &order) || write(STDIN_FILENO, "", 1) != 1)
            return 1;
    return 0;
}

void subject_do(enum verb verb, uint64_t offset, uint64_t size)
{
    const struct order sent = {verb, offset, size};
    char done;

    assert_int_equal(write(channel, &sent, sizeof sent), sizeof sent);
    assert_int_equal(read(channel, &done, 1), 1);
}

pid_t subject_start(void)
{
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    shared_file = memfd_create("shared", MFD_CLOEXEC);
    assert_int_equal(ftruncate(shared_file, SHARED_BYTES), 0);
    subject = fork();
    if (subject == 0) {
        dup2(ends[1], STDIN_FILENO);
        dup2(shared_file, STDOUT_FILENO);
        execl("/proc/self/exe", "subject", "serve", NULL);
        _exit(127);
    }
    close(ends[1]);
    channel = ends[0];
    subject_do(READ, 0, 0);
    return subject;
}

void subject_stop(void)
{
    kill(subject, SIGKILL);
    waitpid(subject, NULL, 0);
    close(channel);
    close(shared_file);
}

void subject_make_heap(void)
{
    subject_do(MAP, 0, 2 * HEAP);
    subject_do(WRITE, 0, HEAP);
    subject_do(MAP, ASIDE, 4 * CHUNK);
}

void *subject_share_file(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, shared_file, 0);

    assert_ptr_not_equal(pages, MAP_FAILED);
    return pages;
}

/* One random change, mostly of the kinds that a rescan can follow. */
static void change_at_random(unsigned short seed[3], bool frees_lazily, void *users[2])
{
    static const enum verb rare[] = {MAP,     MAP_MARKED, MAP_ACCOUNTED, MAP_HUGE, UNMAP,
                                     PROTECT, UNPROTECT,  GUARD,         COLLAPSE, FORK};
    const uint64_t page = (uint64_t)getpagesize();
    const uint64_t size = page + (uint64_t)nrand48(seed) % (6 * CHUNK) / page * page;
    const uint64_t offset = (uint64_t)nrand48(seed) % (16 * CHUNK) / page * page;
    const uint64_t anywhere = offset + (nrand48(seed) % 2 ? ASIDE : HEAP - 8 * CHUNK);
    const long kind = nrand48(seed) % 20;
    void **user = &users[nrand48(seed) % 2];

    if (kind < 6) {
        subject_do(FILL, anywhere, size);
    } else if (kind < 10) {
        subject_do(frees_lazily && kind < 8 ? FREE_LAZILY : DISCARD, anywhere, size);
    } else if (kind < 15) {
        subject_do(rare[(size_t)nrand48(seed) % MR_COUNT_OF(rare)], ASIDE + offset, size);
    } else if (kind < 17) {
        subject_do(REAP, 0, 0);
    } else if (kind == 17 && !*user) {
        *user = subject_share_file(SHARED_BYTES);
    } else if (*user) {
        munmap(*user, SHARED_BYTES);
        *user = NULL;
    }
}

unsigned subject_change_at_random(unsigned short number, bool (*check)(void))
{
    unsigned short seed[3] = {0, number, number};
    void *users[2] = {0};
    unsigned count = 0;

    subject_do(MAP_SHARED_FILE, SHARED_AT, SHARED_BYTES);
    subject_make_heap();
    (void)check();
    for (unsigned step = 0; step < 150; step++) {
        change_at_random(seed, number % 2 && step > 100, users);
        count += check();
    }
    for (size_t i = 0; i < MR_COUNT_OF(users); i++)
        if (users[i])
            munmap(users[i], SHARED_BYTES);
    return count;
}

uint64_t subject_unseen_bytes(void)
{
    return mr_kernel_totals_are_exact() ? 0 : HEAP / 200;
}

uint64_t subject_huge_bytes(void)
{
    MR_CLEANUP(mr_process_close) struct mr_process process = MR_PROCESS_NONE;
    struct mr_totals totals;

    assert_int_equal(mr_process_open(&process, subject, NULL), 0);
    assert_int_equal(mr_rollup_read(&process, &totals), 0);
    return totals.metrics[MR_HUGE_PAGES];
}

bool page_events_differ(const struct mr_page_events *before, const struct mr_page_events *after)
{
    return after->is_hidden || after->lazy_frees != before->lazy_frees ||
           after->huge_faults != before->huge_faults ||
           after->huge_collapses != before->huge_collapses;
}

void assert_near(uint64_t got, uint64_t wanted, uint64_t tolerance)
{
    assert_in_range(got, wanted - MR_MIN(wanted, tolerance), MR_MAX(wanted, wanted + tolerance));
}
