/* Reading a page that is being migrated, with files in place of the kernel's pagemap and mem. */
#include "proc/pages/remote.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <time.h>

#include <cmocka.h>

#include "base/clock.h"

#define PAGE UINT64_C(4096)
#define PAGES 16
#define NEVER 0

static struct mr_mapping mapping;
static struct mr_pagemap pagemap;
static struct mr_remote remote;
static unsigned pauses, present_after;
static int64_t slept;

static void set_first_entry(uint64_t entry)
{
    const uint64_t entries[PAGES] = {entry};

    assert_int_equal(pwrite(pagemap.fd, entries, sizeof(entries), 0), sizeof(entries));
}

/* The reader calls this while it waits, so the migration ends at a known moment. */
int nanosleep(const struct timespec *requested_time, struct timespec *remaining)
{
    (void)remaining;
    slept += requested_time->tv_nsec;
    if (++pauses == present_after)
        set_first_entry(MR_PAGE_PRESENT);
    return 0;
}

static int set_up(void **state)
{
    static const struct mr_space space = {.items = &mapping, .count = 1, .page_size = PAGE};

    (void)state;
    pauses = 0;
    slept = 0;
    mapping = (struct mr_mapping){.end = PAGES * PAGE, .name = "", .flags = MR_MAP_READ};
    pagemap = (struct mr_pagemap){.fd = memfd_create("pagemap", 0), .page_size = PAGE};
    remote = (struct mr_remote){.fd = memfd_create("mem", 0), .pagemap = &pagemap, .space = &space};
    set_first_entry(MR_PAGE_SWAPPED);
    return write(remote.fd, "x", 1) == 1 ? 0 : -1;
}

static int tear_down(void **state)
{
    (void)state;
    mr_remote_close(&remote);
    mr_pagemap_close(&pagemap);
    return 0;
}

static void a_page_is_read_once_its_migration_ends(void **state)
{
    char byte = 0;

    (void)state;
    present_after = 3;
    assert_int_equal(mr_remote_read(&remote, 0, &byte, 1), 0);
    assert_int_equal(byte, 'x');
    assert_int_equal(pauses, 3);
}

static void a_mapping_that_has_swap_causes_no_wait(void **state)
{
    char byte;

    (void)state;
    present_after = 1;
    mapping.swap = PAGE;
    assert_int_equal(mr_remote_read(&remote, 0, &byte, 1), -ENODATA);
    assert_int_equal(pauses, 0);
}

static void a_page_swapped_since_smaps_is_not_read_and_the_wait_is_limited(void **state)
{
    char byte;

    (void)state;
    present_after = NEVER;
    for (int i = 0; i < 10; i++)
        assert_int_equal(mr_remote_read(&remote, 0, &byte, 1), -ENODATA);
    assert_int_equal(slept, 32 * MR_MILLISECOND);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_page_is_read_once_its_migration_ends),
        TEST(a_mapping_that_has_swap_causes_no_wait),
        TEST(a_page_swapped_since_smaps_is_not_read_and_the_wait_is_limited),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
