#include "output/format.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static void report_json(struct mr_buffer *out, const struct mr_style *style,
                        const struct mr_report *report)
{
    (void)style;
    mr_output_report_json(out, report);
}

static void report_folded(struct mr_buffer *out, const struct mr_style *style,
                          const struct mr_report *report)
{
    (void)style;
    mr_output_folded(out, &report->allocations, MR_RUN_END, MR_HELD_LIVE);
}

/* The page and the picture build a chart from the events, and are written at the end. */
struct chart_stream {
    struct mr_buffer *out;
    mr_chart_writer *write;
    struct mr_chart_builder builder;
};

static void *chart_stream_create(struct mr_buffer *out, mr_chart_writer *write)
{
    struct chart_stream *stream = malloc(sizeof(*stream));

    if (stream)
        *stream = (struct chart_stream){.out = out, .write = write};
    return stream;
}

static void *html_stream_create(struct mr_buffer *out)
{
    return chart_stream_create(out, mr_output_report_html);
}

static void *svg_stream_create(struct mr_buffer *out)
{
    return chart_stream_create(out, mr_output_report_svg);
}

static int chart_stream_add_event(void *state, const struct mr_event *event)
{
    struct chart_stream *stream = state;

    return mr_chart_builder_add_event(&stream->builder, event);
}

static int chart_stream_finish(void *state, const struct mr_report *report)
{
    struct chart_stream *stream = state;
    const int result = mr_chart_builder_finish(&stream->builder, report);

    if (result == 0)
        stream->write(stream->out, report, &stream->builder.chart);
    return result;
}

static void chart_stream_destroy(void *state)
{
    struct chart_stream *stream = state;

    mr_chart_builder_free(&stream->builder);
    free(stream);
}

static const struct mr_stream_format html_stream = {html_stream_create, chart_stream_add_event,
                                                    chart_stream_finish, chart_stream_destroy};
static const struct mr_stream_format svg_stream = {svg_stream_create, chart_stream_add_event,
                                                   chart_stream_finish, chart_stream_destroy};

const struct mr_format mr_formats[MR_FORMAT_COUNT] = {
    [MR_FORMAT_TEXT] = {"text", ".txt", .shows_warnings = true, .report = mr_output_report_text,
                        .comparison = mr_output_comparison_text},
    [MR_FORMAT_JSON] = {"json", ".json", .shows_warnings = true, .report = report_json,
                        .comparison = mr_output_comparison_json},
    [MR_FORMAT_CSV] = {"csv", ".csv", .stream = &mr_csv_format},
    [MR_FORMAT_MARKDOWN] = {"markdown", ".md", .shows_warnings = true,
                            .runs = mr_output_runs_markdown,
                            .comparison = mr_output_comparison_markdown},
    [MR_FORMAT_JUNIT] = {"junit", ".xml", .shows_warnings = true, .runs = mr_output_runs_junit,
                         .comparison = mr_output_comparison_junit},
    [MR_FORMAT_PERFETTO] = {"perfetto", ".trace", .stream = &mr_perfetto_format},
    [MR_FORMAT_BENCHER] = {"bencher", .needs_sound_runs = true, .runs = mr_output_runs_bencher},
    [MR_FORMAT_BENCHER_V1] = {"bencher-v1", .needs_sound_runs = true,
                              .runs = mr_output_runs_bencher_v1},
    [MR_FORMAT_GITHUB_BENCHMARK] = {"github-benchmark", .needs_sound_runs = true,
                                    .runs = mr_output_runs_github},
    [MR_FORMAT_HTML] = {"html", ".html", .shows_warnings = true, .stream = &html_stream,
                        .comparison = mr_output_comparison_html},
    [MR_FORMAT_SVG] = {"svg", ".svg", .stream = &svg_stream,
                       .comparison = mr_output_comparison_svg},
    [MR_FORMAT_FOLDED] = {"folded", ".folded", .report = report_folded},
};

const struct mr_format *mr_format_for_path(const char *path)
{
    const char *extension = strrchr(path, '.');

    for (size_t i = 0; extension && i < MR_FORMAT_COUNT; i++)
        if (mr_formats[i].extension && mr_text_same_name(extension, mr_formats[i].extension))
            return &mr_formats[i];
    return &mr_formats[MR_FORMAT_TEXT];
}

bool mr_format_shows(const struct mr_format *format, enum mr_result_kind kind)
{
    if (kind == MR_RESULT_COMPARISON)
        return format->comparison;
    return format->runs || (kind == MR_RESULT_RECORDING && (format->stream || format->report));
}
