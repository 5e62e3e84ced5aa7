#include "disclaim/select.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#include "base/containers.h"

#define PAGE 16
#define PAGES 12
#define BYTES ((uint64_t)PAGE * PAGES)

static uint64_t random_below(unsigned short seed[3], uint64_t bound)
{
    return (uint64_t)nrand48(seed) % bound;
}

static bool holds(const struct mr_selection *selection, const struct mr_range *range, uint64_t byte)
{
    MR_FOR_EACH(selector, selection)
        if (selector->kind == MR_SELECT_CATEGORY
                ? selector->category == range->category
                : selector->range.start <= byte && byte < selector->range.end)
            return true;
    for (size_t i = 0; selection->owned && i < selection->owned->count; i++)
        if (selection->owned->items[i].span.start <= byte &&
            byte < selection->owned->items[i].span.end)
            return true;
    return false;
}

/* The other way to get the answer: ask about every byte. */
static void check_by_byte(const struct mr_selection *selection, const struct mr_layout *layout)
{
    struct mr_picks picks = {0};
    unsigned held[PAGES] = {0}, picked[PAGES] = {0};
    uint64_t last_end = 0;

    MR_FOR_EACH(range, &layout->ranges)
        for (uint64_t byte = range->start; byte < range->end; byte++)
            held[byte / PAGE] += holds(selection, range, byte);

    assert_int_equal(mr_select_pages(&picks, selection, layout, PAGE), 0);
    MR_FOR_EACH(pick, &picks) {
        assert_true(pick->span.start % PAGE == 0 && pick->span.end % PAGE == 0);
        assert_true(last_end <= pick->span.start);
        last_end = pick->span.end;
        for (uint64_t page = pick->span.start; page < pick->span.end; page += PAGE)
            picked[page / PAGE]++;
    }
    for (size_t page = 0; page < PAGES; page++)
        assert_int_equal(picked[page], held[page] > PAGE / 2);
    free(picks.items);
}

static void a_page_goes_when_most_of_it_is_selected(void **state)
{
    const struct mr_mapping mapping = {.end = BYTES, .name = ""};
    unsigned short seed[3] = {1, 2, 3};

    (void)state;
    for (int round = 0; round < 2000; round++) {
        struct mr_range ranges[BYTES];
        struct mr_selector selectors[4];
        struct mr_layout layout = {.ranges.items = ranges};
        struct mr_selection selection = {.items = selectors, .count = MR_COUNT_OF(selectors)};

        for (uint64_t start = 0, end; start < BYTES; start = end) {
            end = start + 1 + random_below(seed, round % 2 ? 6 : 50);
            ranges[layout.ranges.count++] = (struct mr_range){
                .start = start,
                .end = MR_MIN(end, BYTES),
                .category = (enum mr_category)random_below(seed, 5),
                .mapping = &mapping,
            };
        }
        MR_FOR_EACH(selector, &selection) {
            uint64_t start = random_below(seed, BYTES);

            *selector = (struct mr_selector){
                .kind = random_below(seed, 2) ? MR_SELECT_CATEGORY : MR_SELECT_RANGE,
                .category = (enum mr_category)random_below(seed, 5),
                .range = {start, start + 1 + random_below(seed, 40)},
            };
        }
        check_by_byte(&selection, &layout);

        struct mr_owned_pages owned = {0};

        for (uint64_t page = 0; page < BYTES; page += PAGE)
            if (random_below(seed, 3) == 0)
                mr_owned_pages_add(&owned, (struct mr_owned_span){.span = {page, page + PAGE}});
        selection.owned = &owned;
        selection.count = random_below(seed, selection.count + 1);
        check_by_byte(&selection, &layout);
        free(owned.items);
    }
}

static bool names(const char *glob, const char *path)
{
    const struct mr_mapping mapping = {.end = PAGE, .name = path};
    struct mr_range range = {.end = PAGE, .mapping = &mapping};
    const struct mr_layout layout = {.ranges = {.items = &range, .count = 1}};

    return mr_select_matches(&(struct mr_selector){.kind = MR_SELECT_PATH, .glob = glob}, &layout);
}

static void globs_match_paths_or_base_names(void **state)
{
    (void)state;
    assert_true(names("libz.so*", "/usr/lib/libz.so.1"));
    assert_true(names("/usr/*", "/usr/lib/libz.so.1"));
    assert_true(names("[heap]", "[heap]"));
    assert_false(names("lib", "/usr/lib/libz.so.1"));
    assert_false(names("/lib/*", "/usr/lib/libz.so.1"));
    assert_false(names("*", ""));
}

static void ranges_are_two_hexadecimal_addresses(void **state)
{
    const char *const malformed[] = {"", "7f", "7f-", "-7f", "1--2", "1-2x", "1-10000000000000000"};
    struct mr_span range;

    (void)state;
    assert_int_equal(mr_select_parse_range(" 0x7F00 - 7f80\r\n", &range), 0);
    assert_true(range.start == 0x7f00 && range.end == 0x7f80);
    assert_int_equal(mr_select_parse_range("10-10", &range), -ERANGE);
    for (size_t i = 0; i < MR_COUNT_OF(malformed); i++)
        assert_int_equal(mr_select_parse_range(malformed[i], &range), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_page_goes_when_most_of_it_is_selected),
        cmocka_unit_test(globs_match_paths_or_base_names),
        cmocka_unit_test(ranges_are_two_hexadecimal_addresses),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
