/* A snapshot is one thorough walk of a process, or the same for a saved smaps. */
#pragma once

#include "base/error.h"
#include "model/event.h"
#include "model/snapshot.h"

struct mr_javacore;
struct mr_process;
struct mr_rules;
struct mr_shmem_sum;

/*
 * Both replace `snapshot`, which the caller frees even after a failure. Warnings are in
 * `snapshot->layout.warnings`. `rules` may be NULL, and must outlive the snapshot.
 * `javacore` may be NULL; one of another process gives -EXDEV.
 *
 * If smaps may not be read, this still succeeds: the space is empty, the runtime is
 * MR_RUNTIME_UNSEEN, the totals are the kernel's, and there is a `not_permitted` warning.
 * -ESRCH if the process has gone.
 */
int mr_snapshot_take(struct mr_snapshot *snapshot, const struct mr_process *process,
                     const struct mr_rules *rules, const struct mr_javacore *javacore,
                     struct mr_error *error);

/* The same for one process of a tree. Its files are also added to `tree_files`. */
int mr_snapshot_take_part(struct mr_snapshot *snapshot, const struct mr_process *process,
                          const struct mr_rules *rules, const struct mr_javacore *javacore,
                          struct mr_shmem_sum *tree_files, struct mr_error *error);

/* Sends the origins, allocations and warnings of a tracked process; else nothing. 0 or -errno. */
int mr_snapshot_allocations(const struct mr_process *process, struct mr_sink sink);

/* "-" is standard input. */
int mr_snapshot_load(struct mr_snapshot *snapshot, const char *smaps_path,
                     const struct mr_rules *rules, const struct mr_javacore *javacore,
                     struct mr_error *error);
