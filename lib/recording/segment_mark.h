/* What makes a recording one segment of a longer run: see memrecorder-recording(5). */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MR_RUN_ID_BYTES 33

struct mr_segment_mark {
    char run[MR_RUN_ID_BYTES]; /* the same in all segments of a run, and in no others */
    uint32_t number;           /* from 1; 0 for a recording that is no segment */
    int64_t from; /* past the first segment, the events up to this time restate earlier ones */
};

/* By value, like mr_units_text. */
struct mr_segment_name {
    char text[32];
};

/* "000012.jsonl" */
struct mr_segment_name mr_segment_file_name(uint32_t number);

/* "000003-20261225T095626Z": the number keeps runs in order when the clock is set back. */
struct mr_segment_name mr_segment_folder_name(uint32_t number, int64_t unix_seconds);

/* The number in a name of exactly that form, or 0. */
uint32_t mr_segment_file_number(const char *name);
uint32_t mr_segment_folder_number(const char *name);
