/* The processes of a run, followed through its events: their sum, and the figures of each. */
#pragma once

#include "analyze/report.h"

struct mr_tree_sum_member {
    pid_t pid; /* it stays after the process has left */
    bool joined;
    bool counted; /* from its first reading on */
    int64_t join_time;
    uint64_t rss, swap;
};

/* A sum from which a part can be removed again, even an absent one. */
struct mr_running_sum {
    uint64_t bytes;
    uint32_t absent_parts;
};

/*
 * The sum of the light samples over a tree. Zero it to start. While no process is counted, the tree
 * has no size, rather than a size of 0.
 */
struct mr_tree_sum {
    struct mr_tree_sum_member *items; /* by slot */
    size_t count, capacity;
    uint32_t joined, counted;
    struct mr_running_sum rss, swap;
};

/* Ignores a slot that no process has joined. A sample costs only its changes. 0 or -ENOMEM. */
int mr_tree_sum_take(struct mr_tree_sum *tree, const struct mr_event *event);

bool mr_tree_sum_has(const struct mr_tree_sum *tree, uint32_t slot);

uint64_t mr_running_sum_bytes(struct mr_running_sum sum); /* MR_ABSENT if a part is */

void mr_tree_sum_free(struct mr_tree_sum *tree);

/* The RSS and PSS of each process of a run. Zero it to start. */
struct mr_process_table {
    struct mr_tree_sum sum;
    struct {
        struct mr_process_series *items; /* by slot */
        size_t count, capacity;
    } slots;
    struct mr_process_reports departed;
    size_t least_departed; /* the index of the next one to replace when it is full */
    uint64_t seen;
    uint32_t most_counted;
    int64_t sampled_at; /* the last light sample that counted a process */
    int64_t walked_at;  /* the last heavy sample that was no estimate */
};

/*
 * Takes every event of a run, after `sum` has taken it. `progress` is that of the latest heavy
 * sample. A light sample costs only as much as it has changes. 0 or -ENOMEM.
 */
int mr_process_table_take(struct mr_process_table *table, int64_t time,
                          const struct mr_event *event, double progress);

/* Returns the figures so far of the process in a slot. Its pid is 0 if there is none. */
struct mr_process_report mr_process_table_peek(const struct mr_process_table *table, uint32_t slot,
                                               int64_t now);

/* Fills in the report's processes and their counts, up to its duration. 0 or -ENOMEM. */
int mr_process_table_report(const struct mr_process_table *table, struct mr_report *report);

void mr_process_table_free(struct mr_process_table *table);
