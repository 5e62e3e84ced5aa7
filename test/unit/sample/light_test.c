/* Light samples of a real process, at times that the test sets. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <sched.h>

#include "proc/memory_subject.h"
#include "sample/source.h"

static struct mr_cpu_budget budget;
static struct mr_scheduler scheduler;
static struct sample {
    int64_t time;
    uint64_t rss;
} samples[2]; /* the last but one, and the last */

static int keep_sample(void *context, const struct mr_event *event)
{
    (void)context;
    if (event->kind != MR_EVENT_LIGHT)
        return 0;
    samples[0] = samples[1];
    samples[1].time = event->time;
    if (event->light.count > 0)
        samples[1].rss = event->light.changed[0].rss;
    return 0;
}

static void open_scheduler(bool in_group)
{
    static const struct mr_source *const sources[] = {&mr_source_light};
    const int64_t interval = 3600 * MR_SECOND;

    budget = (struct mr_cpu_budget){.share = 1};
    scheduler = (struct mr_scheduler){
        .sampling = {.interval = interval, .detail = MR_DETAIL_AUTO},
        .root = subject_start(),
        .stream.sink = {keep_sample, NULL},
        .pace = mr_pace_new(interval, false, in_group),
        .budget = &budget,
        .epoll_fd = -1,
    };
    assert_int_equal(mr_tree_open(&scheduler.tree, scheduler.root, MR_REACH_ROOT, NULL, NULL), 0);
    assert_int_equal(mr_scheduler_open(&scheduler, sources, 1, NULL), 0);
}

static int close_scheduler(void **state)
{
    (void)state;
    mr_scheduler_close(&scheduler);
    mr_tree_free(&scheduler.tree);
    mr_stream_free(&scheduler.stream);
    mr_cpu_budget_free(&budget);
    subject_stop();
    return 0;
}

/* The kernel has counted all of a process's CPU time once it sleeps. */
static void tick(void)
{
    struct mr_stat stat;

    while (mr_stat_read(&scheduler.tree.members.items[0]->process, &stat) == 0 && stat.state == 'R')
        sched_yield();
    scheduler.stream.time += MR_SECOND;
    mr_cpu_budget_refill(&budget, scheduler.stream.time);
    mr_scheduler_tick(&scheduler);
}

static void rest_and_grow(void)
{
    do
        tick();
    while (scheduler.tree.members.items[0]->idle_samples < 3);
    subject_make_heap();
}

static void assert_step_is_between_the_last_two_ticks(void)
{
    assert_int_equal(samples[0].time, scheduler.stream.time - MR_SECOND);
    assert_int_equal(samples[1].time, scheduler.stream.time);
    assert_near(samples[1].rss - samples[0].rss, HEAP, 4 * CHUNK);
}

static void a_process_that_wakes_is_read_at_the_next_sample(void **state)
{
    (void)state;
    open_scheduler(false);
    rest_and_grow();
    assert_int_equal(samples[1].time, scheduler.stream.time);
    tick();
    assert_step_is_between_the_last_two_ticks();
}

static void in_a_group_only_the_last_sample_of_a_rest_is_sent(void **state)
{
    (void)state;
    open_scheduler(true);
    rest_and_grow();
    assert_true(samples[1].time < scheduler.stream.time - MR_SECOND);
    tick();
    assert_step_is_between_the_last_two_ticks();
}

static void a_process_at_rest_is_still_read_for_what_reclaim_takes(void **state)
{
    (void)state;
    open_scheduler(true);
    rest_and_grow();
    tick();

    struct mr_member *member = scheduler.tree.members.items[0];

    member->status.swap = UINT64_MAX / 2; /* no reading gives that */
    for (int i = 0; i < 5; i++)
        tick();
    assert_true(member->status.swap < UINT64_MAX / 2);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_process_that_wakes_is_read_at_the_next_sample, close_scheduler),
        cmocka_unit_test_teardown(in_a_group_only_the_last_sample_of_a_rest_is_sent,
                                  close_scheduler),
        cmocka_unit_test_teardown(a_process_at_rest_is_still_read_for_what_reclaim_takes,
                                  close_scheduler),
    };

    (void)argv;
    return argc > 1 ? subject_serve() : cmocka_run_group_tests(tests, NULL, NULL);
}
