#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/cpu_budget.h"
#include "base/macros.h"

#define MS MR_MILLISECOND
#define STEP (50 * MS)
#define JOBS_MAX 8

/* A job that wants to run once a second. */
struct job {
    int64_t cost;
    struct mr_cpu_account account;
    int64_t due;
    int runs;
};

struct simulation {
    struct mr_cpu_budget budget;
    struct job jobs[JOBS_MAX];
    double loop_share;      /* of a core, which the bucket must pay */
    double unmetered_share; /* of a core, which only the process's CPU clock shows */
    int64_t now, spent;
};

/* The first run of each job is paid by the bucket, as a first walk is. It costs `first_cost`. */
static void begin(struct simulation *simulation, int64_t first_cost)
{
    for (struct job *job = simulation->jobs; job < simulation->jobs + JOBS_MAX && job->cost;
         job++) {
        assert_int_equal(mr_cpu_budget_join(&simulation->budget, &job->account), 0);
        mr_cpu_account_spend(&job->account, first_cost);
        mr_cpu_budget_grant(&simulation->budget, &job->account, first_cost);
        mr_cpu_budget_learn_cost(&simulation->budget, &job->account, first_cost);
        simulation->budget.metered += first_cost;
        simulation->spent += first_cost;
        job->due = MR_SECOND;
    }
}

static void step(struct simulation *simulation)
{
    const int64_t loop_cost = (int64_t)(simulation->loop_share * (double)STEP);

    simulation->now += STEP;
    simulation->spent += loop_cost + (int64_t)(simulation->unmetered_share * (double)STEP);
    simulation->budget.bucket.tokens -= (double)loop_cost;
    simulation->budget.metered += loop_cost;
    mr_cpu_budget_pay_rest(&simulation->budget, simulation->spent);
    mr_cpu_budget_refill(&simulation->budget, simulation->now);
    for (struct job *job = simulation->jobs; job < simulation->jobs + JOBS_MAX && job->cost;
         job++) {
        if (simulation->now < job->due || !mr_cpu_account_can_pay(&job->account))
            continue;
        job->due = simulation->now / MR_SECOND * MR_SECOND + MR_SECOND;
        job->runs++;
        mr_cpu_account_spend(&job->account, job->cost);
        mr_cpu_budget_learn_cost(&simulation->budget, &job->account, job->cost);
        simulation->budget.metered += job->cost;
        simulation->spent += job->cost;
    }
}

static void run_until(struct simulation *simulation, int64_t seconds)
{
    while (simulation->now < seconds * MR_SECOND)
        step(simulation);
}

/* A run may end at any moment, so each one counts. The budget must also be used. */
static void assert_holds_until(struct simulation *simulation, int64_t seconds)
{
    const double share = simulation->budget.share;

    while (simulation->now < seconds * MR_SECOND) {
        step(simulation);
        assert_true((double)simulation->spent <= share * (double)simulation->now);
    }
    assert_true((double)simulation->spent >= 0.8 * share * (double)simulation->now);
}

static double share_of(const struct simulation *simulation, size_t job)
{
    return (double)simulation->jobs[job].account.spent / (double)simulation->now;
}

/* These are the costs of 500 processes. The first walk alone takes 6.7 s to earn. */
static void a_large_tree_keeps_to_the_budget_once_its_first_walk_is_earned(void **state)
{
    struct simulation simulation = {
        .budget.share = 0.1, .loop_share = 0.025, .jobs = {{.cost = 400 * MS}}};

    (void)state;
    begin(&simulation, 500 * MS);
    run_until(&simulation, 7);
    assert_holds_until(&simulation, 200);
    mr_cpu_budget_free(&simulation.budget);
}

static void walks_and_page_outs_keep_to_one_budget(void **state)
{
    struct simulation simulation = {
        .budget.share = 0.01, .loop_share = 0.004, .jobs = {{.cost = 5 * MS}, {.cost = 20 * MS}}};

    (void)state;
    begin(&simulation, 5 * MS);
    run_until(&simulation, 10);
    assert_holds_until(&simulation, 200);
    assert_float_equal(share_of(&simulation, 0), share_of(&simulation, 1), 0.0002);
    mr_cpu_budget_free(&simulation.budget);
}

static void a_costly_first_job_delays_no_cheap_one(void **state)
{
    struct simulation simulation = {.budget.share = 0.1, .jobs = {{.cost = 20 * MS}}};

    (void)state;
    begin(&simulation, 200 * MS);
    run_until(&simulation, 10);
    assert_int_equal(simulation.jobs[0].runs, 10);
    mr_cpu_budget_free(&simulation.budget);
}

static void idle_time_saves_little(void **state)
{
    struct simulation simulation = {.budget.share = 0.01, .jobs = {{.cost = 30 * MS}}};

    (void)state;
    begin(&simulation, 30 * MS);
    simulation.jobs[0].due = 1000 * MR_SECOND;
    run_until(&simulation, 1030);
    assert_in_range(simulation.jobs[0].runs, 9, 10);
    mr_cpu_budget_free(&simulation.budget);
}

