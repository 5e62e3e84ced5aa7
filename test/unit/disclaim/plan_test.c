/* From a selection to a plan, with pages of each size and a file in place of pagemap. */
#include "disclaim/plan.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "base/containers.h"
#include "page_sizes.h"

#define BASE (4 * MR_GIB)
#define OWN (MR_PAGE_PRESENT | MR_PAGE_EXCLUSIVE)

/* One anonymous mapping of two huge pages' size. */
struct fixture {
    uint64_t page, huge;
    struct mr_pagemap pagemap;
    struct mr_mapping mapping;
    struct mr_plan plan;
};

static int start(void **state)
{
    static struct fixture fixture;
    const uint64_t page = *(const uint64_t *)*state;

    fixture = (struct fixture){
        .page = page,
        .huge = page / sizeof(uint64_t) * page,
        .pagemap = {.fd = memfd_create("pagemap", MFD_CLOEXEC), .page_size = page},
        .mapping = {.start = BASE, .name = "", .flags = MR_MAP_READ | MR_MAP_WRITE},
    };
    fixture.mapping.end = BASE + 2 * fixture.huge;
    *state = &fixture;
    return ftruncate(fixture.pagemap.fd, (off_t)(fixture.mapping.end / page * sizeof(uint64_t)));
}

static int stop(void **state)
{
    struct fixture *fixture = *state;

    mr_plan_free(&fixture->plan);
    mr_pagemap_close(&fixture->pagemap);
    return 0;
}

static void put_pages(struct fixture *fixture, uint64_t first, uint64_t count, uint64_t entry)
{
    struct mr_mapping *mapping = &fixture->mapping;

    for (uint64_t page = BASE / fixture->page + first; count > 0; page++, count--) {
        const off_t offset = (off_t)(page * sizeof(entry));

        assert_int_equal(pwrite(fixture->pagemap.fd, &entry, sizeof(entry), offset), sizeof(entry));
        mapping->rss = mapping->anonymous = mapping->rss + fixture->page;
    }
    if (entry != OWN)
        mapping->flags |= MR_MAP_SHARES_ANON;
}

static void plan(struct fixture *fixture, uint64_t from, uint64_t to, uint64_t swap_room)
{
    struct mr_range range = {.start = BASE,
                             .end = fixture->mapping.end,
                             .mapping = &fixture->mapping,
                             .category = MR_UNKNOWN};
    struct mr_selector selector = {.kind = MR_SELECT_RANGE, .range = {BASE + from, BASE + to}};
    const struct mr_selection selection = {.items = &selector, .count = 1};
    const struct mr_layout layout = {.ranges = {.items = &range, .count = 1}};
    const struct mr_conditions conditions = {
        MR_ADVISE_ALLOWED, {.total = swap_room, .free = swap_room, .cgroup_room = MR_ABSENT}};
    struct mr_picks picks = {0};

    assert_int_equal(mr_select_pages(&picks, &selection, &layout, fixture->page), 0);
    assert_int_equal(mr_plan_make(&fixture->plan, &picks, &conditions, NULL, &fixture->pagemap), 0);
    free(picks.items);
}

static void counts_whole_pages(void **state)
{
    struct fixture *fixture = *state;
    const uint64_t page = fixture->page;

    put_pages(fixture, 0, 10, OWN);
    put_pages(fixture, 10, 3, MR_PAGE_PRESENT);
    put_pages(fixture, 20, 100, OWN);

    /* Of the first page and of the last, the selection holds just under and just over half. */
    plan(fixture, page / 2 + 1, 99 * page + page / 2 + 1, 50 * page);
    assert_int_equal(fixture->plan.selected[MR_UNKNOWN], (9 + 3 + 80) * page);
    assert_int_equal(fixture->plan.skipped[MR_SKIP_SHARED], 3 * page);
    assert_int_equal(fixture->plan.expected[MR_UNKNOWN], 50 * page);
    assert_int_equal(fixture->plan.skipped[MR_SKIP_NO_SWAP], 39 * page);
    assert_int_equal(fixture->plan.steps.items[0].span.start, BASE + page);
}

static void assert_steps_of(struct fixture *fixture, uint64_t size)
{
    const uint64_t all = 2 * fixture->huge;

    put_pages(fixture, 0, all / fixture->page, OWN);
    plan(fixture, 0, all, all);
    assert_int_equal(fixture->plan.steps.count, all / size);
    MR_FOR_EACH(step, &fixture->plan.steps)
        assert_int_equal(step->span.end - step->span.start, size);
}

static void a_step_is_no_longer_than_a_batch(void **state)
{
    assert_steps_of(*state, MR_PLAN_BATCH_BYTES);
}

static void a_huge_page_is_one_step(void **state)
{
    struct fixture *fixture = *state;

    fixture->mapping.flags |= MR_MAP_HAS_HUGE;
    assert_steps_of(fixture, fixture->huge);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_EACH_PAGE_SIZE(counts_whole_pages, start, stop),
        TEST_WITH_EACH_PAGE_SIZE(a_step_is_no_longer_than_a_batch, start, stop),
        TEST_WITH_EACH_PAGE_SIZE(a_huge_page_is_one_step, start, stop),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
