/*
 * The accounts of a tree of tracked processes, summed by library and by call site. Its size depends
 * on how many of those there were, and not on how many processes. Each sum takes these steps:
 *
 *     read each part, begin, add each part, (request names, run the naming, apply names), send
 */
#pragma once

#include "base/containers.h"
#include "sample/stream.h"
#include "track/naming.h"

/* Accounts by key. Row N belongs to key N. */
struct mr_account_table {
    struct mr_account_row *items;
    size_t count, capacity;
    struct mr_index keys;
};

/* Zero it to start. */
struct mr_aggregate {
    int failure; /* -ENOMEM if a sum lacks something, else 0 */

    /* The next naming opens these files, which it should do while their process lives. */
    struct mr_naming_files new_files;

    /* The rest is private. */
    struct mr_account_table libraries; /* by base name */
    struct mr_account_table stacks;    /* by frames */
    struct mr_account_table sites;     /* by the names of the frames, which stacks can share */
    struct mr_index files;             /* that frames lie in, by path and build id */
    struct mr_index names;             /* each a struct mr_track_name */
    MR_COUNTS_TABLE(struct mr_account) changed;
    struct mr_allocations sum;
    uint64_t closed_overflow; /* of the trackers in the closed parts */
    uint64_t closed_overhead; /* the largest of the parts closed since the last sum was sent */
    uint64_t refused;         /* the keys for which a table here had no room */
    uint32_t origins_sent;
    size_t names_requested;
    size_t table_bytes; /* as of the last sum, and what has been read since */
};

/* One tracked process's part in the aggregate. Zero it and set `file` and `pid` to start. */
struct mr_aggregate_part {
    struct mr_counts_handle file;
    pid_t pid;
    struct mr_counts_copy copy;

    /* The rest is private. */
    MR_COUNTS_TABLE(struct mr_aggregate_part_module) modules;
    MR_COUNTS_TABLE(uint64_t) names; /* the frame of each in the aggregate, or 0 */
    MR_COUNTS_TABLE(int) stacks;     /* each one's row, or a negative number */
};

void mr_aggregate_free(struct mr_aggregate *aggregate);
void mr_aggregate_part_free(struct mr_aggregate_part *part);

/*
 * Reads the counts file, and warns of what is wrong with it. After a failure the part keeps the
 * last copy that could be read. `process` may be NULL.
 */
void mr_aggregate_read(struct mr_aggregate *aggregate, struct mr_aggregate_part *part,
                       const struct mr_process *process, struct mr_stream *stream);

/*
 * Keeps what the part has allocated, and frees it. If it `exited`, its live blocks count as left
 * behind. After an exec they do not.
 */
void mr_aggregate_close(struct mr_aggregate *aggregate, struct mr_aggregate_part *part,
                        bool exited);

/* Starts a new sum, from the parts that are closed. */
void mr_aggregate_begin(struct mr_aggregate *aggregate);
void mr_aggregate_add(struct mr_aggregate *aggregate, const struct mr_aggregate_part *part);

/* True if a library holds clearly more than in any sum that was sent. */
bool mr_aggregate_has_peak(const struct mr_aggregate *aggregate);

/* A stack is sent only once it has names. The first returns false if there is nothing to name. */
bool mr_aggregate_request_names(struct mr_aggregate *aggregate, struct mr_naming *naming);
void mr_aggregate_apply_names(struct mr_aggregate *aggregate, const struct mr_naming *naming,
                              struct mr_stream *stream);

/* Sends the new origins and the sum, unless no counts file has been read yet. */
void mr_aggregate_send(struct mr_aggregate *aggregate, struct mr_stream *stream);

/* Takes all the steps for a single part, on the calling thread. */
void mr_aggregate_send_part(struct mr_aggregate *aggregate, struct mr_aggregate_part *part,
                            const struct mr_process *process, struct mr_naming *naming,
                            struct mr_stream *stream);
