/*
 * The figures behind /metrics. The daemon's loop feeds a meter for each target, and other threads
 * read them all. The lock between them is held only for arithmetic and copies.
 */
#pragma once

#include "analyze/curve/area.h"
#include "analyze/report.h"
#include "daemon/archive/archive.h"
#include "model/event.h"

struct daemon_meters; /* every target's, and the daemon's own counters */
struct daemon_meter;  /* one target's: keep it across runs and reloads */

int daemon_meters_new(struct daemon_meters **meters);

/* Call it after freeing its meters, the server and the textfile. */
void daemon_meters_freep(struct daemon_meters **meters);

void daemon_meters_note_reload(struct daemon_meters *meters, bool succeeded);
void daemon_meters_note_textfile_error(struct daemon_meters *meters);

/* `counts` is NULL if there is no archive. */
void daemon_meters_note_archive(struct daemon_meters *meters,
                                const struct daemon_archive_counts *counts);

/* `name` is the label `target`, so no two meters may have the same. `container` may be NULL. */
int daemon_meter_new(struct daemon_meter **meter, struct daemon_meters *meters, const char *name,
                     const struct mr_cgroup_name *container);
void daemon_meter_freep(struct daemon_meter **meter);

/* Takes one run after another, each from its start event to its end event. */
struct mr_sink daemon_meter_sink(struct daemon_meter *meter);

/* Failures that are not among the events. */
enum daemon_error {
    DAEMON_ERROR_WATCH, /* a process was found and could not be watched, or its watch failed */
    DAEMON_ERROR_WRITE, /* a recording or a report could not be written */
    DAEMON_ERROR_COUNT
};

void daemon_meter_count(struct daemon_meter *meter, enum daemon_error kind, uint64_t more);

struct daemon_category_readout {
    bool present;       /* it has held memory, in this run or an earlier one */
    struct mr_area rss; /* from heavy samples */
    uint64_t swap;      /* valid while `rss` has a level */
};

/* A meter as its readers see it. Any size may be MR_ABSENT. */
struct daemon_target_readout {
    char *labels; /* in Prometheus's form, without the braces */

    /* These are of the run under way, and mean nothing unless there is one. */
    bool up;
    uint32_t processes;
    int64_t started_unix_seconds;
    int64_t heavy_at; /* on mr_clock_now(); 0 until a page walk has succeeded */
    uint64_t metrics[MR_METRIC_COUNT];
    uint64_t unreadable, out, really_free;
    struct mr_cgroup_sample cgroup;

    /* These are sums over all runs, and never fall. */
    bool has_footprint;
    struct mr_area footprint; /* from light samples */
    struct daemon_category_readout categories[MR_CATEGORY_COUNT];
    uint64_t runs, heavy_samples, reused_samples, failed_samples, missed_samples;
    bool counts_oom_kills;
    uint64_t oom_kills;
    uint64_t errors[DAEMON_ERROR_COUNT];
    struct mr_disclaim_report disclaim;
    struct mr_trim_report trim;
};

struct daemon_own_readout {
    int64_t started_unix_seconds;
    uint64_t reloads, failed_reloads;
    bool last_reload_failed;
    uint64_t textfile_errors;
    bool has_archive;
    struct daemon_archive_counts archive;
};

/* Zero it to start. */
struct daemon_readout {
    struct daemon_own_readout daemon;
    struct daemon_target_readout *items;
    size_t count, capacity;
};

/* Copies all meters at one moment into a zeroed readout. Returns 0 or -ENOMEM. */
int daemon_meters_read(struct daemon_meters *meters, struct daemon_readout *readout);
void daemon_readout_free(struct daemon_readout *readout);
