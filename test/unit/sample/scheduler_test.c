#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>

#include "sample/source.h"

#define MS MR_MILLISECOND

/*
 * The scheduler watches this process on a clock that the tests move. Beside the real light and
 * heavy samples it has one source whose sample costs, and lasts, as long as the test says.
 */
static struct mr_scheduler scheduler;
static struct mr_cpu_budget budget;
static struct mr_source source;
static struct seen {
    int events[MR_EVENT_END + 1];
    int walked, reused, missed;
    int begun, sent, last_samples;
} seen;
static int64_t cost;
static bool is_stuck;
static sem_t may_end, closed;

static int take_event(void *context, const struct mr_event *event)
{
    (void)context;
    seen.events[event->kind]++;
    if (event->kind == MR_EVENT_HEAVY && !event->heavy->estimated && !event->heavy->extra)
        ++*(event->heavy->reused ? &seen.reused : &seen.walked);
    if (event->kind == MR_EVENT_MISSED)
        seen.missed += (int)event->missed;
    return 0;
}

static int open_source(struct mr_sampler *sampler, struct mr_error *error)
{
    (void)error;
    sampler->state = &sampler->account;
    sampler->period = MR_SECOND;
    return 0;
}

static int prepare(struct mr_sampler *sampler, enum mr_sample_reason reason)
{
    (void)sampler;
    seen.begun++;
    seen.last_samples += reason == MR_SAMPLE_LAST;
    return 1;
}

static void sample(void *account)
{
    if (is_stuck)
        sem_wait(&may_end);
    mr_cpu_account_spend(account, cost);
}

static int send_sample(struct mr_sampler *sampler)
{
    (void)sampler;
    seen.sent++;
    return 0;
}

static void close_source(void *account)
{
    (void)account;
    sem_post(&closed);
}

static int set_up(void **unused)
{
    (void)unused;
    seen = (struct seen){0};
    cost = 0;
    is_stuck = false;
    sem_init(&may_end, 0, 0);
    sem_init(&closed, 0, 0);
    source = (struct mr_source){.name = "the test",
                                .open = open_source,
                                .prepare = prepare,
                                .sample = sample,
                                .send = send_sample,
                                .close = close_source};
    budget = (struct mr_cpu_budget){.share = 1};
    scheduler = (struct mr_scheduler){
        .sampling = {.interval = MR_SECOND, .detail = MR_DETAIL_LIGHT},
        .root = getpid(),
        .stream.sink.take = take_event,
        .pace = mr_pace_new(MR_SECOND, false, false),
        .budget = &budget,
        .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
    };
    return mr_tree_open(&scheduler.tree, getpid(), MR_REACH_ROOT, NULL, NULL);
}

static int tear_down(void **unused)
{
    (void)unused;
    mr_scheduler_close(&scheduler);
    sem_post(&may_end);
    sem_wait(&closed);
    mr_tree_free(&scheduler.tree);
    mr_stream_free(&scheduler.stream);
    mr_cpu_budget_free(&budget);
    return close(scheduler.epoll_fd);
}

static void start(void)
{
    const struct mr_source *const sources[] = {&mr_source_light, &mr_source_heavy, &source};

    assert_int_equal(mr_scheduler_open(&scheduler, sources, MR_COUNT_OF(sources), NULL), 0);
}

static bool has_job_that_will_end(void)
{
    for (size_t i = 0; i < scheduler.count; i++)
        if (mr_sampler_is_busy(scheduler.items[i]) &&
            !(is_stuck && scheduler.items[i]->source == &source))
            return true;
    return false;
}

static void tick_at(int64_t now)
{
    scheduler.stream.time = now;
    mr_cpu_budget_refill(&budget, now);
    mr_scheduler_tick(&scheduler);
}

/* Jobs take no time on the tests' clock. */
static void run_at(int64_t now)
{
    for (tick_at(now); has_job_that_will_end(); tick_at(now))
        poll(&(struct pollfd){.fd = scheduler.epoll_fd, .events = POLLIN}, 1, -1);
}

static void run_until(int64_t end)
{
    for (int64_t now = scheduler.stream.time; now < end; now += 250 * MS)
        run_at(now);
}

static bool has_warning(const char *code)
{
    return mr_warnings_find(&scheduler.stream.warned, code);
}

static void a_timer_keeps_to_its_schedule_and_makes_up_for_nothing(void **state)
{
    (void)state;
    start();
    run_at(0);
    assert_int_equal(mr_scheduler_deadline(&scheduler), MR_SECOND);
    run_at(999 * MS);
    assert_int_equal(seen.sent, 1);
    run_at(4300 * MS);
    assert_int_equal(seen.sent, 2);
    assert_int_equal(mr_scheduler_deadline(&scheduler), 5 * MR_SECOND);
}

