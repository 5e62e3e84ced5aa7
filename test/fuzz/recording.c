/* A recording, or several segments, through the analysis to every format. */
#include "analyze/analysis.h"
#include "analyze/budget.h"
#include "output/format.h"
#include "recording/format.h"
#include "recording/reader.h"
#include "support/formats.h"
#include "support/fuzz.h"

struct replay {
    struct mr_analysis *analysis;
    void *streams[MR_FORMAT_COUNT];
    struct mr_buffer outs[MR_FORMAT_COUNT];
    bool started, ended;
    int64_t time;
};

static void replay_free(struct replay *replay)
{
    for (size_t i = 0; i < MR_FORMAT_COUNT; i++) {
        if (replay->streams[i])
            mr_formats[i].stream->destroy(replay->streams[i]);
        mr_buffer_free(&replay->outs[i]);
    }
    mr_analysis_freep(&replay->analysis);
}

static int take(void *context, const struct mr_event *event)
{
    struct replay *replay = context;
    const struct mr_sink analysis = mr_analysis_sink(replay->analysis);

    assert(replay->started == (event->kind != MR_EVENT_START) && !replay->ended);
    assert(event->time >= replay->time);
    replay->started = true;
    replay->ended = event->kind == MR_EVENT_END;
    replay->time = event->time;

    assert(analysis.take(analysis.context, event) == 0);
    for (size_t i = 0; i < MR_FORMAT_COUNT; i++)
        assert(!replay->streams[i] || mr_formats[i].stream->take(replay->streams[i], event) == 0);
    return 0;
}

static bool play(struct replay *replay, const uint8_t *data, size_t size)
{
    MR_CLEANUP(mr_splice_free) struct mr_splice splice = {.sink = {take, replay}};
    struct mr_error error = {0};

    if (!memchr(data, '\f', size))
        return fuzz_accepted(mr_recording_read(fuzz_file(data, size), splice.sink, &error), &error);

    /* Segments come as mr_segments_find() leaves them: in order, and of one run. */
    struct mr_segment_mark last = {0}, mark;
    for (const char *path; !splice.ended && (path = fuzz_next_file(&data, &size)); last = mark) {
        if (!fuzz_accepted(mr_recording_read_mark(path, &mark, &error), &error) ||
            mark.number <= last.number)
            return false;
        if (!fuzz_accepted(mr_recording_read_segment(path, &splice, &error), &error))
            return false;
    }
    return true;
}

static void judge(struct mr_report *report)
{
    struct mr_budgets limits = {0};

    assert(mr_budgets_add(&limits, "rss.peak=1G", NULL) == 0);
    assert(mr_budgets_add(&limits, "load:heap.mean=1M", NULL) == 0);
    assert(mr_budgets_judge(&limits, report) >= 0);
    free(limits.items);
}

static void write_report(struct replay *replay, const struct mr_report *report,
                         const struct mr_style *style)
{
    for (enum mr_format_id id = 0; id < MR_FORMAT_COUNT; id++) {
        const struct mr_format *format = &mr_formats[id];
        int result = format->stream != NULL;

        while (result > 0)
            result = format->stream->finish(replay->streams[id], report);
        assert(result == 0);
        if (format->report)
            format->report(&replay->outs[id], style, report);
        if (format->stream || format->report)
            fuzz_check_format(id, &replay->outs[id]);
    }
}

static void write_difference(const struct mr_report *report, const struct mr_style *style)
{
    MR_CLEANUP(mr_difference_free) struct mr_difference difference = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};
    const struct mr_moment base = {"base", report, 0}, new = {"new", report, MR_RUN_END};

    assert(mr_difference_of_moments(&difference, base, new) == 0);
    mr_output_difference_text(&out, style, &difference, &report->warnings);
    fuzz_check_text(&out);
    mr_output_difference_json(&out, &difference, &report->warnings);
    fuzz_check_json(&out);
}

static void check_stats(const struct mr_stats *stats)
{
    assert(!stats->measured || (stats->p50 <= stats->p95 && stats->p95 <= stats->peak));
    assert(!stats->measured || (stats->last <= stats->peak && stats->area >= 0));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    MR_CLEANUP(replay_free) struct replay replay = {0};
    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    const struct mr_style style = {.columns = 25 + (int)(size % 128), .unicode = size % 2};

    assert(mr_analysis_new(&replay.analysis) == 0);
    for (size_t i = 0; i < MR_FORMAT_COUNT; i++) {
        if (mr_formats[i].stream)
            replay.streams[i] = mr_formats[i].stream->create(&replay.outs[i]);
    }
    if (!play(&replay, data, size))
        return 0;

    assert(mr_analysis_report(replay.analysis, &report) == 0);
    assert(report.complete == replay.ended);
    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        check_stats(&report.footprint.metrics[i]);
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        check_stats(&report.footprint.categories[i].rss);
    if (size % 4 == 0)
        judge(&report);
    write_report(&replay, &report, &style);
    fuzz_write_runs(&(struct mr_runs){.items = &report, .count = 1}, &style);
    if (report.allocations.mode != MR_TRACK_OFF && report.phases.count > 0)
        write_difference(&report, &style);
    return 0;
}
