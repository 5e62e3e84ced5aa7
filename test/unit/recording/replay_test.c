/* In random runs, what is read back from a file must equal what the run itself gave. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "analyze/analysis.h"
#include "analyze/results/results.h"
#include "base/containers.h"
#include "base/io.h"
#include "output/format.h"
#include "random_run.h"
#include "recording/reader.h"
#include "recording/segment.h"

/* Makes a run's output in every format. */
struct outputs {
    struct mr_analysis *analysis;
    void *streams[MR_FORMAT_COUNT];
    struct mr_buffer texts[MR_FORMAT_COUNT];
};

/* A file in memory, that can be opened by its path. */
struct file {
    int fd;
    char path[32];
};

static uint32_t kinds_sent;

static int take_event(void *context, const struct mr_event *event)
{
    struct outputs *outputs = context;
    const struct mr_sink analysis = mr_analysis_sink(outputs->analysis);

    for (int i = 0; i < MR_FORMAT_COUNT; i++)
        if (outputs->streams[i])
            assert_int_equal(mr_formats[i].stream->take(outputs->streams[i], event), 0);
    return analysis.take(analysis.context, event);
}

static struct mr_sink begin_outputs(struct outputs *outputs)
{
    assert_int_equal(mr_analysis_new(&outputs->analysis), 0);
    for (int i = 0; i < MR_FORMAT_COUNT; i++)
        if (mr_formats[i].stream)
            outputs->streams[i] = mr_formats[i].stream->create(&outputs->texts[i]);
    return (struct mr_sink){take_event, outputs};
}

static void finish_outputs(struct outputs *outputs)
{
    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    const struct mr_style style = {.columns = 100};

    assert_int_equal(mr_analysis_report(outputs->analysis, &report), 0);
    for (int i = 0; i < MR_FORMAT_COUNT; i++) {
        const struct mr_format *format = &mr_formats[i];

        if (format->stream) {
            while (format->stream->finish(outputs->streams[i], &report) > 0)
                continue;
        } else if (format->report) {
            format->report(&outputs->texts[i], &style, &report);
        } else {
            format->runs(&outputs->texts[i], &style,
                         &(struct mr_runs){.items = &report, .count = 1});
        }
    }
}

static void free_outputs(struct outputs *outputs)
{
    mr_analysis_freep(&outputs->analysis);
    for (int i = 0; i < MR_FORMAT_COUNT; i++) {
        if (outputs->streams[i])
            mr_formats[i].stream->destroy(outputs->streams[i]);
        mr_buffer_free(&outputs->texts[i]);
    }
}

static void assert_same_text(const char *format, const char *live, const char *replayed)
{
    size_t at = 0;

    while (live[at] && live[at] == replayed[at])
        at++;
    if (live[at] == replayed[at])
        return;
    at -= MR_MIN(at, 100);
    fail_msg("in %s, the run has\n%.200s\nand the replay has\n%.200s", format, live + at,
             replayed + at);
}

static struct file new_file(void)
{
    struct file file = {.fd = memfd_create("recording", MFD_CLOEXEC)};

    (void)snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.fd);
    return file;
}

static struct random_run any_run(struct chance *chance)
{
    struct random_run options = {.steps = (unsigned)chance_below(chance, 500)};

    options.gaps = chance_one_in(chance, 2);
    options.raw_names = chance_one_in(chance, 4);
    return options;
}

/* `replay` is given the same choices as the live run, and sends what it reads back to the sink. */
static void compare_with_live(struct chance *chance,
                              void (*replay)(struct random_run options, struct chance *chance,
                                             struct mr_sink sink))
{
    MR_CLEANUP(free_outputs) struct outputs live = {0};
    MR_CLEANUP(free_outputs) struct outputs replayed = {0};
    const struct random_run options = any_run(chance);
    struct chance again = *chance;

    kinds_sent |= random_run_send(options, chance, begin_outputs(&live));
    replay(options, &again, begin_outputs(&replayed));
    finish_outputs(&live);
    finish_outputs(&replayed);
    assert_non_null(strstr(live.texts[MR_FORMAT_JSON].data, "\"complete\":\ttrue"));

    /* A recording has U+FFFD for a byte that is not UTF-8, as JSON does. Text shows its value. */
    for (int i = 0; i < MR_FORMAT_COUNT; i++)
        if (!options.raw_names || i == MR_FORMAT_JSON)
            assert_same_text(mr_formats[i].name, mr_buffer_text(&live.texts[i]),
                             mr_buffer_text(&replayed.texts[i]));
}

static int write_to_file(void *file, const char *bytes, size_t length)
{
    return mr_io_write_all(((struct file *)file)->fd, bytes, length);
}

