/* Plays a recording or its segments back as the events that made it. */
#pragma once

#include "base/error.h"
#include "base/input/lines.h"
#include "model/event.h"
#include "recording/format.h"
#include "recording/segment.h"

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

/* Tells whether a file that starts with this line is meant as a recording, of any version. */
bool mr_recording_is_header(const char *line);

/* As mr_recording_read(), for an open file whose `header` the caller has just read. */
int mr_recording_read_lines(struct mr_lines *lines, struct mr_line header, struct mr_sink sink,
                            struct mr_error *error);

/* As mr_recording_read(), for the next of several segments. */
int mr_recording_read_segment(const char *path, struct mr_splice *splice, struct mr_error *error);

/* Reads no further than the header. */
int mr_recording_read_mark(const char *path, struct mr_segment_mark *mark, struct mr_error *error);

struct mr_segment_file {
    char *path;
    struct mr_segment_mark mark;
};

/* The files of one run. Zero it to start. */
struct mr_segments {
    struct mr_segment_file *items; /* in order */
    size_t count, capacity;
    char *latest; /* the run's folder, if a target's was given */
    size_t runs;  /* in that target's folder */
};

/* Returns true for a run's folder, which holds segments, and for a target's, which holds runs. */
bool mr_segments_are_in(const char *path);

/*
 * Lists the segments in `paths`, which ends with NULL and names folders, or files in any order.
 * From a target's folder it takes the latest run. It refuses segments of different runs, one that
 * is given twice, and a recording that is not a segment.
 */
int mr_segments_find(struct mr_segments *segments, char *const paths[], struct mr_error *error);

/* As mr_recording_read(). A segment that has been deleted meanwhile is a missing one. */
int mr_segments_read(const struct mr_segments *segments, struct mr_sink sink,
                     struct mr_error *error);

void mr_segments_free(struct mr_segments *segments);
