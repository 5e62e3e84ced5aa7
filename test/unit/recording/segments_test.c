#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "analyze/analysis.h"
#include "base/clock.h"
#include "base/containers.h"
#include "base/io.h"
#include "base/units.h"
#include "output/format.h"
#include "recording/reader.h"
#include "recording/segment.h"

#define SECONDS 12
#define EVENT(event_kind, ...) \
    (&(struct mr_event){.kind = MR_EVENT_##event_kind, .time = second * MR_SECOND, __VA_ARGS__})

/* A run with a segment a second: number N restates second N - 2, and has the events of the next. */
struct fixture {
    char folder[40];
    struct mr_segment_writer writer;
    int fd;
    struct mr_analysis *unrotated;
    struct mr_report report;
    struct mr_error error;
};

struct path {
    char text[80];
};

static struct path segment(const struct fixture *fixture, uint32_t number)
{
    struct path path;

    (void)snprintf(path.text, sizeof(path.text), "%s/%s", fixture->folder,
                   mr_segment_file_name(number).text);
    return path;
}

static int write_segment(void *context, const char *bytes, size_t length)
{
    struct fixture *fixture = context;

    if (fixture->fd < 0)
        fixture->fd = creat(segment(fixture, fixture->writer.mark.number).text, 0600);
    return mr_io_write_all(fixture->fd, bytes, length);
}

static void send_event(struct fixture *fixture, const struct mr_event *event)
{
    const struct mr_sink unrotated = mr_analysis_sink(fixture->unrotated);

    if (mr_segment_writer_can_begin(&fixture->writer, event)) {
        mr_segment_writer_end(&fixture->writer);
        mr_closep(&fixture->fd);
        assert_int_equal(
            mr_segment_writer_begin(&fixture->writer, (struct mr_outlet){write_segment, fixture}),
            0);
    }
    assert_int_equal(mr_segment_writer_take(&fixture->writer, event), 0);
    assert_int_equal(unrotated.take(unrotated.context, event), 0);
}

static void send_start(struct fixture *fixture)
{
    static char word[] = "app";
    static char *const command[] = {word, NULL};
    static const struct mr_frame frames[] = {{"grow", "app", "a.c", 7}, {"main", "app", "", 0}};
    const struct mr_start start = {.pid = 7,
                                   .command = command,
                                   .interval = MR_SECOND,
                                   .unix_seconds = 1000,
                                   .page_size = 4096,
                                   .kernel = "6"};
    const struct mr_account account = {.origin = 0, .live = 5000, .blocks = 5};
    const struct mr_round round = {.paged_out = {[MR_HEAP] = MR_MIB}, .out = MR_MIB};
    const int second = 0;

    send_event(fixture, EVENT(START, .start = &start));
    send_event(fixture, EVENT(JOIN, .join = {0, 7, "app"}));
    send_event(fixture, EVENT(LIGHT, .light = {&(struct mr_reading){0, 64 * MR_MIB, 0}, 1}));
    send_event(fixture, EVENT(WARNING, .warning = &(struct mr_warning){"early", "Said once."}));
    send_event(fixture, EVENT(ROUND, .round = &round));
    send_event(fixture, EVENT(ORIGIN, .origin = &(struct mr_origin){.library = "app"}));
    send_event(fixture, EVENT(ORIGIN, .origin = &(struct mr_origin){1, "app", frames, 2, 0}));
    send_event(fixture, EVENT(ALLOCATIONS,
                              .allocations = &(struct mr_allocations){
                                  MR_TRACK_DETAIL, 1, 0, 0, MR_ALLOCATIONS_REVISION, &account, 1}));
}

/* The root stays at 64 MiB. Slot 1 has an 8 MiB child from second 2, and another from 5 to 8. */
static void send_second(struct fixture *fixture, int second)
{
    const bool joins = second == 2 || second == 5;
    const uint64_t rss = (second >= 2 && second < 8 ? 72 : 64) * MR_MIB;
    struct mr_counter counter = {"heap_used", MR_HEAP, .bytes = (uint64_t)second * MR_MIB};
    const struct mr_heavy heavy = {.metrics = {rss, rss, rss, 0, rss},
                                   .classified = true,
                                   .categories = {[MR_HEAP] = {rss, rss, 0}},
                                   .counters = {&counter, 1, 1}};
    const struct mr_account account = {.origin = 1, .live = (uint64_t)second, .blocks = 1};

    if (second == 5 || second == 8)
        send_event(fixture, EVENT(LEAVE, .leave = 1));
    if (joins)
        send_event(fixture, EVENT(JOIN, .join = {1, 100 + second, "child"}));
    send_event(fixture, EVENT(LIGHT, .light = {&(struct mr_reading){1, 8 * MR_MIB, 0}, joins}));
    send_event(fixture, EVENT(HEAVY, .heavy = &heavy));
    send_event(fixture, EVENT(ALLOCATIONS,
                              .allocations = &(struct mr_allocations){
                                  MR_TRACK_DETAIL, 1, 0, 0, MR_ALLOCATIONS_REVISION, &account, 1}));
    if (second == 3)
        send_event(fixture, EVENT(PHASE, .phase = "steady"));
    if (second == SECONDS)
        send_event(fixture, EVENT(END, .end = {MR_OUTCOME_OK, -1, 0, MR_MILLISECOND}));
}

static int set_up(void **state)
{
    struct fixture *fixture = malloc(sizeof(*fixture));

    assert_non_null(fixture);
    *fixture = (struct fixture){.folder = "/tmp/memrecorder-segments-XXXXXX", .fd = -1};
    assert_non_null(mkdtemp(fixture->folder));
    assert_int_equal(mr_analysis_new(&fixture->unrotated), 0);
    send_start(fixture);
    for (int second = 1; second <= SECONDS; second++)
        send_second(fixture, second);
    *state = fixture;
    return 0;
}

static int tear_down(void **state)
{
    MR_CLEANUP(mr_freep) struct fixture *fixture = *state;

    mr_segment_writer_free(&fixture->writer);
    mr_closep(&fixture->fd);
    mr_analysis_freep(&fixture->unrotated);
    mr_report_free(&fixture->report);
    for (uint32_t number = 1; number <= SECONDS + 1; number++)
        unlink(segment(fixture, number).text);
    return rmdir(fixture->folder);
}

static void replay(struct fixture *fixture, char *path)
{
    MR_CLEANUP(mr_segments_free) struct mr_segments segments = {0};
    MR_CLEANUP(mr_analysis_freep) struct mr_analysis *analysis = NULL;

    assert_int_equal(mr_analysis_new(&analysis), 0);
    if (mr_segments_find(&segments, (char *[]){path, NULL}, &fixture->error) < 0 ||
        mr_segments_read(&segments, mr_analysis_sink(analysis), &fixture->error) < 0)
        fail_msg("%s", fixture->error.message);
    assert_int_equal(mr_analysis_report(analysis, &fixture->report), 0);
}

static void segments_give_the_unrotated_report(void **state)
{
    struct fixture *fixture = *state;
    MR_CLEANUP(mr_buffer_free) struct mr_buffer whole = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer spliced = {0};

    assert_int_equal(fixture->writer.mark.number, SECONDS + 1);
    assert_int_equal(mr_analysis_report(fixture->unrotated, &fixture->report), 0);
    assert_int_equal(mr_output_report_json(&whole, &fixture->report), 0);
    replay(fixture, fixture->folder);
    assert_int_equal(mr_output_report_json(&spliced, &fixture->report), 0);
    assert_string_equal(spliced.data, whole.data);
}

static void a_segment_stands_alone(void **state)
{
    struct fixture *fixture = *state;
    const struct mr_report *report = &fixture->report;
    MR_CLEANUP(mr_analysis_freep) struct mr_analysis *analysis = NULL;
    MR_CLEANUP(mr_buffer_free) struct mr_buffer json = {0};

    assert_int_equal(mr_analysis_new(&analysis), 0);
    assert_int_equal(mr_recording_read(segment(fixture, 7).text, mr_analysis_sink(analysis), NULL),
                     0);
    assert_int_equal(mr_analysis_report(analysis, &fixture->report), 0);
    assert_int_equal(report->duration, MR_SECOND);
    assert_int_equal(report->start.unix_seconds, 1005);
    assert_string_equal(report->target.command[0], "app");
    assert_int_equal(report->footprint.metrics[MR_RSS].mean, 72 * MR_MIB);
    assert_int_equal(report->footprint.categories[MR_HEAP].rss.mean, 72 * MR_MIB);
    assert_string_equal(report->phases.items[0].name, "steady");
    assert_int_equal(report->disclaim.rounds, 0);
    assert_int_equal(report->disclaim.mean[MR_OUT], MR_MIB);
    assert_true(mr_warnings_find(&report->warnings, "early") &&
                mr_warnings_find(&report->warnings, "segments_missing"));
    assert_int_equal(mr_output_report_json(&json, report), 0);
    assert_true(strstr(json.data, "\"grow\"") && strstr(json.data, "5000"));
}

static void the_oldest_may_be_gone(void **state)
{
    struct fixture *fixture = *state;

    for (uint32_t number = 1; number <= 9; number++)
        assert_int_equal(unlink(segment(fixture, number).text), 0);
    replay(fixture, fixture->folder);
    assert_true(fixture->report.complete);
    assert_int_equal(fixture->report.duration, 4 * MR_SECOND);
    assert_int_equal(fixture->report.footprint.metrics[MR_RSS].mean, 64 * MR_MIB);
    assert_int_equal(fixture->report.processes_seen, 1);
    assert_false(mr_warnings_find(&fixture->report.warnings, "gaps"));
}

static void a_gap_is_absent(void **state)
{
    struct fixture *fixture = *state;
    const struct mr_report *report = &fixture->report;

    /* Seconds 5 and 6, in which one child took the other's slot. */
    assert_int_equal(unlink(segment(fixture, 6).text), 0);
    assert_int_equal(unlink(segment(fixture, 7).text), 0);
    replay(fixture, fixture->folder);
    assert_true(mr_warnings_find(&report->warnings, "segments_gap") &&
                mr_warnings_find(&report->warnings, "gaps"));
    assert_int_equal(report->duration, SECONDS * MR_SECOND);
    assert_int_equal(report->processes_seen, 3);

    /* Ten seconds of the root, and four of a child with its two ramps. */
    assert_int_equal(report->footprint.metrics[MR_RSS].area, (10 * 64 + 4 * 8) * MR_MIB);
    assert_int_equal(report->footprint.metrics[MR_RSS].mean, (10 * 64 + 4 * 8) * MR_MIB / 10);
}

/* Cuts at either end of each line. recording_test.c has the cuts in the middle of one. */
static void cut_each_line(struct fixture *fixture, uint32_t number, bool complete)
{
    char text[4096];
    const ssize_t length =
        mr_io_read_file(AT_FDCWD, segment(fixture, number).text, text, sizeof(text));

    assert_in_range(length, 2, sizeof(text) - 2);
    for (ssize_t size = length - 2; size >= 0; size--) {
        if (size > 1 && !memchr(text + size - 2, '\n', 4))
            continue;
        assert_int_equal(truncate(segment(fixture, number).text, size), 0);
        replay(fixture, fixture->folder);
        assert_int_equal(fixture->report.complete, complete);
        assert_in_range(fixture->report.footprint.metrics[MR_RSS].mean, 64 * MR_MIB, 72 * MR_MIB);
    }
}

static void any_segment_may_be_cut_off(void **state)
{
    cut_each_line(*state, 6, true);
    cut_each_line(*state, SECONDS + 1, false);
}

static void only_exact_names_count(void **state)
{
    (void)state;
    assert_int_equal(mr_segment_file_number(mr_segment_file_name(1234567).text), 1234567);
    assert_string_equal(mr_segment_folder_name(3, 86400).text, "000003-19700102T000000Z");
    assert_int_equal(mr_segment_folder_number("000003-19700102T000000Z"), 3);
    assert_int_equal(mr_segment_folder_number("000003-19700102T000000Z.keep"), 0);
    assert_int_equal(mr_segment_file_number("1.jsonl"), 0);
    assert_int_equal(mr_segment_file_number("0000001.jsonl"), 0);
    assert_int_equal(mr_segment_file_number("000001.jsonl.gz"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(segments_give_the_unrotated_report, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_segment_stands_alone, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_oldest_may_be_gone, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_gap_is_absent, set_up, tear_down),
        cmocka_unit_test_setup_teardown(any_segment_may_be_cut_off, set_up, tear_down),
        cmocka_unit_test(only_exact_names_count),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
