/* Asks a managed runtime for one full collection, by the interface that its own tools use. */
#pragma once

#include "attach/client.h"

/*
 * Returns 0 and the live heap by the collector's record, -ENOENT with no message if the process has
 * no managed heap, or another errno. It pauses and may signal the process, so it is for one that we
 * have launched and no longer measure.
 */
int mr_collect(const struct mr_process *process, uint64_t *heap_live, struct mr_error *error);

/* One for each runtime. They return when the runtime says that the collection is over. */
int mr_hotspot_collect(const struct mr_process *process, const struct mr_layout *layout,
                       struct mr_deadline deadline, struct mr_error *error);
int mr_openj9_collect(const struct mr_process *process, struct mr_deadline deadline,
                      struct mr_error *error);
int mr_node_collect(const struct mr_process *process, struct mr_deadline deadline,
                    struct mr_error *error);
