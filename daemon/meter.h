/*
 * What the daemon has measured, kept for whoever asks. The loop feeds a meter for each target, and
 * other threads read them all. The lock between them is held only for arithmetic and copies.
 */
#pragma once

#include "model/event.h"

struct mr_meters; /* every target's, and the daemon's own counters */
struct mr_meter;  /* one target's: keep it across runs and reloads */

int mr_meters_new(struct mr_meters **meters);
void mr_meters_freep(struct mr_meters **meters); /* after its meters, the server and the textfile */

void mr_meters_note_reload(struct mr_meters *meters, bool succeeded);

struct mr_archive_counts;

/* NULL if there is no archive. */
void mr_meters_note_archive(struct mr_meters *meters, const struct mr_archive_counts *counts);

/* `name` is copied. It is the label `target`, so no two meters may have the same. */
int mr_meter_new(struct mr_meter **meter, struct mr_meters *meters, const char *name);
void mr_meter_freep(struct mr_meter **meter);

/* Takes one run after another, each from its start event to its end event. */
struct mr_sink mr_meter_sink(struct mr_meter *meter);

/* What no event tells. */
enum mr_mishap {
    MR_MISHAP_WATCH, /* a process was found and could not be watched, or its watch failed */
    MR_MISHAP_WRITE, /* a recording or a report could not be written */
    MR_MISHAP_COUNT
};

void mr_meter_count(struct mr_meter *meter, enum mr_mishap mishap, uint64_t more);
