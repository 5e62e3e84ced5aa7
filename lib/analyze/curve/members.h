/* The processes of a run: the figures of each one's RSS and PSS. */
#pragma once

#include "analyze/report.h"

/* Zero it to start. */
struct mr_member_table {
    struct {
        struct mr_member_record **items; /* by slot; NULL where it is free */
        size_t count, capacity;
    } slots;
    struct mr_process_reports departed;
    size_t least_departed; /* the one to give up next, once there is no more room */
    uint64_t seen;
    uint32_t counted, most_counted; /* those that have had a reading */
    int64_t sampled_at;             /* the last light sample that counted somebody */
    int64_t walked_at;              /* the last heavy sample, estimates aside */
};

/* 0 or -ENOMEM. A light sample costs only as much as it has changes. */
int mr_member_table_join(struct mr_member_table *members, const struct mr_join *join);
int mr_member_table_leave(struct mr_member_table *members, int64_t time, uint32_t slot);
int mr_member_table_add_light(struct mr_member_table *members, int64_t time,
                              const struct mr_light *light);

/* `progress` is that of mr_series_add_bent(). 0 or -ENOMEM. */
int mr_member_table_add_heavy(struct mr_member_table *members, int64_t time,
                              const struct mr_heavy *heavy, double progress);

/* False if nobody has that slot. */
bool mr_member_table_add_peak(struct mr_member_table *members, const struct mr_peak *peak);

/* Fills in the report's processes and their counts, up to its duration. 0 or -ENOMEM. */
int mr_member_table_report(const struct mr_member_table *members, struct mr_report *report);

void mr_member_table_free(struct mr_member_table *members);
