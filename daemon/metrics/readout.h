/* The meters as their readers see them. */
#pragma once

#include "analyze/curve/reclaim.h"
#include "daemon/archive/archive.h"
#include "daemon/metrics/area.h"
#include "daemon/metrics/meter.h"

struct daemon_category_readout {
    bool present;           /* it has held memory, in this run or an earlier one */
    struct daemon_area rss; /* from heavy samples */
    uint64_t swap;          /* valid while `rss` has a level; may be MR_ABSENT */
    struct mr_traffic traffic;
};

/* Any size may be MR_ABSENT. */
struct daemon_target_readout {
    char *name;

    /* Of the run under way, and meaningless unless there is one. */
    bool up;
    uint32_t processes;
    int64_t started_unix_seconds;
    int64_t heavy_at; /* on mr_clock_now(); 0 until a page walk has succeeded */
    uint64_t metrics[MR_METRIC_COUNT];
    uint64_t unreadable, out;

    /* Of all runs. */
    struct daemon_area footprint; /* from light samples */
    struct daemon_category_readout categories[MR_CATEGORY_COUNT];
    uint64_t runs, heavy_samples, reused_samples, failed_samples, missed_samples;
    uint64_t errors[DAEMON_ERROR_COUNT];
    uint64_t rounds, held_rounds, trims;
    uint64_t major_faults, trimmed;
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
    size_t count;
};

/* Copies them all at one moment. 0 or -ENOMEM. */
int daemon_meters_read(struct daemon_meters *meters, struct daemon_readout *readout);
void daemon_readout_free(struct daemon_readout *readout);

void daemon_meters_note_textfile_error(struct daemon_meters *meters);
