/* Finds the segments of one run, and plays them back as one recording. */
#pragma once

#include "base/error.h"
#include "model/event.h"
#include "recording/segment_mark.h"

struct mr_segment_file {
    char *path;
    struct mr_segment_mark mark;
};

/* Zero it to start. */
struct mr_segments {
    struct mr_segment_file *items; /* in order */
    size_t count, capacity;
    char *latest; /* the run's folder, if a target's was given */
    size_t runs;  /* in that target's folder */
};

/* True for a run's folder, which has segments, and for a target's, which has such folders. */
bool mr_segments_are_in(const char *path);

/*
 * `paths` ends with NULL, and has files in any order or folders. Of a target's folder it takes the
 * latest run. Refuses segments of different runs, one given twice, and a recording that is none.
 */
int mr_segments_find(struct mr_segments *segments, char *const paths[], struct mr_error *error);

/* As mr_recording_read(). A segment that has been deleted meanwhile is a missing one. */
int mr_segments_read(const struct mr_segments *segments, struct mr_sink sink,
                     struct mr_error *error);

void mr_segments_free(struct mr_segments *segments);
