/* Writes a run as segments, each of them a whole recording. The caller says when one begins. */
#pragma once

#include "model/event.h"
#include "recording/segment_recap.h"
#include "recording/writer.h"

/* Zero it to start. */
struct mr_segment_writer {
    struct mr_recording_writer *writer; /* NULL between segments */
    struct mr_segment_mark mark;        /* of the latest segment */
    struct mr_start start;
    struct mr_target target; /* it owns the command */
    struct mr_recap recap;
    int64_t now;
    bool started;
};

/* A segment can begin with the start, and with an event that is later than the one before. */
bool mr_segment_writer_can_begin(const struct mr_segment_writer *writer,
                                 const struct mr_event *next);

/* Ends the segment under way. The new one restates the run so far. 0, or as the next function. */
int mr_segment_writer_begin(struct mr_segment_writer *writer, struct mr_outlet outlet);

/* Give it every event, also between segments. -ENOMEM or the outlet's error ends the segment. */
int mr_segment_writer_take(struct mr_segment_writer *writer, const struct mr_event *event);

void mr_segment_writer_end(struct mr_segment_writer *writer); /* writes what was held back */
void mr_segment_writer_free(struct mr_segment_writer *writer);