static void replay_one_file(struct random_run options, struct chance *chance, struct mr_sink sink)
{
    struct file file = new_file();
    MR_CLEANUP(mr_recording_writer_free)
    struct mr_recording_writer writer = {.outlet = {write_to_file, &file}};
    struct mr_error error;

    random_run_send(options, chance, mr_recording_writer_sink(&writer));
    if (mr_recording_read(file.path, sink, &error) < 0)
        fail_msg("%s", error.message);
    mr_closep(&file.fd);
}

/* Each segment is read back as soon as it has ended. */
struct rotation {
    struct chance chance;
    struct mr_segment_writer writer;
    struct file file;
    struct mr_splice splice;
};

static void read_segment(struct rotation *rotation)
{
    struct mr_error error;

    mr_segment_writer_end(&rotation->writer);
    if (mr_recording_read_segment(rotation->file.path, &rotation->splice, &error) < 0)
        fail_msg("%s", error.message);
    mr_closep(&rotation->file.fd);
}

static int rotate(void *context, const struct mr_event *event)
{
    struct rotation *rotation = context;
    const bool first = event->kind == MR_EVENT_START;

    if (mr_segment_writer_can_begin(&rotation->writer, event) &&
        (first || chance_one_in(&rotation->chance, 20))) {
        if (!first)
            read_segment(rotation);
        rotation->file = new_file();
        assert_int_equal(mr_segment_writer_begin(
                             &rotation->writer, (struct mr_outlet){write_to_file, &rotation->file}),
                         0);
    }
    return mr_segment_writer_take(&rotation->writer, event);
}

static void replay_segments(struct random_run options, struct chance *chance, struct mr_sink sink)
{
    struct rotation rotation = {.chance = {~chance->state}, .splice.sink = sink};

    random_run_send(options, chance, (struct mr_sink){rotate, &rotation});
    read_segment(&rotation);
    mr_segment_writer_free(&rotation.writer);
    mr_splice_free(&rotation.splice);
}

static void try_one_file(struct chance *chance)
{
    compare_with_live(chance, replay_one_file);
}

static void try_segments(struct chance *chance)
{
    compare_with_live(chance, replay_segments);
}

/* JSON rounds areas and rates. */
static void assert_same_figures(const struct mr_report *live, const struct mr_report *saved,
                                struct mr_figure figure, int count)
{
    for (int i = 0; i < count * MR_STATISTIC_COUNT; i++) {
        figure.index = i / MR_STATISTIC_COUNT;
        figure.statistic = (enum mr_statistic)(i % MR_STATISTIC_COUNT);

        const double a = mr_report_figure(live, &figure), b = mr_report_figure(saved, &figure);
        if (isnan(a) != isnan(b) || fabs(a - b) > 1e-12 * fabs(a))
            fail_msg("the run has %.17g, and its saved report %.17g", a, b);
    }
}

static void try_saved_report(struct chance *chance)
{
    MR_CLEANUP(mr_analysis_freep) struct mr_analysis *analysis = NULL;
    MR_CLEANUP(mr_report_free) struct mr_report live = {0};
    MR_CLEANUP(mr_runs_free) struct mr_runs saved = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer json = {0};
    struct file file = new_file();
    struct mr_error error;

    assert_int_equal(mr_analysis_new(&analysis), 0);
    random_run_send(any_run(chance), chance, mr_analysis_sink(analysis));
    assert_int_equal(mr_analysis_report(analysis, &live), 0);
    assert_int_equal(mr_output_report_json(&json, &live), 0);
    assert_int_equal(mr_io_write_all(file.fd, json.data, json.length), 0);
    if (mr_results_read(&saved, file.path, &error) < 0)
        fail_msg("%s", error.message);
    mr_closep(&file.fd);

    for (size_t i = 0; i <= live.phases.count; i++) {
        struct mr_figure figure = {.subject = MR_SUBJECT_METRIC};

        if (i < live.phases.count)
            memcpy(figure.phase, live.phases.items[i].name, sizeof(figure.phase));
        assert_same_figures(&live, saved.items, figure, MR_METRIC_COUNT);
        figure.subject = MR_SUBJECT_CATEGORY;
        assert_same_figures(&live, saved.items, figure, MR_CATEGORY_COUNT);
    }
}

static void a_replay_equals_the_run_in_every_format(void **state)
{
    (void)state;
    chance_try(40, try_one_file);
    assert_int_equal(kinds_sent, RANDOM_RUN_EVERY_KIND);
}

static void so_does_a_replay_of_segments_wherever_they_begin(void **state)
{
    (void)state;
    chance_try(40, try_segments);
}

static void a_saved_report_has_the_figures_of_the_run(void **state)
{
    (void)state;
    chance_try(40, try_saved_report);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CHANCE_TEST(a_replay_equals_the_run_in_every_format),
        CHANCE_TEST(so_does_a_replay_of_segments_wherever_they_begin),
        CHANCE_TEST(a_saved_report_has_the_figures_of_the_run),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
