/*
 * The results of `disclaim`, `trim` and `bench`, as text and as JSON. Each function
 * appends to `out`. One that returns an int appends a whole document, and returns 0 or -ENOMEM.
 */
#pragma once

#include "disclaim/once.h"
#include "output/format.h"
#include "trim/trim.h"

void mr_output_disclaim_text(struct mr_buffer *out, const struct mr_disclaim_result *result,
                             const struct mr_style *style);
int mr_output_disclaim_json(struct mr_buffer *out, const struct mr_disclaim_result *result);

/* The text leaves out why it failed, which is the caller's error message. */
void mr_output_trim_text(struct mr_buffer *out, const struct mr_trim_result *result,
                         const struct mr_style *style);
int mr_output_trim_json(struct mr_buffer *out, const struct mr_trim_result *result);

/* Repeated runs of one command. Zero it to start. */
struct mr_bench {
    const char *command;      /* as it was typed; not owned */
    struct mr_runs runs;      /* without the warm-up runs */
    struct mr_buffer reports; /* the same as JSON documents, with commas between them */
    size_t warmup_runs;
    bool complete; /* every run that was asked for was made */
    struct mr_warnings warnings;
};

/* Takes over `report`, whose document is `json`, and zeroes it. Returns 0 or -ENOMEM. */
int mr_bench_add(struct mr_bench *bench, struct mr_report *report, const char *json);
void mr_bench_free(struct mr_bench *bench);

/* Writes a title, and each main figure's mean, deviation and range. `number` counts from 1. */
void mr_output_bench_text(struct mr_buffer *out, const struct mr_style *style,
                          const struct mr_bench *bench, size_t number);

int mr_output_bench_json(struct mr_buffer *out, const struct mr_bench *bench);