static void a_stuck_sample_holds_up_no_other_source_and_is_abandoned(void **state)
{
    (void)state;
    is_stuck = true;
    source.last_sample_timeout = 1;
    scheduler.sampling.detail = MR_DETAIL_ROLLUP;
    start();
    run_until(10 * MR_SECOND);
    assert_int_equal(seen.begun, 1);
    assert_int_equal(seen.walked, 10);
    assert_true(seen.events[MR_EVENT_LIGHT] >= 10);
    assert_int_equal(mr_scheduler_deadline(&scheduler), INT64_MAX);

    mr_scheduler_stop(&scheduler);
    assert_int_equal(seen.sent, 0);
    assert_int_equal(sem_trywait(&closed), -1);
}

static void a_costly_action_waits_for_the_cpu_budget_and_says_so(void **state)
{
    (void)state;
    cost = 5 * MR_SECOND;
    source.is_action = true;
    start();
    run_until(60 * MR_SECOND);
    assert_in_range(seen.sent, 9, 12);
    assert_true(has_warning("cpu_budget"));
    assert_true(mr_scheduler_deadline(&scheduler) > scheduler.stream.time);
}

static void an_action_begins_when_startup_ends_and_counts_its_period_from_then(void **state)
{
    (void)state;
    source.is_action = true;
    scheduler.pace.startup = MR_STARTUP_UNTIL_READY;
    start();
    run_until(3 * MR_SECOND);
    mr_scheduler_sample_phase(&scheduler);
    assert_int_equal(seen.begun, 0);

    scheduler.pace.startup = MR_STARTUP_OVER;
    run_at(2750 * MS);
    assert_int_equal(seen.sent, 1);
    assert_int_equal(mr_scheduler_deadline(&scheduler), 3750 * MS);
    mr_scheduler_stop(&scheduler);
    assert_false(has_warning("not_begun"));
}

static void an_action_that_never_began_gets_a_warning(void **state)
{
    (void)state;
    source.is_action = true;
    scheduler.pace.startup = MR_STARTUP_UNTIL_READY;
    start();
    run_at(0);
    mr_scheduler_stop(&scheduler);
    assert_true(has_warning("not_begun"));
}

static void a_phase_and_the_end_get_a_sample_whatever_the_cpu_budget(void **state)
{
    (void)state;
    cost = 100 * MR_SECOND;
    start();
    run_until(5 * MR_SECOND);
    assert_int_equal(seen.sent, 1);
    mr_scheduler_sample_phase(&scheduler);
    assert_int_equal(seen.sent, 2);
    mr_scheduler_stop(&scheduler);
    assert_int_equal(seen.sent, 3);
    assert_int_equal(seen.last_samples, 1);
}

static void a_phase_gets_its_walk_while_another_source_is_stuck(void **state)
{
    (void)state;
    is_stuck = true;
    scheduler.sampling.detail = MR_DETAIL_FULL;
    start();
    run_at(0);
    mr_scheduler_sample_phase(&scheduler);
    assert_int_equal(seen.walked, 2);
    assert_false(has_warning("missed_samples"));
}

static void a_watch_in_a_group_starts_no_job_at_its_end(void **state)
{
    (void)state;
    scheduler.pace.in_group = true;
    start();
    run_at(0);
    mr_scheduler_stop(&scheduler);
    assert_int_equal(seen.last_samples, 0);
}

static void each_interval_is_walked_or_counted_as_missed(void **state)
{
    (void)state;
    scheduler.sampling.detail = MR_DETAIL_ROLLUP;
    start();
    run_at(0);
    run_at(MR_SECOND);
    assert_false(has_warning("missed_samples"));
    run_at(5500 * MS);
    assert_int_equal(seen.walked, 3);
    assert_int_equal(seen.missed, 3);
    assert_true(has_warning("missed_samples"));
}

static void detail_full_walks_in_every_interval_whatever_the_cpu_budget(void **state)
{
    (void)state;
    budget.share = 1e-9;
    scheduler.sampling.detail = MR_DETAIL_FULL;
    start();
    for (int64_t second = 0; second < 5; second++)
        run_at(second * MR_SECOND);
    assert_int_equal(seen.walked, 5);
    assert_int_equal(seen.reused, 0);
}

static void detail_auto_makes_only_its_first_walk_without_cpu_time(void **state)
{
    (void)state;
    budget.share = 1e-9;
    scheduler.sampling.detail = MR_DETAIL_AUTO;
    start();
    run_until(15 * MR_SECOND);
    mr_scheduler_stop(&scheduler);
    assert_int_equal(seen.walked, 1);
    assert_true(has_warning("cpu_budget"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_timer_keeps_to_its_schedule_and_makes_up_for_nothing,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_stuck_sample_holds_up_no_other_source_and_is_abandoned,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_costly_action_waits_for_the_cpu_budget_and_says_so,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            an_action_begins_when_startup_ends_and_counts_its_period_from_then, set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_action_that_never_began_gets_a_warning, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_phase_and_the_end_get_a_sample_whatever_the_cpu_budget,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_phase_gets_its_walk_while_another_source_is_stuck, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_watch_in_a_group_starts_no_job_at_its_end, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(each_interval_is_walked_or_counted_as_missed, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(detail_full_walks_in_every_interval_whatever_the_cpu_budget,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(detail_auto_makes_only_its_first_walk_without_cpu_time,
                                        set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
