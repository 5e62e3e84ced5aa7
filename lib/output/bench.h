/* Repeated runs of one command, for people and as memrecorder.bench/1. */
#pragma once

#include "analyze/compare/runs.h"
#include "output/style.h"

/* Zero it to start. */
struct mr_bench {
    const char *command;      /* as it was typed; not owned */
    struct mr_runs runs;      /* without the warm-up runs */
    struct mr_buffer reports; /* the same as JSON documents, with commas between them */
    size_t warmup_runs;
    bool complete; /* every run that was asked for was made */
    struct mr_warnings warnings;
};

/* Takes over `report`, of which `json` is the document, and zeroes it. 0 or -ENOMEM. */
int mr_bench_add(struct mr_bench *bench, struct mr_report *report, const char *json);
void mr_bench_free(struct mr_bench *bench);

/* A title, then each main figure's mean, deviation and range. `number` counts from 1. */
void mr_output_bench_text(struct mr_buffer *out, const struct mr_style *style,
                          const struct mr_bench *bench, size_t number);

/* Appends a whole document: 0 or -ENOMEM. */
int mr_output_bench_json(struct mr_buffer *out, const struct mr_bench *bench);
