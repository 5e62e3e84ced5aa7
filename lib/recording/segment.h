/*
 * A long run is stored as segments. Each is a whole recording that begins by restating the run's
 * state, so that it can be read after the earlier ones are deleted.
 */
#pragma once

#include "model/allocations.h"
#include "model/event.h"
#include "recording/format.h"
#include "recording/writer.h"

struct mr_process_state {
    char *name; /* NULL if the slot is free */
    pid_t pid;
    bool was_read, was_walked;
    uint64_t rss, swap, pss;
};

/* The state that a run's later events depend on. Its size does not grow with the run's length. */
struct mr_run_state {
    struct {
        struct mr_process_state *items; /* by slot */
        size_t count, capacity;
    } processes;
    struct mr_warnings warnings;
    char *phase;
    bool has_heavy, has_round, has_cgroup;
    struct mr_heavy heavy;
    struct mr_cgroup_sample cgroup;
    struct mr_round round; /* the page locations of the latest round */
    struct mr_origins *origins;
    struct mr_allocations tracker; /* without accounts */
    struct {
        struct mr_account *items; /* by origin */
        size_t count, capacity;
    } accounts;
};

/* Writes a run as segments. The caller says when one begins. Zero it to start. */
struct mr_segment_writer {
    struct mr_recording_writer file;
    bool in_segment;             /* false between segments */
    struct mr_segment_mark mark; /* of the latest segment */
    struct mr_start start;
    struct mr_target target; /* it owns the command */
    struct mr_run_state state;
    int64_t now;
    bool started;
};

/* A segment can begin with the start, and with an event that is later than the one before. */
bool mr_segment_writer_can_begin(const struct mr_segment_writer *writer,
                                 const struct mr_event *next);

/* Ends the segment under way and begins another. It fails as mr_segment_writer_take() does. */
int mr_segment_writer_begin(struct mr_segment_writer *writer, struct mr_outlet outlet);

/*
 * Call it for every event, even between segments. -ENOMEM or the outlet's error ends the segment.
 */
int mr_segment_writer_take(struct mr_segment_writer *writer, const struct mr_event *event);

void mr_segment_writer_end(struct mr_segment_writer *writer); /* writes what was held back */
void mr_segment_writer_free(struct mr_segment_writer *writer);

/*
 * A splice makes one run of the events of its segments. It drops what a segment restates, makes the
 * sizes absent where a segment is missing, and counts time from the first segment that it is given.
 * Zero it and set `sink` to start.
 */
struct mr_splice {
    struct mr_sink sink;
    struct mr_segment_mark mark; /* of the segment under way */
    bool started, ended;
    bool restating;           /* the segment has had no new event yet */
    bool has_sent_event;      /* an event other than the start has been sent */
    int64_t origin, now;      /* on the run's clock: the first time sent, and the latest */
    struct mr_run_state sent; /* what the sink knows */
    struct mr_run_state restated;
};

/* Returns the sink for the next segment's events. A whole recording's events pass unchanged. */
struct mr_sink mr_splice_enter(struct mr_splice *splice, const struct mr_segment_mark *mark);

void mr_splice_free(struct mr_splice *splice);
