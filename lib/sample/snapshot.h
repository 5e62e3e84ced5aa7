/* A snapshot is one thorough walk of a process or of a tree, or the same for a saved smaps. */
#pragma once

#include "base/error.h"
#include "model/event.h"
#include "model/snapshot.h"

struct mr_cgroup;
struct mr_javacore;
struct mr_process;
struct mr_rules;

/*
 * Replaces `snapshot`, which the caller frees even after a failure. Warnings are in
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

/*
 * The same for `root` and all its descendants but ourselves, one after another. The javacore is the
 * root's. A descendant that cannot be read is left out, with a warning unless it has exited.
 * `on_process` is called before each process is read.
 */
int mr_snapshot_take_tree(struct mr_snapshot *snapshot, const struct mr_process *root,
                          const struct mr_rules *rules, const struct mr_javacore *javacore,
                          void (*on_process)(pid_t pid), struct mr_error *error);

/* The same for the processes of a cgroup, of which there may be none, and for its own figures. */
int mr_snapshot_take_cgroup(struct mr_snapshot *snapshot, const struct mr_cgroup *cgroup,
                            const struct mr_rules *rules, void (*on_process)(pid_t pid),
                            struct mr_error *error);

/* Adds the figures of the cgroup that the snapshot's processes are in. */
int mr_snapshot_add_cgroup(struct mr_snapshot *snapshot, const struct mr_cgroup *cgroup,
                           struct mr_error *error);

/* Adds the warning `has_children` to the snapshot of one live process, if it has any. */
void mr_snapshot_warn_of_children(struct mr_snapshot *snapshot);

/* Sends the origins, allocations and warnings of a tracked process; else nothing. 0 or -errno. */
int mr_snapshot_allocations(const struct mr_process *process, struct mr_sink sink);

/* As mr_snapshot_take(), for a saved smaps. "-" is standard input. */
int mr_snapshot_load(struct mr_snapshot *snapshot, const char *smaps_path,
                     const struct mr_rules *rules, const struct mr_javacore *javacore,
                     struct mr_error *error);

/*
 * Fills a snapshot that has only its `processes`, one or more. It gets the root's target and no
 * space, and its ranges point into the processes. A process whose mappings could not be read counts
 * as MR_UNKNOWN. A metric is the sum over the processes that have it, or absent if those hold less
 * than MR_COVERAGE_MIN of the RSS. 0 or -ENOMEM.
 */
int mr_snapshot_sum(struct mr_snapshot *sum);

/* The figure that text leads with: MR_PSS for several processes if it is known, else MR_RSS. */
enum mr_metric mr_snapshot_headline_metric(const struct mr_snapshot *snapshot);

/* Adds the warning MR_LARGE_UNKNOWN, if it applies. Call it after adding all other warnings. */
void mr_snapshot_warn_of_unknown(struct mr_snapshot *snapshot);

/* `metric` is MR_RSS or MR_PSS. */
static inline uint64_t mr_usage_bytes(const struct mr_usage *usage, enum mr_metric metric)
{
    return metric == MR_PSS ? usage->pss : usage->rss;
}
