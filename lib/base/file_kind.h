/* Tells users' files apart by their first lines, so that an error can name a mix-up. */
#pragma once

#include "base/lines.h"

/* What a reader forgives around a pasted file: a prompt, sudo's question, a title. */
#define MR_STRAY_LINES_MAX 4

/* The most other text, such as a mail or a log, above a pasted smaps or javacore. */
#define MR_TEXT_LINES_MAX 10000

enum mr_file_kind {
    MR_FILE_EMPTY,
    MR_FILE_TEXT, /* none of the kinds below */
    MR_FILE_JSON, /* likewise */
    MR_FILE_SMAPS,
    MR_FILE_JAVACORE,
    MR_FILE_RULES,
    MR_FILE_CONFIG,
    MR_FILE_RECORDING,
    MR_FILE_REPORT,
    MR_FILE_BENCH,
    MR_FILE_SNAPSHOT,
    MR_FILE_COMPARISON,
    MR_FILE_KIND_COUNT
};

/*
 * Before the first line is read: returns the kind. -EBADMSG for what no reader takes: binary data,
 * a pretty-printed recording, and our own JSON in an array.
 */
int mr_file_kind_detect(struct mr_lines *lines, struct mr_error *error);

/* 0, unless the file is clearly of another kind. Empty and unknown files are left to the reader. */
int mr_file_kind_expect(struct mr_lines *lines, enum mr_file_kind wanted, struct mr_error *error);

/* Sets "this is KIND, not WANTED" and what reads that kind, and returns -EBADMSG. */
int mr_file_kind_refuse(const struct mr_lines *lines, enum mr_file_kind kind, const char *wanted,
                        struct mr_error *error);

/* Where the JSON starts in `text`, below any stray lines; or NULL. */
const char *mr_file_kind_find_json(const char *text);
