/* A copy of this program changes its memory to order, and smaps judges each rescan. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/units.h"
#include "proc/counters.h"
#include "proc/rescan.h"
#include "proc/smaps.h"

#define ROOM (2 * MR_GIB)
#define HEAP (256 * MR_MIB) /* far more than a sanitizer's memory */
#define CHUNK MR_MIB
#define CHUNKS (HEAP / CHUNK)
#define ASIDE MR_GIB /* an offset clear of the heap and the chunks */

enum verb {
    MAP,
    MAP_MARKED, /* as V8 does */
    MAP_MEMFD,
    UNMAP,
    WRITE,
    READ,
    DISCARD,
    FORK,
};

struct order {
    uint64_t verb, offset, size;
};

static pid_t subject;
static int channel;
static struct mr_process process;
static struct mr_pagemap pagemap;
static struct mr_rescan rescan;
static struct mr_space space, truth;

static bool carry_out(char *start, const struct order *order)
{
    const int access = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE;
    const size_t page = (size_t)getpagesize();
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
        return madvise(start, order->size, MADV_DONTNEED) == 0;
    case FORK:
        if (fork() == 0)
            _exit(poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, -1)); /* until the channel closes */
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
    room += CHUNK - (uintptr_t)room % CHUNK;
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
    subject = fork();
    if (subject == 0) {
        dup2(ends[1], STDIN_FILENO);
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
    mr_rescan_forget(&rescan);
    mr_space_free(&space);
    mr_space_free(&truth);
    mr_pagemap_close(&pagemap);
    mr_process_close(&process);
    return 0;
}

/* Reads, and compares with smaps. True if it was a rescan. A file's pages may go at any time. */
static bool check(void)
{
    const unsigned flags = MR_MAP_WRITE | MR_MAP_NORESERVE | MR_MAP_DONTFORK | MR_MAP_NOHUGEPAGE;

    rescan.rest = 0;
    assert_int_equal(mr_rescan_read(&rescan, &process, &pagemap, &space), 0);
    assert_int_equal(mr_smaps_read(&process, &truth), 0);
    assert_int_equal(space.count, truth.count);
    for (size_t i = 0; i < space.count; i++) {
        const struct mr_mapping *got = &space.items[i], *wanted = &truth.items[i];

        assert_int_equal(got->start, wanted->start);
        assert_string_equal(got->name, wanted->name);
        assert_int_equal(got->flags & flags, wanted->flags & flags);
        assert_int_equal(got->anonymous, wanted->anonymous);
        if (mr_mapping_is_anonymous(wanted)) {
            assert_int_equal(got->rss, wanted->rss);
            assert_int_equal(got->pss, wanted->pss);
        }
    }
    return rescan.streak > 0;
}

static void need_rescans(void)
{
    if (!pagemap.can_scan || !mr_counters_are_exact()) {
        print_message("# needs PAGEMAP_SCAN and exact counters\n");
        skip();
    }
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
        rescans += check();
    }
    assert_in_range(rescans, 7, 10);
}

static void a_mapping_may_grow_and_shrink(void **state)
{
    unsigned rescans = 0;

    (void)state;
    need_rescans();
    make_heap();
    for (uint64_t i = 0; i < 10; i++) {
        order(MAP, ASIDE + (4 + i) * CHUNK, CHUNK);
        order(WRITE, ASIDE + (4 + i) * CHUNK, CHUNK);
        order(UNMAP, i * CHUNK, CHUNK);
        rescans += check();
    }
    assert_in_range(rescans, 7, 10);
}

static void chunks_may_come_and_go(void **state)
{
    unsigned rescans = 0;

    (void)state;
    need_rescans();
    make_chunks();
    for (uint64_t i = 0; i < 10; i++) {
        order(UNMAP, 2 * i * CHUNK, CHUNK);
        order(MAP_MARKED, 2 * (CHUNKS + i) * CHUNK, CHUNK);
        order(WRITE, 2 * (CHUNKS + i) * CHUNK, CHUNK / 2);
        rescans += check();
    }
    assert_in_range(rescans, 7, 10);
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
    mr_rescan_forget(&rescan);
    assert_false(check());
    order(WRITE, 0, CHUNK);
    assert_false(check());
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

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(the_largest_mapping_gets_what_the_others_leave),
        TEST(a_mapping_may_grow_and_shrink),
        TEST(chunks_may_come_and_go),
        TEST(a_loss_in_a_full_mapping_is_seen_though_rss_stays),
        TEST(a_new_kind_of_mapping_calls_for_smaps),
        TEST(a_change_in_a_file_calls_for_smaps),
        TEST(pages_shared_by_a_fork_call_for_smaps_each_time),
        TEST(memory_that_would_need_a_long_scan_is_left_to_smaps),
    };

    (void)argv;
    return argc > 1 ? serve() : cmocka_run_group_tests(tests, NULL, NULL);
}
