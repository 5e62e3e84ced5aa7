#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/buffer.h"
#include "base/input/lines.h"
#include "base/io.h"

/* Reads the bytes as a file. Each line goes into `out`, followed by '|' if it had an end. */
static int read_lines(const char *bytes, size_t length, size_t limit, struct mr_buffer *out,
                      struct mr_error *error)
{
    MR_CLEANUP(mr_closep) int fd = memfd_create("lines", MFD_CLOEXEC);
    char path[32];
    MR_CLEANUP(mr_lines_closep) struct mr_lines *lines = NULL;
    struct mr_line line;

    assert_int_equal(mr_io_write_all(fd, bytes, length), 0);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

    int r = mr_lines_open(&lines, path, limit, error);
    while (r >= 0 && (r = mr_lines_next(lines, &line, error)) > 0)
        mr_buffer_printf(out, "%s%s", line.text, line.ended ? "|" : "");
    return r;
}

#define CHECK(literal, wanted) check(literal, sizeof(literal) - 1, wanted)

static void check(const char *bytes, size_t length, const char *wanted)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};

    assert_int_equal(read_lines(bytes, length, 100, &out, NULL), 0);
    assert_string_equal(mr_buffer_text(&out), wanted);
}

static void crlf_a_bom_and_no_last_newline_read_alike(void **state)
{
    (void)state;
    CHECK("x\n\ny\n", "x||y|");
    CHECK("x\r\n\r\ny\r\n", "x||y|");
    CHECK("x\ry\n", "x\ry|");
    CHECK("\xef\xbb\xbfx\n\ny\n", "x||y|");
    CHECK("x\ny", "x|y");
    CHECK("", "");
}

#define CHECK_REFUSED(literal, cause) check_refused(literal, sizeof(literal) - 1, cause)

static void check_refused(const char *bytes, size_t length, const char *cause)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};
    struct mr_error error;

    assert_int_equal(read_lines(bytes, length, 8, &out, &error), -EILSEQ);
    assert_non_null(strstr(error.message, cause));
}

static void what_is_not_text_is_refused_with_its_cause(void **state)
{
    (void)state;
    CHECK_REFUSED("\xff\xfex\0\r\0\n\0", ":1: the file holds NUL bytes");
    CHECK_REFUSED("x\ny\0", ":2: the file holds NUL bytes");
    CHECK_REFUSED("\0 and more than the limit", ":1: the file holds NUL bytes");
    CHECK_REFUSED("x\ry\r", ":1: the lines end in CR alone");
    CHECK_REFUSED("x\rand more than the limit\r", ":1: the lines end in CR alone");
}

static void a_line_may_reach_the_limit_but_not_pass_it(void **state)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer file = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};
    struct mr_error error;

    (void)state;
    mr_buffer_printf(&file, "short\n%*s\nlast\n", 200000, "long");
    assert_int_equal(read_lines(file.data, file.length, 200000, &out, &error), 0);
    assert_int_equal(out.length, file.length);
    assert_string_equal(out.data + out.length - 10, "long|last|");

    assert_int_equal(read_lines(file.data, file.length, 1024, &out, &error), -E2BIG);
    assert_non_null(strstr(error.message, ":2: the line is longer than the limit of 1.0 KiB"));
}

static void lines_of_every_length_come_whole(void **state)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer file = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer wanted = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};

    (void)state;
    for (int length = 1; length <= 1100; length++) {
        mr_buffer_printf(&file, "%0*d\n", length, 7);
        mr_buffer_printf(&wanted, "%0*d|", length, 7);
    }
    assert_int_equal(read_lines(file.data, file.length, 1100, &out, NULL), 0);
    assert_string_equal(out.data, wanted.data);
    assert_int_equal(read_lines(file.data, file.length, 1099, &out, NULL), -E2BIG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(crlf_a_bom_and_no_last_newline_read_alike),
        cmocka_unit_test(what_is_not_text_is_refused_with_its_cause),
        cmocka_unit_test(lines_of_every_length_come_whole),
        cmocka_unit_test(a_line_may_reach_the_limit_but_not_pass_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