static void cheap_jobs_all_run_and_costly_ones_split_the_rest(void **state)
{
    struct simulation simulation = {
        .budget.share = 0.02,
        .jobs = {{.cost = 500 * MS}, {.cost = 1 * MS}, {.cost = 3 * MS}, {.cost = 100 * MS}}};

    (void)state;
    begin(&simulation, 0);
    run_until(&simulation, 2000);
    assert_int_equal(simulation.jobs[1].runs, 2000);
    assert_int_equal(simulation.jobs[2].runs, 2000);
    assert_float_equal(share_of(&simulation, 0), 0.007, 0.0003);
    assert_float_equal(share_of(&simulation, 3), 0.007, 0.0003);
    mr_cpu_budget_free(&simulation.budget);
}

static void one_job_may_have_what_the_others_leave(void **state)
{
    struct simulation simulation = {.budget.share = 0.02, .jobs = {{.cost = 14 * MS}}};

    (void)state;
    for (size_t i = 1; i < JOBS_MAX; i++)
        simulation.jobs[i].cost = MS / 2;
    begin(&simulation, 0);
    run_until(&simulation, 1000);
    assert_in_range(simulation.jobs[0].runs, 985, 1000);
    mr_cpu_budget_free(&simulation.budget);
}

static void a_loop_that_takes_the_whole_budget_leaves_every_job_a_part(void **state)
{
    struct simulation simulation = {
        .budget.share = 0.01, .loop_share = 0.02, .jobs = {{.cost = MS}, {.cost = 50 * MS}}};

    (void)state;
    begin(&simulation, MS);
    run_until(&simulation, 100);
    assert_int_equal(simulation.jobs[0].runs, 100);
    assert_true(simulation.jobs[1].runs >= 2);
    mr_cpu_budget_free(&simulation.budget);
}

static void a_raised_budget_shortens_a_wait_that_has_begun(void **state)
{
    struct simulation simulation = {.budget.share = 0.0001, .jobs = {{.cost = 100 * MS}}};

    (void)state;
    begin(&simulation, 100 * MS);
    run_until(&simulation, 100);
    assert_int_equal(simulation.jobs[0].runs, 0);
    simulation.budget.share = 0.02;
    run_until(&simulation, 112);
    assert_int_equal(simulation.jobs[0].runs, 1);
    mr_cpu_budget_free(&simulation.budget);
}

static void work_that_nobody_meters_is_within_the_budget(void **state)
{
    struct simulation simulation = {
        .budget.share = 0.02, .unmetered_share = 0.01, .jobs = {{.cost = 30 * MS}}};

    (void)state;
    begin(&simulation, 30 * MS);
    run_until(&simulation, 10);
    assert_holds_until(&simulation, 200);
    mr_cpu_budget_free(&simulation.budget);
}

static void a_flood_of_scrapes_slows_sampling_for_a_minute_at_most(void **state)
{
    struct simulation simulation = {
        .budget.share = 0.02, .unmetered_share = 1, .jobs = {{.cost = 10 * MS}}};

    (void)state;
    begin(&simulation, 10 * MS);
    run_until(&simulation, 60);
    assert_in_range(simulation.jobs[0].runs, 20, 30);
    simulation.unmetered_share = 0;
    run_until(&simulation, 120);
    simulation.jobs[0].runs = 0;
    run_until(&simulation, 180);
    assert_int_equal(simulation.jobs[0].runs, 60);
    mr_cpu_budget_free(&simulation.budget);
}

static void an_account_that_leaves_passes_its_debt_to_the_bucket(void **state)
{
    struct mr_cpu_budget budget = {.share = 0.02};
    struct mr_cpu_account account = {0};

    (void)state;
    assert_int_equal(mr_cpu_budget_join(&budget, &account), 0);
    mr_cpu_account_spend(&account, MS);
    mr_cpu_budget_learn_cost(&budget, &account, MS);
    mr_cpu_budget_leave(&budget, &account);
    assert_float_equal(budget.bucket.tokens, -MS, 1);
    mr_cpu_budget_free(&budget);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_tree_keeps_to_the_budget_once_its_first_walk_is_earned),
        cmocka_unit_test(walks_and_page_outs_keep_to_one_budget),
        cmocka_unit_test(a_costly_first_job_delays_no_cheap_one),
        cmocka_unit_test(idle_time_saves_little),
        cmocka_unit_test(cheap_jobs_all_run_and_costly_ones_split_the_rest),
        cmocka_unit_test(one_job_may_have_what_the_others_leave),
        cmocka_unit_test(a_loop_that_takes_the_whole_budget_leaves_every_job_a_part),
        cmocka_unit_test(a_raised_budget_shortens_a_wait_that_has_begun),
        cmocka_unit_test(work_that_nobody_meters_is_within_the_budget),
        cmocka_unit_test(a_flood_of_scrapes_slows_sampling_for_a_minute_at_most),
        cmocka_unit_test(an_account_that_leaves_passes_its_debt_to_the_bucket),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
