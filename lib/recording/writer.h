/* Writes a run's events as a recording: see memrecorder-recording(5). */
#pragma once

#include "base/json.h"
#include "model/event.h"
#include "recording/format.h"

/* The destination of a recording. `write` gets whole lines, and returns 0 or a negative errno. */
struct mr_outlet {
    int (*write)(void *context, const char *bytes, size_t length);
    void *context;
};

/* Zero it and set `outlet` to start. A segment also has `mark` set. The rest is private. */
struct mr_recording_writer {
    struct mr_outlet outlet;
    struct mr_segment_mark mark;
    int error;
    struct mr_buffer out; /* not written yet */
    bool in_batch;        /* `out` ends in an open line of light samples */
    int64_t now, written_at, sampled_at;
    int64_t longest_hold;

    /* This is the state that the file has so far. A line holds only what differs from it. */
    struct mr_recorded_slots slots;
    struct mr_heavy heavy;
    struct mr_recorded_regions regions;
    struct mr_allocations tracker; /* without accounts */
    struct mr_origins *origins;
    struct {
        uint32_t *items; /* each kept frame's number in the file, plus 1; or 0 */
        size_t count, capacity;
    } frame_numbers;
    uint32_t frame_count;
};

/*
 * The sink writes whole lines. It holds back only light samples, for less than an interval and
 * less than a second, so a kill loses no more than that; the end event leaves nothing behind.
 * Once a write has failed, it writes no more and returns that error for every event.
 */
struct mr_sink mr_recording_writer_sink(struct mr_recording_writer *writer);

/* Writes the samples that were held back, if it can, and leaves the writer zeroed. */
void mr_recording_writer_free(struct mr_recording_writer *writer);

/* The rest is for the writer's own files. This prints a size as KiB more than `before`, or null. */
void mr_writer_put_size(struct mr_buffer *out, const char *prefix, uint64_t bytes, uint64_t before);

void mr_writer_describe_fields(cJSON *line, const struct mr_line_field *fields, const void *record);

/* These finish a line that has its type and time. The last two return 0 or -ENOMEM. */
void mr_writer_put_heavy(struct mr_buffer *out, const struct mr_heavy *heavy,
                         struct mr_heavy *written);
void mr_writer_put_allocations(struct mr_recording_writer *writer,
                               const struct mr_allocations *allocations);
int mr_writer_describe_shifts(cJSON *line, const struct mr_shifts *shifts,
                              struct mr_recorded_regions *written);
int mr_writer_describe_origin(struct mr_recording_writer *writer, cJSON *line,
                              const struct mr_origin *origin);
