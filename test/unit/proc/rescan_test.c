/* A copy of this program changes its memory to order, and each rescan is compared with smaps. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/units.h"
#include "proc/maps/rescan.h"
#include "proc/maps/smaps.h"
#include "proc/process.h"

#define ROOM (2 * MR_GIB)
#ifdef __SANITIZE_ADDRESS__
#define HEAP (256 * MR_MIB) /* far more than the sanitizer's own memory */
#else
#define HEAP (128 * MR_MIB)
#endif
#define CHUNK MR_MIB
#define CHUNKS (HEAP / CHUNK)
#define ASIDE MR_GIB /* an offset clear of the heap and the chunks */
#define SHARED_AT (ASIDE + 64 * CHUNK)
#define SHARED_BYTES (32 * MR_MIB)

/* Older headers lack these. */
enum {
    ADVICE_POPULATE_WRITE = 23,
    ADVICE_COLLAPSE = 25,
    ADVICE_GUARD_INSTALL = 102
};

enum verb {
    MAP,
    MAP_MARKED, /* as V8 does */
    MAP_MEMFD,
    UNMAP,
    WRITE,
    READ,
    DISCARD,
    FORK,
    REAP, /* kills the child of FORK */
    MAP_ACCOUNTED,
    MAP_HUGE,
    MAP_SHARED_FILE,
    PROTECT,
    UNPROTECT,
    /* These are given for any range, and may fail. */
    FILL,
    FREE_LAZILY,
    COLLAPSE,
    GUARD,
};

struct order {
    uint64_t verb, offset, size;
};

static pid_t subject;
static int channel, shared_file;
static struct mr_process process;
static struct mr_pagemap pagemap;
static struct mr_rescan rescan;
static struct mr_space space, expected;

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
static int serve(void)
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

static void order(enum verb verb, uint64_t offset, uint64_t size)
{
    const struct order sent = {verb, offset, size};
    char done;

    assert_int_equal(write(channel, &sent, sizeof sent), sizeof sent);
    assert_int_equal(read(channel, &done, 1), 1);
}

static int start_subject(void **state)
{
    int ends[2];

    (void)state;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    shared_file = memfd_create("shared", MFD_CLOEXEC);
    assert_int_equal(ftruncate(shared_file, SHARED_BYTES), 0);
    subject = fork();
    if (subject == 0) {
        dup2(ends[1], STDIN_FILENO);
        dup2(shared_file, STDOUT_FILENO);
        execl("/proc/self/exe", "rescan_test", "serve", NULL);
        _exit(127);
    }
    close(ends[1]);
    channel = ends[0];
    order(READ, 0, 0);
    assert_int_equal(mr_process_open(&process, subject, NULL), 0);
    assert_int_equal(mr_pagemap_open(&pagemap, &process), 0);
    rescan = (struct mr_rescan){0};
    return 0;
}

static int stop_subject(void **state)
{
    (void)state;
    kill(subject, SIGKILL);
    waitpid(subject, NULL, 0);
    close(channel);
    close(shared_file);
    mr_rescan_free(&rescan);
    mr_space_free(&space);
    mr_space_free(&expected);
    mr_pagemap_close(&pagemap);
    mr_process_close(&process);
    return 0;
}

static void assert_within(uint64_t got, uint64_t wanted, uint64_t tolerance)
{
    assert_in_range(got, wanted - MR_MIN(wanted, tolerance), MR_MAX(wanted, wanted + tolerance));
}

/* A library's pages may go, or gain a user, at any time. */
static void assert_agrees_with_smaps(void)
{
    const unsigned flags = MR_MAP_ACCESS | MR_MAP_NORESERVE | MR_MAP_ACCOUNTED | MR_MAP_DONTFORK |
                           MR_MAP_HUGEPAGE | MR_MAP_NOHUGEPAGE | MR_MAP_HAS_HUGE;

    assert_int_equal(mr_smaps_read(&process, &expected), 0);
    assert_int_equal(space.count, expected.count);
    for (size_t i = 0; i < space.count; i++) {
        const struct mr_mapping *got = &space.items[i], *wanted = &expected.items[i];

        assert_int_equal(got->start, wanted->start);
        assert_string_equal(got->name, wanted->name);
        assert_int_equal(got->flags & flags, wanted->flags & flags);
        assert_int_equal(got->anonymous, wanted->anonymous);
        assert_int_equal(got->swap, wanted->swap);
        if (mr_mapping_is_anonymous(wanted)) {
            assert_int_equal(got->rss, wanted->rss);
            assert_int_equal(got->pss, wanted->pss);
            assert_int_equal(got->uss, wanted->uss);
            /* The kernel marks lazily freed pages in batches, some time after the call. */
            assert_within(got->lazy_free, wanted->lazy_free, CHUNK / 4);
            assert_int_equal(got->huge_pages, wanted->huge_pages);
        } else if (wanted->flags & MR_MAP_SHARED) {
            assert_within(got->pss, wanted->pss, HEAP / 40);
        }
    }
}

