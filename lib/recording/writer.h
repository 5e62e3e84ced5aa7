/* Writes a run's events as a recording: see memrecorder-recording(5). */
#pragma once

#include "model/event.h"
#include "recording/format.h"

struct mr_recording_writer;

/* `fd` stays the caller's. Nothing is written before the start event. 0 or -ENOMEM. */
int mr_recording_writer_new(struct mr_recording_writer **writer, int fd);

/* Where whole lines go, in place of a file. `write` returns 0 or a negative errno. */
struct mr_outlet {
    int (*write)(void *context, const char *bytes, size_t length);
    void *context;
};

/* The same for one segment of a run: see segment.h. */
int mr_recording_writer_new_segment(struct mr_recording_writer **writer,
                                    const struct mr_segment_mark *mark, struct mr_outlet outlet);

/*
 * The sink writes whole lines. It holds back only light samples, for less than an interval and
 * less than a second, so a kill loses no more than that; the end event leaves nothing behind.
 * Once a write has failed, it writes no more and returns that error for every event.
 */
struct mr_sink mr_recording_writer_sink(struct mr_recording_writer *writer);

/* Writes what was held back, if it can. */
void mr_recording_writer_freep(struct mr_recording_writer **writer);
