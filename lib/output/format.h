/* The formats that a result can be written in. */
#pragma once

#include "analyze/compare/comparison.h"
#include "output/style.h"

/* Appends to `out` as events come, or at the end. The caller may drain `out` between calls. */
struct mr_stream_format {
    void *(*create)(struct mr_buffer *out); /* NULL when memory is out */
    int (*take)(void *state, const struct mr_event *event);

    /* After the events, again while it returns 1; or negative errno. */
    int (*finish)(void *state, const struct mr_report *report);
    void (*destroy)(void *state);
};

/* A callback is NULL where the format makes no sense. `out->failed` tells if memory ran out. */
struct mr_format {
    const char *name;
    const char *extension; /* NULL if no file name suggests it */
    bool needs_sound_runs; /* it cannot mark a figure as one of a run that failed */
    bool shows_warnings;   /* if not, the caller tells the user */

    /* A recording is written by the first of these three that there is. */
    const struct mr_stream_format *stream;
    void (*report)(struct mr_buffer *out, const struct mr_style *style,
                   const struct mr_report *report);
    void (*runs)(struct mr_buffer *out, const struct mr_style *style, const struct mr_runs *runs);

    void (*comparison)(struct mr_buffer *out, const struct mr_style *style,
                       const struct mr_comparison *comparison);
};

enum mr_format_id {
    MR_FORMAT_TEXT,
    MR_FORMAT_JSON,
    MR_FORMAT_CSV,
    MR_FORMAT_MARKDOWN,
    MR_FORMAT_JUNIT,
    MR_FORMAT_PERFETTO,
    MR_FORMAT_BENCHER,
    MR_FORMAT_GITHUB_BENCHMARK,
    MR_FORMAT_HTML,
    MR_FORMAT_SVG,
    MR_FORMAT_FOLDED,
    MR_FORMAT_COUNT,
};

extern const struct mr_format mr_formats[MR_FORMAT_COUNT];

/* The format that a file's name suggests; text if it suggests none. */
const struct mr_format *mr_format_for_path(const char *path);

enum mr_result_kind {
    MR_RESULT_RECORDING,
    MR_RESULT_RUNS, /* one or more, without their samples */
    MR_RESULT_COMPARISON,
};

bool mr_format_shows(const struct mr_format *format, enum mr_result_kind kind);
