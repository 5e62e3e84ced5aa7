/* The memory of a host, with a row for each container, service and other program. */
#pragma once

#include "model/cgroup.h"
#include "model/warning.h"

enum mr_host_row_kind {
    MR_HOST_ROW_CONTAINER,
    MR_HOST_ROW_SERVICE,
    MR_HOST_ROW_PROGRAM, /* the other processes of one name */
};

/* Any size may be MR_ABSENT. */
struct mr_host_row {
    enum mr_host_row_kind kind;
    struct mr_cgroup_title name;
    enum mr_runtime runtime;
    uint32_t processes;
    uint64_t rss, pss;
    bool classified;
    uint64_t categories[MR_CATEGORY_COUNT]; /* their PSS; `walked` has 0 for an absent one */
    double growth;                          /* of RSS, in bytes a second; or NaN */
    struct mr_cgroup_name cgroup;           /* its own, or one around it that has a limit */
    struct mr_cgroup_sample charges;
    struct mr_walked_pss walked;
};

/* Zero it to start. */
struct mr_host_table {
    struct mr_host_row *items; /* the largest first */
    size_t count, capacity;
    struct mr_warnings warnings;
};

static inline void mr_host_table_free(struct mr_host_table *table)
{
    free(table->items);
    mr_warnings_free(&table->warnings);
    *table = (struct mr_host_table){0};
}
