/*
 * The accounts of a tree of tracked processes, summed by name. Its size depends on how many
 * libraries and call stacks there were, and not on how many processes.
 *
 *     read each part, begin, add each part, (ask, run the naming, learn), send
 */
#pragma once

#include "sample/stream.h"
#include "track/naming.h"

struct mr_aggregate;

/* One tracked process's part in it. Zero it and set `file` and `pid` to start. */
struct mr_aggregate_part {
    struct mr_counts_handle file;
    pid_t pid;

    /* The rest is private. */
    struct mr_counts_copy state;
    MR_COUNTS_TABLE(struct mr_aggregate_part_module) modules;
    MR_COUNTS_TABLE(int) sites; /* each one's row, or a negative number */
};

struct mr_aggregate *mr_aggregate_new(void); /* NULL when memory is out */
void mr_aggregate_freep(struct mr_aggregate **aggregate);

/*
 * Reads the counts file, and warns of what is wrong with it. After a failure the part keeps the
 * last state that could be read. `process` may be NULL.
 */
void mr_aggregate_read(struct mr_aggregate *aggregate, struct mr_aggregate_part *part,
                       const struct mr_process *process, struct mr_stream *stream);

/* Keeps its totals and frees it. What it holds is kept too if it `exited`, not after an exec. */
void mr_aggregate_close(struct mr_aggregate *aggregate, struct mr_aggregate_part *part,
                        bool exited);
void mr_aggregate_part_free(struct mr_aggregate_part *part);

/* Starts a new sum, from the parts that are closed. */
void mr_aggregate_begin(struct mr_aggregate *aggregate);
void mr_aggregate_add(struct mr_aggregate *aggregate, const struct mr_aggregate_part *part);

/* True if a library holds clearly more than in any sum that was sent. */
bool mr_aggregate_has_peak(const struct mr_aggregate *aggregate);

/* True if the next naming has libraries to open, which it should do while their process lives. */
bool mr_aggregate_has_new_files(const struct mr_aggregate *aggregate);

/* A site counts once it has a name. False if there is nothing to name. */
bool mr_aggregate_ask(struct mr_aggregate *aggregate, struct mr_naming *naming);
void mr_aggregate_learn(struct mr_aggregate *aggregate, const struct mr_naming *naming,
                        struct mr_stream *stream);

/* Sends the new origins and the sum. Nothing, if no counts file has been read yet. */
void mr_aggregate_send(struct mr_aggregate *aggregate, struct mr_stream *stream);

/* -ENOMEM if something is missing, else 0. */
int mr_aggregate_failure(const struct mr_aggregate *aggregate);
