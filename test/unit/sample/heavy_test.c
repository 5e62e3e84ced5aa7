#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/containers.h"
#include "base/units.h"
#include "sample/heavy.h"

#define SHARED (64 * MR_MIB)

static int keep_anon_swap(void *bytes, const struct mr_event *event)
{
    if (event->kind == MR_EVENT_HEAVY)
        *(uint64_t *)bytes = event->heavy->metrics[MR_ANON_SWAP];
    return 0;
}

static pid_t fork_idle_child(void)
{
    const pid_t pid = fork();

    if (pid == 0)
        for (;;)
            pause();
    return pid;
}

static void end_child(const struct mr_member *member)
{
    kill(member->process.pid, SIGKILL);
    waitpid(member->process.pid, NULL, 0);
}

static void *take_sample(void *sampler)
{
    mr_heavy_take(sampler);
    return NULL;
}

/* The first child is walked with half of each page, and the second with the whole. */
static void pages_count_once_if_a_sharer_exits_during_the_sample(void **state)
{
    struct mr_heavy_sampler sampler = {.walks.detail = MR_DETAIL_ROLLUP};
    struct mr_unwalked unwalked = {0};
    uint64_t anon_swap = 0;
    struct mr_stream stream = {.sink = {keep_anon_swap, &anon_swap}};
    char *memory = mmap(NULL, SHARED, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct mr_tree tree;
    pthread_t thread;

    (void)state;
    memset(memory, 1, SHARED);
    assert_int_equal(mr_tree_open(&tree, fork_idle_child(), MR_REACH_ROOT, NULL, NULL), 0);
    assert_int_equal(mr_tree_adopt(&tree, fork_idle_child(), NULL), 0);
    munmap(memory, SHARED);
    MR_FOR_EACH(member, &tree.members) {
        (*member)->counted = true;
        (*member)->inherited = (*member)->status.rss_anon;
    }

    struct mr_member *first = tree.members.items[0], *second = tree.members.items[1];
    const uint64_t whole = second->status.rss_anon;

    assert_int_equal(mr_heavy_prepare(&sampler, &tree, (struct mr_heavy_request){0}), 0);
    pthread_mutex_lock(&second->walker.lock);
    assert_int_equal(pthread_create(&thread, NULL, take_sample, &sampler), 0);
    while (mr_walker_cost(&first->walker) == 0)
        sched_yield();
    end_child(first);
    pthread_mutex_unlock(&second->walker.lock);
    pthread_join(thread, NULL);
    mr_heavy_send(&sampler, &unwalked, &stream);
    end_child(second);

    assert_in_range(anon_swap, SHARED, whole + SHARED / 8);
    mr_heavy_free(&sampler);
    mr_tree_free(&tree);
    mr_stream_free(&stream);
}

/* An estimate adds the swap of later light samples to the walk's, so no page may be in both. */
static void the_level_of_a_walk_has_the_swap_that_the_walk_found(void **state)
{
    struct mr_heavy_sampler sampler = {.walks.detail = MR_DETAIL_AUTO};
    struct mr_unwalked unwalked = {0};
    uint64_t anon_swap = 0;
    struct mr_stream stream = {.sink = {keep_anon_swap, &anon_swap}};
    struct mr_tree tree;

    (void)state;
    assert_int_equal(mr_tree_open(&tree, fork_idle_child(), MR_REACH_ROOT, NULL, NULL), 0);
    struct mr_member *member = tree.members.items[0];

    member->counted = true;
    member->status.swap += SHARED; /* as if it had come back since the light sample */
    assert_int_equal(mr_heavy_prepare(&sampler, &tree, (struct mr_heavy_request){0}), 0);
    mr_heavy_take(&sampler);
    mr_heavy_send(&sampler, &unwalked, &stream);
    end_child(member);

    assert_int_equal(unwalked.walk_level.swap, unwalked.walk.metrics[MR_SWAP]);
    mr_heavy_free(&sampler);
    mr_tree_free(&tree);
    mr_stream_free(&stream);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pages_count_once_if_a_sharer_exits_during_the_sample),
        cmocka_unit_test(the_level_of_a_walk_has_the_swap_that_the_walk_found),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
