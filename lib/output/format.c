#include "output/format.h"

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
    [MR_FORMAT_GITHUB_BENCHMARK] = {"github-benchmark", .needs_sound_runs = true,
                                    .runs = mr_output_runs_github},
    [MR_FORMAT_HTML] = {"html", ".html", .shows_warnings = true, .stream = &mr_html_format,
                        .comparison = mr_output_comparison_html},
    [MR_FORMAT_SVG] = {"svg", ".svg", .stream = &mr_svg_format,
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
