#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "track/perf_map.h"

struct fixture {
    int fd;
    struct mr_perf_map *map;
    char text[MR_PERF_MAP_NAME_BYTES];
};

static int set_up(void **state)
{
    static struct fixture fixture;

    fixture.fd = memfd_create("perf-map", MFD_CLOEXEC);
    fixture.map = mr_perf_map_adopt(fixture.fd);
    *state = &fixture;
    return fixture.map ? 0 : -1;
}

static int tear_down(void **state)
{
    mr_perf_map_freep(&((struct fixture *)*state)->map);
    return 0;
}

static void append(struct fixture *fixture, const char *text)
{
    assert_int_equal(dprintf(fixture->fd, "%s", text), strlen(text));
    mr_perf_map_update(fixture->map);
}

static struct mr_frame find(struct fixture *fixture, uint64_t address)
{
    struct mr_frame frame = {"none", "", "", 0};

    mr_perf_map_find(fixture->map, address, fixture->text, &frame);
    return frame;
}

static void a_line_of_v8_has_a_function_a_file_and_a_line(void **state)
{
    append(*state, "1000 20 JS:*get total /srv/my app/cart.js:12:18\n"
                   "2000 20 LazyCompile:~ node:internal/timers:7\r\n"
                   "0x3000 0x20 Builtin:ArrayPush\n");

    struct mr_frame frame = find(*state, 0x101f);

    assert_string_equal(frame.function, "get total");
    assert_string_equal(frame.library, MR_JAVASCRIPT_LIBRARY);
    assert_string_equal(frame.file, "/srv/my app/cart.js");
    assert_int_equal(frame.line, 12);
    frame = find(*state, 0x2000);
    assert_string_equal(frame.function, "<anonymous>");
    assert_string_equal(frame.file, "node:internal/timers");
    assert_int_equal(frame.line, 7);
    assert_string_equal(find(*state, 0x3000).function, "Builtin:ArrayPush");
    assert_string_equal(find(*state, 0x1020).function, "none");
}

static void the_latest_line_counts_once_it_is_whole(void **state)
{
    append(*state, "1010 10 old\n1000 100 ne");
    assert_string_equal(find(*state, 0x1018).function, "old");
    append(*state, "w\n");
    assert_string_equal(find(*state, 0x1018).function, "new");
}

static void lines_that_make_no_sense_or_never_end_are_skipped(void **state)
{
    static char endless[40000];

    memset(endless, '1', sizeof(endless) - 1);
    append(*state, "nonsense\n\n1000\n1000 fffffffff huge\n");
    append(*state, endless);
    append(*state, " 10 tail\n5000 10 sound\n");
    assert_string_equal(find(*state, 0x1000).function, "none");
    assert_string_equal(find(*state, UINT64_MAX).function, "none");
    assert_string_equal(find(*state, 0x5000).function, "sound");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_line_of_v8_has_a_function_a_file_and_a_line, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(the_latest_line_counts_once_it_is_whole, set_up, tear_down),
        cmocka_unit_test_setup_teardown(lines_that_make_no_sense_or_never_end_are_skipped, set_up,
                                        tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
