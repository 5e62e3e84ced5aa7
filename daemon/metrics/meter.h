/*
 * What the daemon has measured, kept for whoever asks. The loop feeds a meter for each target, and
 * other threads read them all. The lock between them is held only for arithmetic and copies.
 */
#pragma once

#include "model/event.h"

struct daemon_meters; /* every target's, and the daemon's own counters */
struct daemon_meter;  /* one target's: keep it across runs and reloads */

int daemon_meters_new(struct daemon_meters **meters);

/* Call it after freeing its meters, the server and the textfile. */
void daemon_meters_freep(struct daemon_meters **meters);

void daemon_meters_note_reload(struct daemon_meters *meters, bool succeeded);

struct daemon_archive_counts;

/* NULL if there is no archive. */
void daemon_meters_note_archive(struct daemon_meters *meters,
                                const struct daemon_archive_counts *counts);

/* `name` is copied. It is the label `target`, so no two meters may have the same. */
int daemon_meter_new(struct daemon_meter **meter, struct daemon_meters *meters, const char *name);
void daemon_meter_freep(struct daemon_meter **meter);

/* Takes one run after another, each from its start event to its end event. */
struct mr_sink daemon_meter_sink(struct daemon_meter *meter);

/* What no event tells. */
enum daemon_error {
    DAEMON_ERROR_WATCH, /* a process was found and could not be watched, or its watch failed */
    DAEMON_ERROR_WRITE, /* a recording or a report could not be written */
    DAEMON_ERROR_COUNT
};

void daemon_meter_count(struct daemon_meter *meter, enum daemon_error kind, uint64_t more);
