/* Where a result goes: a path, or "-" for standard output. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

bool mr_destination_is_stdout(const char *path); /* "-" or /dev/stdout; false for NULL */

/* Would writing be allowed? It leaves no trace, so that it can be asked before a long run. */
int mr_destination_check(const char *path, struct mr_error *error);

/* Do both paths name one regular file, now or once it has been created? */
bool mr_destination_same(const char *a, const char *b);

/*
 * Output that arrives whole or not at all. A regular file is written beside its place and renamed
 * by the commit; devices, pipes and files in a folder that is closed to us are written in place.
 */
struct mr_draft;

/* `path` must outlive the draft. */
int mr_draft_open(struct mr_draft **draft, const char *path, struct mr_error *error);
int mr_draft_write(struct mr_draft *draft, const void *bytes, size_t length,
                   struct mr_error *error);

/*
 * For a stream, which is read while it grows: write its beginning to the descriptor, publish that,
 * and go on. The descriptor stays the draft's. 0 or a negative errno.
 */
int mr_draft_fd(const struct mr_draft *draft);
int mr_draft_publish(struct mr_draft *draft);

int mr_draft_commit(struct mr_draft *draft, struct mr_error *error);
void mr_draft_closep(struct mr_draft **draft); /* discards what was not committed */
