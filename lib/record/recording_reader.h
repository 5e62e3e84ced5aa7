/* Plays a recording back as the events that made it: see memrecorder-recording(5). */
#pragma once

#include "base/lines.h"
#include "model/event.h"

/*
 * Gives each event of the file ("-" is standard input) to `sink`. The file is not trusted: the
 * sink sees a start first, then times that never go back, and only slots that are in use. A file
 * that was cut off is no error: it just has no end event.
 *
 * On failure `error` is always set: "PATH:LINE: cause" with -EBADMSG for what is not a valid
 * recording. An error of the sink's is returned as it is.
 */
int mr_recording_read(const char *path, struct mr_sink sink, struct mr_error *error);

/* The same for a file that is open, and has given no line yet. */
int mr_recording_read_lines(struct mr_lines *lines, struct mr_sink sink, struct mr_error *error);
