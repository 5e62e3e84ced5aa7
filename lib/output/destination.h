/* Where a result goes: a path, or "-" for standard output. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

bool mr_destination_is_stdout(const char *path); /* "-" or /dev/stdout; false for NULL */

/*
 * Returns 0 if the path can be written, -EBUSY if a draft of any process has it, or another
 * negative errno. It leaves no trace, so that it can be called before a long run.
 */
int mr_destination_check(const char *path, struct mr_error *error);

/* Returns whether both paths name one regular file, now or once it has been created. */
bool mr_destination_same(const char *a, const char *b);

/* Returns whether a write would replace the content of a regular file. `path` may be NULL. */
bool mr_destination_has_content(const char *path);

enum mr_content {
    MR_CONTENT_OTHER, /* nothing, or any text or JSON that is none of those below */
    MR_CONTENT_RECORDING,
    MR_CONTENT_COMPARISON, /* in JSON */
    MR_CONTENT_RESULT,     /* any other result in JSON */
};

/*
 * Checks that an output that `writes` such content may replace the file. Returns its content, or
 * -EEXIST if that is a program, binary data, a file that memrecorder only reads, or a recording
 * that the output does not make again.
 */
int mr_destination_may_replace(const char *path, enum mr_content writes, struct mr_error *error);

/*
 * Output that arrives whole or not at all. A regular file is written beside its place and renamed
 * by the commit; devices, pipes and files in a folder that is not writable are written in place.
 * A regular file is locked for as long as the draft is open, and a second draft gets -EBUSY.
 */
struct mr_draft;

/* `path` must outlive the draft. */
int mr_draft_open(struct mr_draft **draft, const char *path, struct mr_error *error);
int mr_draft_write(struct mr_draft *draft, const void *bytes, size_t length,
                   struct mr_error *error);

/* Puts the file in place before it is complete, so that it can be read while it grows. */
int mr_draft_publish(struct mr_draft *draft, struct mr_error *error);

int mr_draft_commit(struct mr_draft *draft, struct mr_error *error);
void mr_draft_closep(struct mr_draft **draft); /* discards what was not published or committed */
