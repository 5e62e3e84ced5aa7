#include "proc/pages/swap.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "base/macros.h"
#include "base/units.h"

/* A folder has no text. */
static const struct {
    const char *path, *text;
} tree[] = {
    {"slice", NULL},
    {"slice/memory.swap.max", "8192\n"},
    {"slice/memory.swap.current", "4096\n"},
    {"slice/open", NULL},
    {"slice/open/memory.swap.max", "max\n"},
    {"slice/open/memory.swap.current", "0\n"},
    {"slice/over", NULL},
    {"slice/over/memory.swap.max", "0\n"},
    {"slice/over/memory.swap.current", "4096\n"},
};

static char root[] = "/tmp/memrecorder-cgroup.XXXXXX";

static int make_tree(void **state)
{
    (void)state;
    if (!mkdtemp(root) || chdir(root) < 0)
        return -1;
    for (size_t i = 0; i < MR_COUNT_OF(tree); i++) {
        FILE *file = tree[i].text ? fopen(tree[i].path, "we") : NULL;

        if (file) {
            fputs(tree[i].text, file);
            fclose(file);
        } else if (tree[i].text || mkdir(tree[i].path, 0700) < 0) {
            return -1;
        }
    }
    return 0;
}

static int remove_tree(void **state)
{
    (void)state;
    for (size_t i = MR_COUNT_OF(tree); i > 0; i--)
        remove(tree[i - 1].path);
    return rmdir(root);
}

static struct mr_swap swap_of(const char *cgroup)
{
    struct mr_swap swap = {.cgroup_room = MR_ABSENT};

    mr_swap_read_cgroups(&swap, root, cgroup);
    return swap;
}

static void the_tightest_cgroup_on_the_way_up_counts(void **state)
{
    (void)state;
    assert_int_equal(swap_of("/slice/open").cgroup_room, 4096);
    assert_int_equal(swap_of("/slice/over").cgroup_room, 0);
    assert_int_equal(swap_of("/").cgroup_room, MR_ABSENT);
    assert_int_equal(swap_of("/elsewhere").cgroup_room, MR_ABSENT);
    assert_true(swap_of("/slice/over").crowded);
    assert_false(swap_of("/").crowded);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_tightest_cgroup_on_the_way_up_counts)};

    return cmocka_run_group_tests(tests, make_tree, remove_tree);
}
