/* Plays a recording back as the events that made it: see memrecorder-recording(5). */
#pragma once

#include "base/lines.h"
#include "recording/segment_splice.h"

/*
 * Gives each event of the file ("-" is standard input) to `sink`. The file is not trusted: the
 * sink sees a start first, then times that never go back, and only slots that are in use. A file
 * that was cut off is no error: it just has no end event. A segment is read as if its run
 * began with it.
 *
 * On failure `error` is always set: "PATH:LINE: cause" with -EBADMSG for what is not a valid
 * recording. An error of the sink's is returned as it is.
 */
int mr_recording_read(const char *path, struct mr_sink sink, struct mr_error *error);

/* The same for a file that is open, and has given no line yet. */
int mr_recording_read_lines(struct mr_lines *lines, struct mr_sink sink, struct mr_error *error);

/* The same for the next of several segments. */
int mr_recording_read_segment(struct mr_lines *lines, struct mr_splice *splice,
                              struct mr_error *error);

/* Reads no further than the header. */
int mr_recording_read_mark(const char *path, struct mr_segment_mark *mark, struct mr_error *error);
