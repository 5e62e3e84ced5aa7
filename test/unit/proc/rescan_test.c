/* Each rescan of a subject is compared with its smaps. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <sys/mman.h>

#include "base/containers.h"
#include "base/units.h"
#include "proc/maps/rescan.h"
#include "proc/maps/smaps.h"
#include "proc/memory_subject.h"

static struct mr_process process;
static struct mr_pagemap pagemap;
static struct mr_rescan rescan;
static struct mr_space space, expected;

static int start_subject(void **state)
{
    (void)state;
    assert_int_equal(mr_process_open(&process, subject_start(), NULL), 0);
    assert_int_equal(mr_pagemap_open(&pagemap, &process), 0);
    rescan = (struct mr_rescan){0};
    return 0;
}

static int stop_subject(void **state)
{
    (void)state;
    subject_stop();
    mr_rescan_free(&rescan);
    mr_space_free(&space);
    mr_space_free(&expected);
    mr_pagemap_close(&pagemap);
    mr_process_close(&process);
    return 0;
}

/* A library's pages may go, or gain a user, at any time. */
static void assert_agrees_with_smaps(void)
{
    const unsigned flags = MR_MAP_ACCESS | MR_MAP_NORESERVE | MR_MAP_ACCOUNTED | MR_MAP_DONTFORK |
                           MR_MAP_HUGEPAGE | MR_MAP_NOHUGEPAGE | MR_MAP_HAS_HUGE;
    const uint64_t unseen = subject_unseen_bytes();

    assert_int_equal(space.count, expected.count);
    for (size_t i = 0; i < space.count; i++) {
        const struct mr_mapping *got = &space.items[i], *wanted = &expected.items[i];

        assert_int_equal(got->start, wanted->start);
        assert_string_equal(got->name, wanted->name);
        assert_int_equal(got->flags & flags, wanted->flags & flags);
        assert_near(got->anonymous, wanted->anonymous, unseen);
        assert_int_equal(got->swap, wanted->swap);
        if (mr_mapping_is_anonymous(wanted)) {
            assert_near(got->rss, wanted->rss, unseen);
            assert_near(got->pss, wanted->pss, unseen);
            /* smaps counts a page as shared while the kernel moves it, though in full in PSS. */
            assert_near(got->uss, wanted->uss, 4 * CHUNK);
            /* The kernel marks lazily freed pages in batches, some time after the call. */
            assert_near(got->lazy_free, wanted->lazy_free, CHUNK / 4);
            assert_int_equal(got->huge_pages, wanted->huge_pages);
        } else if (wanted->flags & MR_MAP_SHARED) {
            assert_near(got->pss, wanted->pss, HEAP / 40);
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
    const uint64_t huge_bytes = subject_huge_bytes();
    const bool was_rescan = read_space();

    assert_int_equal(mr_smaps_read(&process, &expected), 0);
    if (subject_huge_bytes() == huge_bytes)
        assert_agrees_with_smaps();
    return was_rescan;
}

static enum mr_freshness freshness(void)
{
    return mr_staleness_check(&rescan.staleness, &process, &(struct mr_page_events){0});
}

/* True after a rescan, and when another process has given smaps a reason to be read. */
static bool check_spares_smaps(void)
{
    const struct mr_page_events before = rescan.staleness.events;

    return check() || page_events_differ(&before, &rescan.staleness.events);
}

static void make_heap(void)
{
    subject_make_heap();
    assert_false(check());
}

static void make_chunks(void)
{
    for (uint64_t i = 0; i < CHUNKS; i++) {
        subject_do(MAP_MARKED, 2 * i * CHUNK, CHUNK);
        subject_do(WRITE, 2 * i * CHUNK, CHUNK);
    }
    subject_do(MAP, ASIDE, 4 * CHUNK);
    assert_false(check());
}

static void the_largest_mapping_gets_what_the_others_leave(void **state)
{
    unsigned rescans = 0;

    (void)state;
    make_heap();
    for (uint64_t i = 0; i < 10; i++) {
        subject_do(i % 2 ? DISCARD : WRITE, i % 2 ? i * CHUNK : HEAP + i * CHUNK, CHUNK);
        subject_do(i % 2 ? WRITE : DISCARD, ASIDE, CHUNK); /* so that RSS stays the same */
        subject_do(READ, ASIDE + 2 * CHUNK, CHUNK);        /* the zero page */
        rescans += check_spares_smaps();
    }
    assert_true(rescans >= 5);
}

static void a_reservation_may_be_committed_in_steps(void **state)
{
    unsigned rescans = 0;

    (void)state;
    make_heap();
    subject_do(PROTECT, HEAP, HEAP);
    assert_false(check());
    for (uint64_t i = 0; i < 10; i++) {
        subject_do(UNPROTECT, HEAP + i * CHUNK, CHUNK);
        subject_do(WRITE, HEAP + i * CHUNK, CHUNK);
        rescans += check_spares_smaps();
    }
    assert_true(rescans >= 5);
}

static void resident_pages_may_move_into_a_reservation(void **state)
{
    (void)state;
    make_heap();
    subject_do(PROTECT, HEAP, HEAP);
    assert_false(check());
    for (uint64_t i = 1; i <= 4; i++) {
        subject_do(PROTECT, HEAP - i * CHUNK, CHUNK);
        assert_true(check_spares_smaps());
    }
}

static void small_mappings_are_followed(void **state)
{
    unsigned rescans = 0;

    (void)state;
    make_chunks();
    for (uint64_t i = 0; i < 10; i++) {
        subject_do(i % 2 ? DISCARD : WRITE, ASIDE, CHUNK);
        rescans += check_spares_smaps();
    }
    assert_true(rescans >= 5);
}

static void a_new_mapping_does_not_get_the_flags_of_an_old_one(void **state)
{
    (void)state;
    make_chunks();
    subject_do(MAP_ACCOUNTED, 2 * CHUNKS * CHUNK, CHUNK); /* where the next chunk would be */
    assert_false(check());
    subject_do(UNMAP, ASIDE, 4 * CHUNK);
    subject_do(MAP_MARKED, ASIDE + CHUNK, 3 * CHUNK);
    assert_false(check());
}

static void a_loss_in_a_full_mapping_is_seen_though_rss_stays(void **state)
{
    (void)state;
    make_chunks();
    assert_true(check_spares_smaps());
    subject_do(DISCARD, 0, CHUNK / 2);
    subject_do(WRITE, ASIDE, CHUNK / 2);
    assert_true(check_spares_smaps());
}

static void a_new_mapping_that_is_like_a_chunk_is_marked_as_assumed(void **state)
{
    (void)state;
    make_chunks();
    MR_FOR_EACH(mapping, &space) {
        if (mapping->flags & MR_MAP_DONTFORK)
            rescan.chunks = (struct mr_chunk_kind){(uint64_t)getpagesize(), mapping->flags};
    }
    subject_do(UNMAP, 0, CHUNK);
    subject_do(MAP_MARKED, 2 * CHUNKS * CHUNK, CHUNK);
    subject_do(WRITE, 2 * CHUNKS * CHUNK, CHUNK / 2);
    assert_true(check_spares_smaps());

    unsigned assumed = 0;

    MR_FOR_EACH(mapping, &space)
        assumed += (mapping->flags & MR_MAP_ASSUMED) && mapping->rss == CHUNK / 2;
    assert_int_equal(assumed, rescan.streak);
    mr_rescan_reject(&rescan);
    assert_false(check());
}

static void a_new_kind_of_mapping_calls_for_smaps(void **state)
{
    (void)state;
    make_heap();
    subject_do(MAP_MARKED, ASIDE + 8 * CHUNK, 3 * CHUNK);
    assert_false(check());
}

static void a_change_in_a_file_calls_for_smaps(void **state)
{
    (void)state;
    make_heap();
    subject_do(MAP_MEMFD, ASIDE + 8 * CHUNK, 2 * CHUNK);
    assert_false(check());
    subject_do(WRITE, ASIDE + 8 * CHUNK, CHUNK);
    assert_false(check());
    subject_do(READ, ASIDE + 9 * CHUNK, CHUNK);
    assert_false(check());
}

static void pages_shared_by_a_fork_call_for_smaps_each_time(void **state)
{
    (void)state;
    make_heap();
    subject_do(FORK, 0, 0);
    assert_int_equal(freshness(), MR_WALK_STALE);
    assert_false(check());
    subject_do(WRITE, 0, CHUNK);
    assert_false(check());
    assert_int_equal(freshness(), MR_WALK_UNSURE);
    subject_do(REAP, 0, 0);
    assert_int_equal(freshness(), MR_WALK_STALE);
    assert_false(check());
}

static void another_user_of_shared_memory_makes_a_walk_stale(void **state)
{
    (void)state;
    subject_do(MAP_SHARED_FILE, SHARED_AT, SHARED_BYTES);
    check();
    assert_true(rescan.staleness.sees_pss_changes);

    void *pages = subject_share_file(SHARED_BYTES / 4);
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
    subject_do(FREE_LAZILY, 0, 8 * CHUNK);
    assert_int_not_equal(freshness(), MR_WALK_FRESH);
    assert_false(check());
    subject_do(WRITE, 0, 8 * CHUNK);
    assert_false(check());
    subject_do(FREE_LAZILY, 0, 8 * CHUNK);
    assert_false(check());
}

static void guard_regions_are_not_swapped_pages(void **state)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};

    (void)state;
    make_heap();
    subject_do(GUARD, 0, CHUNK);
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

static void rescans_agree_with_smaps_after_random_changes(void **seed)
{
    assert_true(subject_change_at_random((unsigned short)(uintptr_t)*seed, check_spares_smaps) >=
                20);
}

static unsigned count_left_out(void)
{
    unsigned count = 0;

    MR_FOR_EACH(mapping, &space)
        count += (mapping->flags & MR_MAP_INEXACT) && mapping->rss > HEAP / 2;
    return count;
}

static void make_two_heaps(void)
{
    subject_make_heap();
    subject_do(MAP_MARKED, 3 * HEAP, 2 * HEAP);
    subject_do(WRITE, 3 * HEAP, HEAP);
    assert_false(check());
}

static void two_heaps_are_left_out_until_one_loses_pages(void **state)
{
    unsigned left_out = 0;

    (void)state;
    make_two_heaps();
    for (uint64_t i = 0; i < 10; i++) {
        subject_do(WRITE, HEAP + i * CHUNK, CHUNK);
        left_out += check_spares_smaps() && (rescan.streak == 0 || count_left_out() == 2);
    }
    assert_true(left_out >= 5);

    /* RSS stays the same, and check() compares each mapping with smaps. */
    subject_do(DISCARD, 8 * CHUNK, 2 * CHUNK);
    subject_do(WRITE, 4 * HEAP, 2 * CHUNK);
    assert_true(check_spares_smaps());

    /* The part that was lost is scanned from now on, so it costs no other long scan. */
    left_out = 0;
    for (uint64_t i = 0; i < 10; i++) {
        subject_do(i % 2 ? DISCARD : WRITE, 8 * CHUNK, 2 * CHUNK);
        left_out += check_spares_smaps() && (rescan.streak == 0 || count_left_out() == 2);
    }
    assert_true(left_out >= 8);
}

static void memory_that_would_need_a_long_scan_is_left_to_smaps(void **state)
{
    unsigned rescans = 0;

    (void)state;
    make_two_heaps();
    for (uint64_t at = 0; at < HEAP; at += CHUNK / 2) {
        subject_do(DISCARD, at, CHUNK / 8);
        subject_do(DISCARD, 3 * HEAP + at, CHUNK / 8);
    }
    for (int i = 0; i < 20; i++) {
        assert_int_equal(mr_rescan_read(&rescan, &process, &pagemap, &space), 0);
        rescans += rescan.streak > 0;
    }
    assert_in_range(rescans, 0, 7);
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
        TEST(resident_pages_may_move_into_a_reservation),
        TEST(small_mappings_are_followed),
        TEST(a_new_mapping_does_not_get_the_flags_of_an_old_one),
        TEST(a_loss_in_a_full_mapping_is_seen_though_rss_stays),
        TEST(a_new_mapping_that_is_like_a_chunk_is_marked_as_assumed),
        TEST(a_new_kind_of_mapping_calls_for_smaps),
        TEST(a_change_in_a_file_calls_for_smaps),
        TEST(pages_shared_by_a_fork_call_for_smaps_each_time),
        TEST(another_user_of_shared_memory_makes_a_walk_stale),
        TEST(lazily_freed_pages_are_seen_though_no_total_moves),
        TEST(guard_regions_are_not_swapped_pages),
        TEST(two_heaps_are_left_out_until_one_loses_pages),
        TEST(memory_that_would_need_a_long_scan_is_left_to_smaps),
        SEEDED(rescans_agree_with_smaps_after_random_changes, 1),
        SEEDED(rescans_agree_with_smaps_after_random_changes, 2),
    };

    (void)argv;
    return argc > 1 ? subject_serve() : cmocka_run_group_tests(tests, NULL, NULL);
}
