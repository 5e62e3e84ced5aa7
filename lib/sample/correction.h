/*
 * Before Linux 6.16 the kernel totals leave out what each thread or CPU has not reported yet. Each
 * walk measures that error, and the light samples after it are corrected.
 */
#pragma once

#include "proc/status.h"

/* What a walk found, and what the kernel totals showed at that moment. All zero corrects nothing.
 */
struct mr_rss_correction {
    uint64_t walked, counted;
    uint64_t walked_anonymous, counted_anonymous;
    unsigned threads;
};

/* The status and the number of page faults, just before a walk and just after it. */
struct mr_walk_window {
    struct mr_status before, after;
    uint64_t faults_before, faults_after;
};

void mr_rss_correction_update(struct mr_rss_correction *correction,
                              const struct mr_walk_window *window, uint64_t rss,
                              uint64_t anonymous);

uint64_t mr_rss_correct(const struct mr_rss_correction *correction, const struct mr_status *status);
