/* Writes a run's events as a recording: see memrecorder-recording(5). */
#pragma once

#include "model/event.h"

struct mr_recording_writer;

/* `fd` stays the caller's. Nothing is written before the start event. 0 or -ENOMEM. */
int mr_recording_writer_new(struct mr_recording_writer **writer, int fd);

/*
 * The sink writes whole lines. It holds back only light samples, for less than an interval and
 * less than a second, so a kill loses no more than that; the end event leaves nothing behind.
 * Once a write has failed, it writes no more and returns that error for every event.
 */
struct mr_sink mr_recording_writer_sink(struct mr_recording_writer *writer);

/* Writes what was held back, if it can. */
void mr_recording_writer_freep(struct mr_recording_writer **writer);
