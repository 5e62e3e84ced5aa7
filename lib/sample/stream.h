/* The sending end of a run's events: it stamps them, and sends each warning once. */
#pragma once

#include "model/event.h"

/* Zero it and set `sink` to start. */
struct mr_stream {
    struct mr_sink sink;
    int64_t time;    /* the stamp of the next events, since the start */
    int failure;     /* the sink's first error */
    int64_t sent_at; /* the time of the last event */
    bool muted;      /* events are dropped */
    struct mr_warnings warned;
};

void mr_stream_send(struct mr_stream *stream, struct mr_event event);

/* Gives the event an earlier time than the present, but not one before the last event's. */
void mr_stream_send_late(struct mr_stream *stream, struct mr_event event, int64_t time);
void mr_stream_warn(struct mr_stream *stream, const char *code, const char *format, ...)
    MR_PRINTF(3, 4);

/* Sends the warnings that a worker has gathered, and frees them. */
void mr_stream_move_warnings(struct mr_stream *stream, struct mr_warnings *warnings);

void mr_stream_free(struct mr_stream *stream);
