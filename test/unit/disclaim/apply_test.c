/* What a target can do between the plan and its application, which no black-box test can time. */
#include "disclaim/plan.h"

#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cmocka.h>

#include "base/units.h"
#include "proc/maps/smaps.h"

/* Lazily freed pages, which need no swap, in blocks that several fit into one batch. */
#define BLOCKS 5
#define BLOCK (512 * MR_KIB)

struct fixture {
    char *memory;
    pid_t child;
    int line;
    struct mr_process process;
    struct mr_pagemap pagemap;
    struct mr_space space;
    struct mr_plan plan;
};

static char *block(const struct fixture *fixture, size_t index)
{
    return fixture->memory + 2 * BLOCK * index;
}

static _Noreturn void be_child(const struct fixture *fixture, int line)
{
    char order = 0;

    for (size_t i = 0; i < BLOCKS; i++) {
        for (size_t offset = 0; offset < BLOCK; offset += MR_KIB)
            block(fixture, i)[offset] = 1;
        madvise(block(fixture, i), BLOCK, MADV_FREE);
    }
    while (write(line, &order, 1) == 1 && read(line, &order, 1) == 1) {
        if (order == 'e')
            execlp("sleep", "sleep", "60", NULL);
        munmap(block(fixture, 1), BLOCK);
        /* Not mlock(), which ASan turns into nothing. */
        if (mmap(block(fixture, 3), BLOCK, PROT_READ,
                 MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0) == MAP_FAILED)
            break;
    }
    _exit(0);
}

/* Returns once the child has obeyed: it answers, or its exec closes the line. */
static void order_child(const struct fixture *fixture, char order)
{
    assert_int_equal(write(fixture->line, &order, 1), 1);
    assert_true(read(fixture->line, &order, 1) >= 0);
}

static int start(void **state)
{
    static struct fixture fixture;
    int line[2];
    char ready;

    fixture = (struct fixture){.memory = mmap(NULL, 2 * BLOCK * BLOCKS, PROT_READ | PROT_WRITE,
                                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};
    *state = &fixture;
    madvise(fixture.memory, 2 * BLOCK * BLOCKS, MADV_NOHUGEPAGE);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, line), 0);
    fixture.child = fork();
    assert_true(fixture.child >= 0);
    close(line[fixture.child ? 1 : 0]);
    if (fixture.child == 0)
        be_child(&fixture, line[1]);
    fixture.line = line[0];
    assert_int_equal(read(fixture.line, &ready, 1), 1);
    return 0;
}

static int stop(void **state)
{
    struct fixture *fixture = *state;

    kill(fixture->child, SIGKILL);
    waitpid(fixture->child, NULL, 0);
    close(fixture->line);
    munmap(fixture->memory, 2 * BLOCK * BLOCKS);
    mr_plan_free(&fixture->plan);
    mr_space_free(&fixture->space);
    mr_pagemap_close(&fixture->pagemap);
    mr_process_close(&fixture->process);
    return 0;
}

static void make_plan(struct fixture *fixture)
{
    struct mr_pick pick = {
        .span = {(uintptr_t)fixture->memory, (uintptr_t)block(fixture, BLOCKS)},
        .category = MR_UNKNOWN,
    };
    struct mr_conditions conditions;

    assert_int_equal(mr_process_open(&fixture->process, fixture->child, NULL), 0);
    mr_conditions_read(&conditions, &fixture->process);
    if (conditions.access != MR_ADVISE_ALLOWED) {
        print_message("%s\n", mr_obstacle_to_advice(conditions.access)->cause);
        skip();
    }
    assert_int_equal(mr_pagemap_open(&fixture->pagemap, &fixture->process), 0);
    assert_int_equal(mr_smaps_read(&fixture->process, &fixture->space), 0);
    pick.mapping = mr_space_find(&fixture->space, pick.span.start);
    assert_int_equal(mr_plan_make(&fixture->plan, &(struct mr_picks){.items = &pick, .count = 1},
                                  &conditions, &fixture->process, &fixture->pagemap),
                     0);
    assert_int_equal(fixture->plan.selected[MR_UNKNOWN], BLOCKS * BLOCK);
}

static void a_refused_range_does_not_end_the_rest(void **state)
{
    struct fixture *fixture = *state;
    struct mr_effect effect;

    make_plan(fixture);
    order_child(fixture, 'm');
    assert_int_equal(mr_plan_apply(&fixture->plan, &fixture->process, &fixture->pagemap), 0);
    assert_int_equal(mr_plan_measure(&effect, &fixture->plan, &fixture->process, &fixture->pagemap),
                     0);
    assert_int_equal(effect.skipped[MR_SKIP_UNMAPPED], BLOCK);
    assert_int_equal(effect.skipped[MR_SKIP_REFUSED], BLOCK);
    /* More than two blocks: so the last one too, but for pages not yet on an LRU list. */
    assert_in_range(effect.paged_out[MR_UNKNOWN], 2 * BLOCK + 1, 3 * BLOCK);
}

static void a_plan_is_not_applied_after_an_exec(void **state)
{
    struct fixture *fixture = *state;

    make_plan(fixture);
    order_child(fixture, 'e');
    assert_int_equal(mr_plan_apply(&fixture->plan, &fixture->process, &fixture->pagemap), -ESRCH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_refused_range_does_not_end_the_rest, start, stop),
        cmocka_unit_test_setup_teardown(a_plan_is_not_applied_after_an_exec, start, stop),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
