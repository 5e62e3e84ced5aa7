/* The formats that a recording can be turned into. */
#pragma once

#include "analyze/report.h"
#include "output/style.h"

/* Appends to `out` as events come. The caller may drain `out` between them. */
struct mr_stream_format {
    void *(*create)(struct mr_buffer *out); /* NULL when memory is out */
    int (*take)(void *state, const struct mr_event *event);
    int (*finish)(void *state); /* after the events, again while it returns 1; or negative errno */
    void (*destroy)(void *state);
};

/* A format is made from the events, from the report, or from both in that order. */
struct mr_format {
    const char *name;
    const char *extension;
    const struct mr_stream_format *stream;
    void (*report)(struct mr_buffer *out, const struct mr_style *style,
                   const struct mr_report *report);
};

enum mr_format_id {
    MR_FORMAT_TEXT,
    MR_FORMAT_JSON,
    MR_FORMAT_CSV,
    MR_FORMAT_COUNT,
};

extern const struct mr_format mr_formats[MR_FORMAT_COUNT];

/* The format that a file's name suggests; text if it suggests none. */
const struct mr_format *mr_format_for_path(const char *path);
