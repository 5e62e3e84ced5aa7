/* Snapshots and the descendants of their process. */
#pragma once

#include "sample/snapshot.h"

/*
 * As mr_snapshot_take(), for `root` and all its descendants but ourselves, one after another. The
 * javacore is the root's. A descendant that cannot be read is left out, with a warning unless it
 * has exited. `on_process` is called before each is read.
 */
int mr_snapshot_take_tree(struct mr_snapshot *snapshot, const struct mr_process *root,
                          const struct mr_rules *rules, const struct mr_javacore *javacore,
                          void (*on_process)(pid_t pid), struct mr_error *error);

/* For the snapshot of one live process: adds the warning `has_children` if it has any. */
void mr_snapshot_warn_of_children(struct mr_snapshot *snapshot);