/* True if it was a rescan. */
static bool read_space(void)
{
    rescan.backoff = 0;
    assert_int_equal(mr_rescan_read(&rescan, &process, &pagemap, &space), 0);
    return rescan.streak > 0;
}

static bool check(void)
{
    const bool was_rescan = read_space();

    assert_agrees_with_smaps();
    return was_rescan;
}

static enum mr_freshness freshness(void)
{
    return mr_staleness_check(&rescan.staleness, &process, &(struct mr_page_events){0});
}

static void need_rescans(void)
{
    if (!pagemap.can_scan || !mr_kernel_totals_are_exact()) {
        print_message("# needs PAGEMAP_SCAN and exact kernel totals\n");
        skip();
    }
}

/*
 * Any process's new huge page or MADV_FREE rightly calls for smaps. So this is true both after a
 * rescan and after such an event.
 */
static bool check_spares_smaps(void)
{
    const struct mr_page_events before = rescan.staleness.events, *after = &rescan.staleness.events;

    return check() || after->is_hidden || after->lazy_frees != before.lazy_frees ||
           after->huge_faults != before.huge_faults ||
           after->huge_collapses != before.huge_collapses;
}

static void make_heap(void)
{
    order(MAP, 0, 2 * HEAP);
    order(WRITE, 0, HEAP);
    order(MAP, ASIDE, 4 * CHUNK);
    assert_false(check());
}

static void make_chunks(void)
{
    for (uint64_t i = 0; i < CHUNKS; i++) {
        order(MAP_MARKED, 2 * i * CHUNK, CHUNK);
        order(WRITE, 2 * i * CHUNK, CHUNK);
    }
    order(MAP, ASIDE, 4 * CHUNK);
    assert_false(check());
}

static void the_largest_mapping_gets_what_the_others_leave(void **state)
{
    unsigned rescans = 0;

    (void)state;
    need_rescans();
    make_heap();
    for (uint64_t i = 0; i < 10; i++) {
        order(i % 2 ? DISCARD : WRITE, i % 2 ? i * CHUNK : HEAP + i * CHUNK, CHUNK);
        order(i % 2 ? WRITE : DISCARD, ASIDE, CHUNK); /* so that RSS stays the same */
        order(READ, ASIDE + 2 * CHUNK, CHUNK);        /* the zero page */
        rescans += check_spares_smaps();
    }
    assert_true(rescans >= 5);
}

static void a_reservation_may_be_committed_in_steps(void **state)
{
    unsigned rescans = 0;

    (void)state;
    need_rescans();
    make_heap();
    order(PROTECT, HEAP, HEAP);
    assert_false(check());
    for (uint64_t i = 0; i < 10; i++) {
        order(UNPROTECT, HEAP + i * CHUNK, CHUNK);
        order(WRITE, HEAP + i * CHUNK, CHUNK);
        rescans += check_spares_smaps();
    }
    assert_true(rescans >= 5);
}

static void full_mappings_are_left_out_of_the_scan(void **state)
{
    unsigned rescans = 0;

    (void)state;
    need_rescans();
    make_chunks();
    for (uint64_t i = 0; i < 10; i++) {
        order(i % 2 ? DISCARD : WRITE, ASIDE, CHUNK);
        rescans += check_spares_smaps();
    }
    assert_true(rescans >= 5);
}

static void a_new_mapping_does_not_get_the_flags_of_an_old_one(void **state)
{
    (void)state;
    make_chunks();
    order(MAP_ACCOUNTED, 2 * CHUNKS * CHUNK, CHUNK); /* where the next chunk would be */
    assert_false(check());
    order(UNMAP, ASIDE, 4 * CHUNK);
    order(MAP_MARKED, ASIDE + CHUNK, 3 * CHUNK);
    assert_false(check());
}

static void a_loss_in_a_full_mapping_is_seen_though_rss_stays(void **state)
{
    (void)state;
    make_chunks();
    order(DISCARD, 0, CHUNK / 2);
    order(WRITE, ASIDE, CHUNK / 2);
    assert_false(check());
}

static void a_new_kind_of_mapping_calls_for_smaps(void **state)
{
    (void)state;
    make_heap();
    order(MAP_MARKED, ASIDE + 8 * CHUNK, 3 * CHUNK);
    assert_false(check());
}

static void a_change_in_a_file_calls_for_smaps(void **state)
{
    (void)state;
    make_heap();
    order(MAP_MEMFD, ASIDE + 8 * CHUNK, 2 * CHUNK);
    assert_false(check());
    order(WRITE, ASIDE + 8 * CHUNK, CHUNK);
    assert_false(check());
    order(READ, ASIDE + 9 * CHUNK, CHUNK);
    assert_false(check());
}

static void pages_shared_by_a_fork_call_for_smaps_each_time(void **state)
{
    (void)state;
    make_heap();
    order(FORK, 0, 0);
    assert_int_equal(freshness(), MR_WALK_STALE);
    assert_false(check());
    order(WRITE, 0, CHUNK);
    assert_false(check());
    assert_int_equal(freshness(), MR_WALK_UNSURE);
    order(REAP, 0, 0);
    assert_int_equal(freshness(), MR_WALK_STALE);
    assert_false(check());
}

