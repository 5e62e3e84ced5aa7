#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "base/io.h"
#include "output/destination.h"

static char folder[64];

static void write_draft(const char *path, const char *text, bool commit)
{
    MR_CLEANUP(mr_draft_closep) struct mr_draft *draft = NULL;

    assert_int_equal(mr_draft_open(&draft, path, NULL), 0);
    assert_int_equal(mr_draft_write(draft, text, strlen(text), NULL), 0);
    if (commit)
        assert_int_equal(mr_draft_commit(draft, NULL), 0);
}

static void assert_file_holds(const char *expected)
{
    char text[16];

    assert_true(mr_io_read_file(AT_FDCWD, "file", text, sizeof(text)) >= 0);
    assert_string_equal(text, expected);
}

/* A folder with "file", which holds "old", and "link" to it. */
static int enter_folder(void **state)
{
    (void)state;
    (void)snprintf(folder, sizeof(folder), "/tmp/memrecorder-test.XXXXXX");
    if (!mkdtemp(folder) || chdir(folder) < 0)
        return -1;
    write_draft("file", "old", true);
    return symlink("file", "link");
}

/* Fails if a test left anything else behind. */
static int remove_folder(void **state)
{
    (void)state;
    return unlink("file") || unlink("link") || chdir("/") || rmdir(folder);
}

static void a_draft_that_is_dropped_leaves_the_old_file(void **state)
{
    (void)state;
    write_draft("file", "new", false);
    write_draft("other", "new", false);
    assert_file_holds("old");
}

static void a_commit_keeps_the_link_and_the_mode(void **state)
{
    struct stat status;

    (void)state;
    assert_int_equal(chmod("file", 0640), 0);
    write_draft("link", "new", true);
    assert_file_holds("new");
    assert_int_equal(lstat("file", &status), 0);
    assert_int_equal(status.st_mode & ACCESSPERMS, 0640);
}

static void a_check_names_the_cause_and_leaves_no_trace(void **state)
{
    (void)state;
    assert_int_equal(mr_destination_check("file", NULL), 0);
    assert_int_equal(mr_destination_check("other", NULL), 0);
    assert_int_equal(mr_destination_check(".", NULL), -EISDIR);
    assert_int_equal(mr_destination_check("missing/other", NULL), -ENOENT);
    assert_int_equal(mr_destination_check("file/other", NULL), -ENOTDIR);
    assert_file_holds("old");
}

static void one_file_is_known_by_any_name(void **state)
{
    (void)state;
    assert_true(mr_destination_same("file", "link"));
    assert_true(mr_destination_same("other", "./other"));
    assert_false(mr_destination_same("other", "../other"));
    assert_false(mr_destination_same("other", "file"));
    assert_false(mr_destination_same("/dev/null", "/dev/null"));
}

static void a_file_has_one_draft_at_a_time(void **state)
{
    MR_CLEANUP(mr_draft_closep) struct mr_draft *first = NULL;
    MR_CLEANUP(mr_draft_closep) struct mr_draft *second = NULL;

    (void)state;
    assert_int_equal(mr_draft_open(&first, "file", NULL), 0);
    assert_int_equal(mr_draft_open(&second, "link", NULL), -EBUSY);
    assert_int_equal(mr_draft_publish(first, NULL), 0);
    assert_int_equal(mr_destination_check("link", NULL), -EBUSY);
    mr_draft_closep(&first);

    /* Both find no file, and the later one learns of the other when it publishes. */
    assert_int_equal(unlink("file"), 0);
    assert_int_equal(mr_draft_open(&first, "file", NULL), 0);
    assert_int_equal(mr_draft_open(&second, "link", NULL), 0);
    assert_int_equal(mr_draft_publish(first, NULL), 0);
    assert_int_equal(mr_draft_publish(second, NULL), -EBUSY);
    assert_int_equal(mr_draft_write(first, "first", 5, NULL), 0);
    assert_file_holds("first");
}

static void inputs_and_programs_are_not_replaced(void **state)
{
    static const char recording[] = "{\"schema\":\"memrecorder.recording/1\"}\n";
    static const struct {
        const char *text;
        enum mr_content writes;
        int result;
    } cases[] = {
        {"", MR_CONTENT_RESULT, MR_CONTENT_OTHER},
        {"notes on \"schema\": \"memrecorder.recording/1\"\n", MR_CONTENT_RESULT, MR_CONTENT_OTHER},
        {"[{\"name\": \"rss.peak\"}]", MR_CONTENT_OTHER, MR_CONTENT_OTHER},
        {"{\n\t\"schema\":\t\"memrecorder.doctor/1\"", MR_CONTENT_OTHER, MR_CONTENT_RESULT},
        {"{\"schema\": \"memrecorder.compare/1\"", MR_CONTENT_RESULT, MR_CONTENT_COMPARISON},
        {"[{\"schema\": \"memrecorder.report/1\"", MR_CONTENT_RESULT, -EEXIST},
        {recording, MR_CONTENT_RECORDING, MR_CONTENT_RECORDING},
        {recording, MR_CONTENT_RESULT, -EEXIST},
        {"{\"schema\":\"memrecorder.recording/1\",\"segment\":1}", MR_CONTENT_RECORDING, -EEXIST},
        {"nohup: ignoring input\n{\"schema\":\"memrecorder.recording/1\"}\n", MR_CONTENT_RESULT,
         -EEXIST},
        {"{\n  \"schema\": \"memrecorder.recording/1\"", MR_CONTENT_RESULT, -EEXIST},
        {"0SECTION       TITLE", MR_CONTENT_OTHER, -EEXIST},
        {"#!/bin/sh\n", MR_CONTENT_OTHER, -EEXIST},
        {"\xef\xbb\xbf[daemon]\r\n", MR_CONTENT_OTHER, -EEXIST},
        {"# a comment\n\n  [rule cache]\n", MR_CONTENT_OTHER, -EEXIST},
        {"00400000-00452000 r-xp", MR_CONTENT_RESULT, -EEXIST},
        {"00400000-00452000 r-xp", MR_CONTENT_OTHER, MR_CONTENT_OTHER},
    };

    (void)state;
    for (size_t i = 0; i < MR_COUNT_OF(cases); i++) {
        write_draft("file", cases[i].text, true);
        assert_int_equal(mr_destination_may_replace("link", cases[i].writes, NULL),
                         cases[i].result);
    }
    write_draft("file", "{\"schema\": \"memrecorder.report/1\"", true);
    assert_int_equal(truncate("file", 100), 0);
    assert_int_equal(mr_destination_may_replace("file", MR_CONTENT_OTHER, NULL), -EEXIST);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(a_draft_that_is_dropped_leaves_the_old_file),
        IN_FOLDER(a_commit_keeps_the_link_and_the_mode),
        IN_FOLDER(a_check_names_the_cause_and_leaves_no_trace),
        IN_FOLDER(inputs_and_programs_are_not_replaced),
        IN_FOLDER(one_file_is_known_by_any_name),
        IN_FOLDER(a_file_has_one_draft_at_a_time),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
