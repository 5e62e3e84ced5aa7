/* Heavy samples of one subject with --detail auto are compared with those of --detail full. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "proc/memory_subject.h"
#include "sample/heavy.h"

static struct sampler {
    struct mr_tree tree;
    struct mr_heavy_sampler heavy;
    int64_t time;
    int64_t oldest, oldest_slow; /* while they are 0, only what `auto` notices makes it walk */
} samplers[2];
static pid_t subject;

static int set_up(void **state)
{
    (void)state;
    subject = subject_start();
    for (size_t i = 0; i < MR_COUNT_OF(samplers); i++) {
        samplers[i] =
            (struct sampler){.heavy.walks.detail = i == 0 ? MR_DETAIL_AUTO : MR_DETAIL_FULL};
        assert_int_equal(mr_tree_open(&samplers[i].tree, subject, MR_REACH_ROOT, NULL, NULL), 0);
    }
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    subject_stop();
    for (size_t i = 0; i < MR_COUNT_OF(samplers); i++) {
        mr_heavy_free(&samplers[i].heavy);
        mr_tree_free(&samplers[i].tree);
    }
    return 0;
}

static const struct mr_walked *take_sample(struct sampler *sampler)
{
    struct mr_member *member = mr_tree_find(&sampler->tree, subject);
    const struct mr_heavy_request request = {
        .time = ++sampler->time, .oldest = sampler->oldest, .oldest_slow = sampler->oldest_slow};

    assert_int_equal(mr_status_read(&member->process, &member->status), 0);
    member->counted = true;
    assert_int_equal(mr_heavy_prepare(&sampler->heavy, &sampler->tree, request), 0);
    if (!mr_heavy_take_at_rest(&sampler->heavy))
        mr_heavy_take(&sampler->heavy);
    assert_true(member->walked.valid);
    return &member->walked;
}

/* Other processes move the PSS of our libraries. */
static void assert_samples_agree(const struct mr_heavy *got, const struct mr_heavy *wanted)
{
    static const enum mr_metric metrics[] = {MR_RSS,       MR_PSS,        MR_USS,      MR_SWAP,
                                             MR_ANON_SWAP, MR_HUGE_PAGES, MR_LAZY_FREE};
    const uint64_t tolerance = MR_MAX(CHUNK / 4, subject_unseen_bytes());

    for (size_t i = 0; i < MR_COUNT_OF(metrics); i++) {
        const bool is_proportional = metrics[i] == MR_PSS || metrics[i] == MR_USS;

        assert_near(got->metrics[metrics[i]], wanted->metrics[metrics[i]],
                    is_proportional ? HEAP / 50 : tolerance);
    }
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        assert_near(got->categories[i].rss, wanted->categories[i].rss, tolerance);
}

/* True if `auto` did not read smaps, or another process gave it a reason to. */
static bool check_auto_against_full(void)
{
    static struct mr_page_events before;
    const uint64_t huge_bytes = subject_huge_bytes();
    const struct mr_walked *walked = take_sample(&samplers[0]);
    const struct mr_walked *full = take_sample(&samplers[1]);

    if (subject_huge_bytes() == huge_bytes)
        assert_samples_agree(&walked->result, &full->result);

    const struct mr_page_events *after =
        &mr_tree_find(&samplers[0].tree, subject)->walker.classifier.rescan.staleness.events;
    const bool had_reason = page_events_differ(&before, after);
    before = *after;
    return walked->smaps_time < samplers[0].time || had_reason;
}

static void auto_agrees_with_full_after_random_changes(void **seed)
{
    assert_true(
        subject_change_at_random((unsigned short)(uintptr_t)*seed, check_auto_against_full) >= 20);
}

/* Another process may give `auto` a reason to read smaps at any time, so some steps may. */
static void an_old_result_is_renewed_by_a_partial_walk_and_an_older_one_by_smaps(void **state)
{
    struct sampler *sampler = &samplers[0];
    unsigned reused = 0, partial = 0;

    (void)state;
    subject_do(MAP, 0, 4 * HEAP);
    subject_do(WRITE, 0, 4 * HEAP);
    for (int step = 0; step < 50 && (reused == 0 || partial == 0); step++) {
        sampler->oldest = sampler->oldest_slow = sampler->time;
        const struct mr_walked *walked = take_sample(sampler);

        assert_int_equal(walked->smaps_time, sampler->time);
        if (!walked->ageing.is_slow) {
            print_message("# needs a subject whose libraries are small beside its heap\n");
            skip();
        }
        sampler->oldest = sampler->time;
        reused += take_sample(sampler)->time <= sampler->oldest;

        /* It runs, with no page fault and no change of its status. */
        subject_do(WRITE, 0, CHUNK);
        sampler->oldest = sampler->time;
        assert_int_equal(take_sample(sampler)->time, sampler->oldest + 1);
        partial += walked->smaps_time < sampler->time;
    }
    assert_true(reused > 0 && partial > 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate_setup_teardown(auto_agrees_with_full_after_random_changes, set_up,
                                                 tear_down, (void *)3),
        cmocka_unit_test_prestate_setup_teardown(auto_agrees_with_full_after_random_changes, set_up,
                                                 tear_down, (void *)4),
        cmocka_unit_test_setup_teardown(
            an_old_result_is_renewed_by_a_partial_walk_and_an_older_one_by_smaps, set_up,
            tear_down),
    };

    (void)argv;
    return argc > 1 ? subject_serve() : cmocka_run_group_tests(tests, NULL, NULL);
}