/* Each of our mappings counts as one more user of the subject's pages. */
static void *share_file(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, shared_file, 0);

    assert_ptr_not_equal(pages, MAP_FAILED);
    return pages;
}

static void another_user_of_shared_memory_makes_a_walk_stale(void **state)
{
    (void)state;
    order(MAP_SHARED_FILE, SHARED_AT, SHARED_BYTES);
    check();
    assert_true(rescan.staleness.sees_pss_changes);

    void *pages = share_file(SHARED_BYTES / 4);
    assert_int_equal(freshness(), MR_WALK_STALE);
    check();
    assert_int_not_equal(freshness(), MR_WALK_FRESH); /* a third user would not show */
    munmap(pages, SHARED_BYTES / 4);
    assert_int_equal(freshness(), MR_WALK_STALE);
}

static void lazily_freed_pages_are_seen_though_no_total_moves(void **state)
{
    (void)state;
    make_heap();
    order(FREE_LAZILY, 0, 8 * CHUNK);
    assert_int_not_equal(freshness(), MR_WALK_FRESH);
    assert_false(check());
    order(WRITE, 0, 8 * CHUNK);
    assert_false(check());
    order(FREE_LAZILY, 0, 8 * CHUNK);
    assert_false(check());
}

static void guard_regions_are_not_swapped_pages(void **state)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};

    (void)state;
    make_heap();
    order(GUARD, 0, CHUNK);
    check();
    MR_FOR_EACH(mapping, &expected) {
        if (mapping->end - mapping->start != 2 * HEAP)
            continue;
        if (mapping->rss == HEAP) {
            print_message("# needs MADV_GUARD_INSTALL\n");
            skip();
        }
        const struct mr_span guarded = {mapping->start, mapping->start + CHUNK};

        assert_int_equal(mr_pagemap_find(&pagemap, guarded, MR_PAGE_SWAPPED, true, &runs), 0);
        assert_int_equal(runs.count, 0);
        return;
    }
    fail();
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
        order(FILL, anywhere, size);
    } else if (kind < 10) {
        order(frees_lazily && kind < 8 ? FREE_LAZILY : DISCARD, anywhere, size);
    } else if (kind < 15) {
        order(rare[(size_t)nrand48(seed) % MR_COUNT_OF(rare)], ASIDE + offset, size);
    } else if (kind < 17) {
        order(REAP, 0, 0);
    } else if (kind == 17 && !*user) {
        *user = share_file(SHARED_BYTES);
    } else if (*user) {
        munmap(*user, SHARED_BYTES);
        *user = NULL;
    }
}

/* A run with an odd seed ends with MADV_FREE, after which there are no rescans. */
static void rescans_agree_with_smaps_after_random_changes(void **state)
{
    const unsigned short number = (unsigned short)(uintptr_t)*state;
    unsigned short seed[3] = {0, number, number};
    void *users[2] = {0};
    unsigned rescans = 0;

    need_rescans();
    order(MAP_SHARED_FILE, SHARED_AT, SHARED_BYTES);
    make_heap();
    for (unsigned step = 0; step < 150; step++) {
        change_at_random(seed, number % 2 && step > 100, users);
        rescans += check_spares_smaps();
    }
    for (size_t i = 0; i < MR_COUNT_OF(users); i++)
        if (users[i])
            munmap(users[i], SHARED_BYTES);
    assert_true(rescans >= 5);
}

static void memory_that_would_need_a_long_scan_is_left_to_smaps(void **state)
{
    (void)state;
    make_heap();
    order(MAP_MARKED, ASIDE + 8 * CHUNK, HEAP);
    order(WRITE, ASIDE + 8 * CHUNK, HEAP / 2);
    assert_false(check());
    assert_false(check());
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start_subject, stop_subject)
#define SEEDED(name, seed)                                                       \
    {                                                                            \
#name ", seed " #seed, name, start_subject, stop_subject, (void *)(seed) \
    }

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(the_largest_mapping_gets_what_the_others_leave),
        TEST(a_reservation_may_be_committed_in_steps),
        TEST(full_mappings_are_left_out_of_the_scan),
        TEST(a_new_mapping_does_not_get_the_flags_of_an_old_one),
        TEST(a_loss_in_a_full_mapping_is_seen_though_rss_stays),
        TEST(a_new_kind_of_mapping_calls_for_smaps),
        TEST(a_change_in_a_file_calls_for_smaps),
        TEST(pages_shared_by_a_fork_call_for_smaps_each_time),
        TEST(another_user_of_shared_memory_makes_a_walk_stale),
        TEST(lazily_freed_pages_are_seen_though_no_total_moves),
        TEST(guard_regions_are_not_swapped_pages),
        TEST(memory_that_would_need_a_long_scan_is_left_to_smaps),
        SEEDED(rescans_agree_with_smaps_after_random_changes, 1),
        SEEDED(rescans_agree_with_smaps_after_random_changes, 2),
    };

    (void)argv;
    return argc > 1 ? serve() : cmocka_run_group_tests(tests, NULL, NULL);
}
