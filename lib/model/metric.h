/* The figures of a whole process, and of one part of it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum mr_metric {
    MR_RSS,
    MR_PSS,
    MR_USS,
    MR_SWAP,
    MR_ANON_SWAP,
    MR_HUGETLB,
    MR_HUGE_PAGES,
    MR_LAZY_FREE,
    MR_UNMAPPED_SHMEM,
    MR_METRIC_COUNT
};

struct mr_metric_info {
    const char *name;
    const char *help;
    bool hidden_if_zero; /* most programs have none, so text for people leaves out a zero */
};

extern const struct mr_metric_info mr_metrics[MR_METRIC_COUNT];

int mr_metric_find(const char *name); /* or -ENOENT */

/* A figure that covers less of the run than this is too low or too uncertain to be judged. */
#define MR_COVERAGE_MIN 0.9

/* Bytes of one range or category. `pss` and `swap` may be MR_ABSENT. */
struct mr_usage {
    uint64_t rss, pss, swap;
};

#define MR_USAGE_ABSENT ((struct mr_usage){MR_ABSENT, MR_ABSENT, MR_ABSENT})

uint64_t mr_bytes_or_zero(uint64_t bytes);

/* A sum is absent if a part of it is. */
uint64_t mr_bytes_add(uint64_t a, uint64_t b);
void mr_usage_add(struct mr_usage *sum, const struct mr_usage *part);

/*
 * Rounds to whole KiB, as a recording needs, though a claim may end anywhere. The odd bytes go on
 * to the next item that has any of that figure, so that the sums stay what they were.
 */
void mr_usage_round(struct mr_usage *items, size_t count);
