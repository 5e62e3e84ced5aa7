/*
 * The area under one size over time, which reports, charts and the daemon all take from here.
 * Straight lines join the samples. The first sample reaches back to the start, and the last holds
 * until the end. An absent sample opens a gap, which lasts until the next real one and has no area.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Between two samples, `progress` says how far the mean lay from the old size towards the new, from
 * 0 to 1. The line is level for a part of the time, so that it has this mean.
 */
#define MR_PROGRESS_LINEAR 0.5
#define MR_PROGRESS_STEP 0.0 /* The old size holds until the new sample. */

/* Zero it to start, and set `time` if it starts later than the run. */
struct mr_area {
    int64_t time;  /* of the latest sample; the three sums go up to it */
    uint64_t last; /* the latest size that was not absent */
    bool measured; /* a sample was not absent */
    bool in_gap;
    double byte_seconds;
    int64_t covered, gaps;
};

/* A straight part of the line. */
struct mr_stretch {
    int64_t start, end;
    uint64_t from, to;
    bool held; /* only one of its ends was measured */
};

struct mr_stretches {
    size_t count;
    struct mr_stretch items[2];
};

/* Returns the stretches that the sample added. Times never go back. `bytes` may be MR_ABSENT. */
struct mr_stretches mr_area_add(struct mr_area *area, int64_t time, uint64_t bytes,
                                double progress);

/* Returns the present size, which is MR_ABSENT before the first sample and in a gap. */
uint64_t mr_area_level(const struct mr_area *area);

/* These return the byte-seconds and the time that they cover, with the size held until `end`. */
double mr_area_until(const struct mr_area *area, int64_t end);
int64_t mr_area_covered_until(const struct mr_area *area, int64_t end);

/* Returns the mean size over the covered time, or the latest size if that time is 0. */
uint64_t mr_area_mean(const struct mr_area *area, int64_t end);

/* Zero it to start. */
struct mr_last_heavy {
    int64_t time;
    uint64_t rss;
    double light_area;
};

/*
 * Two heavy samples do not say when the change between them came, but the area of the light samples
 * in that time does. Returns the `progress` of a heavy sample with this RSS, and notes the sample
 * in `last`. Give every size of the sample the same progress, so that the categories still add up.
 */
double mr_heavy_progress(struct mr_last_heavy *last, const struct mr_area *light_rss, int64_t time,
                         uint64_t rss);
