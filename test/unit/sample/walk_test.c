#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/units.h"
#include "sample/walk.h"

/* Sizes are in MiB. */
static struct mr_status status(uint64_t rss, uint64_t anonymous, unsigned threads)
{
    return (struct mr_status){
        .rss = rss * MR_MIB, .rss_anon = anonymous * MR_MIB, .threads = threads};
}

/* The kernel totals are the same before and after the walk. */
static void walk(struct mr_rss_correction *correction, struct mr_status shown, uint64_t faults,
                 uint64_t rss, uint64_t anonymous)
{
    const struct mr_walk_window window = {shown, shown, 0, faults};

    mr_rss_correction_update(correction, &window, rss * MR_MIB, anonymous * MR_MIB);
}

static uint64_t corrected(const struct mr_rss_correction *correction, struct mr_status shown)
{
    return mr_rss_correct(correction, &shown) / MR_MIB;
}

static void a_quiet_walk_measures_the_error(void **state)
{
    struct mr_rss_correction correction = {0};

    (void)state;
    walk(&correction, status(34, 32, 200), 0, 48, 46);
    assert_int_equal(corrected(&correction, status(34, 32, 200)), 48);
    assert_int_equal(corrected(&correction, status(24, 22, 200)), 38);
    assert_int_equal(corrected(&correction, status(34, 32, 100)), 41);
    assert_int_equal(corrected(&correction, status(40, 38, 200)), 48);
}

static void memory_that_comes_and_goes_during_a_walk_is_no_error(void **state)
{
    struct mr_rss_correction correction = {0};

    (void)state;
    walk(&correction, status(100, 48, 1), 1000, 144, 48);
    assert_int_equal(corrected(&correction, status(50, 48, 1)), 50);
    walk(&correction, status(100, 48, 1), 1000, 50, 48);
    assert_int_equal(corrected(&correction, status(50, 48, 1)), 50);
}

static void a_busy_walk_keeps_the_error_of_the_threads_that_remain(void **state)
{
    struct mr_rss_correction correction = {0};

    (void)state;
    walk(&correction, status(34, 32, 200), 0, 48, 46);
    walk(&correction, status(86, 84, 200), 1000, 100, 98);
    assert_int_equal(corrected(&correction, status(76, 74, 200)), 90);
    walk(&correction, status(93, 91, 100), 1000, 100, 98);
    assert_int_equal(corrected(&correction, status(83, 81, 100)), 90);
}

static void a_busy_walk_measures_what_its_faults_cannot_explain(void **state)
{
    struct mr_rss_correction correction = {0};

    (void)state;
    walk(&correction, status(34, 32, 200), MR_MIB / (uint64_t)getpagesize(), 48, 46);
    assert_int_equal(corrected(&correction, status(34, 32, 200)), 47);
}

static void a_mapping_that_is_being_unmapped_is_no_error(void **state)
{
    const struct mr_walk_window falling = {status(130, 48, 1), status(85, 48, 1), 0, 0};
    struct mr_rss_correction correction = {0};

    (void)state;
    mr_rss_correction_update(&correction, &falling, 50 * MR_MIB, 48 * MR_MIB);
    assert_int_equal(corrected(&correction, status(50, 48, 1)), 50);
    walk(&correction, status(1 << 20, 48, 1), 0, 50, 48);
    assert_int_equal(corrected(&correction, status(50, 48, 1)), 50);
}

static void a_total_that_is_a_little_high_is_corrected(void **state)
{
    struct mr_status shown = status(50, 48, 1);
    struct mr_rss_correction correction = {0};

    (void)state;
    shown.rss += 100 * MR_KIB;
    walk(&correction, shown, 0, 50, 48);
    assert_int_equal(mr_rss_correct(&correction, &shown), 50 * MR_MIB);
}

static void an_error_in_the_pages_of_files_is_not_anonymous(void **state)
{
    struct mr_rss_correction correction = {0};

    (void)state;
    walk(&correction, status(49, 48, 1), 0, 52, 48);
    assert_int_equal(corrected(&correction, status(49, 48, 1)), 52);
    assert_int_equal(correction.counted_anonymous, correction.walked_anonymous);
}

/* A child that is stopped, and that touches a new page each time that it is continued. */
static struct mr_process child;
static struct mr_walker walker;
static struct mr_walk *first, *second;

static void run_child(void)
{
    for (;;) {
        *(char *)mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
        (void)raise(SIGSTOP);
    }
}

static int start_child(void **unused)
{
    const pid_t pid = fork();

    (void)unused;
    if (pid == 0)
        run_child();
    walker = MR_WALKER_NEW;
    waitpid(pid, NULL, WUNTRACED);
    return mr_process_open(&child, pid, NULL);
}

static int end_child(void **unused)
{
    (void)unused;
    mr_walk_releasep(&first);
    mr_walk_releasep(&second);
    mr_walker_free(&walker);
    kill(child.pid, SIGKILL);
    waitpid(child.pid, NULL, 0);
    mr_process_close(&child);
    return 0;
}

static void take(struct mr_walk **taken, struct mr_walk_request request)
{
    assert_int_equal(mr_walk(&walker, &child, &request, taken), 0);
}

static void a_shared_walk_serves_again_until_the_process_moves(void **state)
{
    struct mr_page_events events = {0};

    (void)state;
    take(&first, (struct mr_walk_request){.shared = true});
    take(&second, (struct mr_walk_request){.shared = true});
    assert_ptr_equal(second, first);

    const uint64_t rss = first->totals.metrics[MR_RSS];
    kill(child.pid, SIGCONT);
    waitpid(child.pid, NULL, WUNTRACED);
    take(&second, (struct mr_walk_request){.shared = true});
    assert_true(second->totals.metrics[MR_RSS] > rss);
    assert_int_equal(first->totals.metrics[MR_RSS], rss);
    assert_int_equal(mr_walker_check(&walker, &child, first->number, &events), MR_WALK_STALE);
}

static void a_kept_walk_does_not_serve_a_caller_that_needs_a_new_one(void **state)
{
    const struct mr_walk_request requests[] = {
        {.shared = true, .newer_than = 1},
        {.shared = true, .complete = true},
        {.shared = true, .detail = MR_DETAIL_FULL},
        {.shared = true, .detail = MR_DETAIL_ROLLUP},
        {.shared = true}, /* the last walk has no categories */
    };

    (void)state;
    take(&first, (struct mr_walk_request){.shared = true});
    for (size_t i = 0; i < MR_COUNT_OF(requests); i++) {
        take(&second, requests[i]);
        assert_int_equal(second->number, i + 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_quiet_walk_measures_the_error),
        cmocka_unit_test(memory_that_comes_and_goes_during_a_walk_is_no_error),
        cmocka_unit_test(a_busy_walk_keeps_the_error_of_the_threads_that_remain),
        cmocka_unit_test(a_busy_walk_measures_what_its_faults_cannot_explain),
        cmocka_unit_test(a_mapping_that_is_being_unmapped_is_no_error),
        cmocka_unit_test(a_total_that_is_a_little_high_is_corrected),
        cmocka_unit_test(an_error_in_the_pages_of_files_is_not_anonymous),
        cmocka_unit_test_setup_teardown(a_shared_walk_serves_again_until_the_process_moves,
                                        start_child, end_child),
        cmocka_unit_test_setup_teardown(a_kept_walk_does_not_serve_a_caller_that_needs_a_new_one,
                                        start_child, end_child),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
