/*
 * The formats that a result can be written in. Every writer appends to `out`, and `out->failed`
 * tells whether memory ran out. One that returns an int also returns 0 or -ENOMEM.
 */
#pragma once

#include "analyze/chart/chart.h"
#include "analyze/compare/compare.h"
#include "model/snapshot.h"
#include "output/style.h"
#include "output/summary.h"

/* Appends to `out` as events come, or at the end. The caller may drain `out` between calls. */
struct mr_stream_format {
    void *(*create)(struct mr_buffer *out); /* NULL when memory is out */
    int (*take)(void *state, const struct mr_event *event);

    /* Call it after the events, and again while it returns 1. It may return a negative errno. */
    int (*finish)(void *state, const struct mr_report *report);
    void (*destroy)(void *state);
};

/* Only text uses the style. */
typedef void mr_report_writer(struct mr_buffer *out, const struct mr_style *style,
                              const struct mr_report *report);
typedef void mr_runs_writer(struct mr_buffer *out, const struct mr_style *style,
                            const struct mr_runs *runs);
typedef void mr_comparison_writer(struct mr_buffer *out, const struct mr_style *style,
                                  const struct mr_comparison *comparison);

typedef void mr_chart_writer(struct mr_buffer *out, const struct mr_report *report,
                             const struct mr_chart *chart);

/* A writer is NULL where the format makes no sense. */
struct mr_format {
    const char *name;
    const char *extension; /* NULL if no file name suggests it */
    bool needs_sound_runs; /* The format cannot mark the figures of a run that failed. */
    bool shows_warnings;   /* If not, the caller prints the warnings. */

    /* A recording is written by the first of these three that is not NULL. */
    const struct mr_stream_format *stream;
    mr_report_writer *report;
    mr_runs_writer *runs;

    mr_comparison_writer *comparison;
};

enum mr_format_id {
    MR_FORMAT_TEXT,
    MR_FORMAT_JSON,
    MR_FORMAT_CSV,
    MR_FORMAT_MARKDOWN,
    MR_FORMAT_JUNIT,
    MR_FORMAT_PERFETTO,
    MR_FORMAT_BENCHER,
    MR_FORMAT_BENCHER_V1,
    MR_FORMAT_GITHUB_BENCHMARK,
    MR_FORMAT_HTML,
    MR_FORMAT_SVG,
    MR_FORMAT_FOLDED,
    MR_FORMAT_COUNT,
};

extern const struct mr_format mr_formats[MR_FORMAT_COUNT];

/* Returns the format that has the path's extension, or else text. */
const struct mr_format *mr_format_for_path(const char *path);

enum mr_result_kind {
    MR_RESULT_RECORDING,
    MR_RESULT_RUNS, /* one or more, without their samples */
    MR_RESULT_COMPARISON,
};

bool mr_format_shows(const struct mr_format *format, enum mr_result_kind kind);

/* The writers in the table. Each format is a file in formats/. */

extern const struct mr_stream_format mr_csv_format, mr_perfetto_format;
mr_report_writer mr_output_report_text;
mr_chart_writer mr_output_report_html, mr_output_report_svg;
mr_runs_writer mr_output_runs_markdown, mr_output_runs_junit, mr_output_runs_bencher,
    mr_output_runs_bencher_v1, mr_output_runs_github;
mr_comparison_writer mr_output_comparison_text, mr_output_comparison_json,
    mr_output_comparison_markdown, mr_output_comparison_junit, mr_output_comparison_html,
    mr_output_comparison_svg;

int mr_output_report_json(struct mr_buffer *out, const struct mr_report *report);

/* Writes a line for each stack, or in summary mode each library, as at the end of `phase`. */
void mr_output_folded(struct mr_buffer *out, const struct mr_allocation_report *allocations,
                      size_t phase, enum mr_holding weight);

/* Results that have only text and JSON */

/* `tracked` has the process's allocations and nothing else. It and `note` may be NULL. */
void mr_output_snapshot_text(struct mr_buffer *out, const struct mr_style *style,
                             const struct mr_snapshot *snapshot, const struct mr_report *tracked,
                             const char *note);
int mr_output_snapshot_json(struct mr_buffer *out, const struct mr_snapshot *snapshot,
                            const struct mr_report *tracked);

/* Lists every range by address. Like neighbours share a line, and labels are never cut. */
void mr_output_ranges_text(struct mr_buffer *out, const struct mr_style *style,
                           const struct mr_ranges *ranges);

void mr_output_difference_text(struct mr_buffer *out, const struct mr_style *style,
                               const struct mr_difference *difference,
                               const struct mr_warnings *warnings);
void mr_output_difference_json(struct mr_buffer *out, const struct mr_difference *difference,
                               const struct mr_warnings *warnings);
