/*
 * The mr_view of a live process. Keep one for each process, and use it from one thread at a time:
 *
 *     mr_live_view_begin(live, NULL, &space, &fresh);    if fresh, drop the classifiers' state
 *     ... mr_live_view_get(live) ...
 *     mr_live_view_end(live);
 *
 * Between samples it holds one descriptor.
 */
#pragma once

#include "classify/view.h"
#include "proc/maps/rescan.h"

struct mr_live_view;

/* `process` must outlive the view. */
int mr_live_view_new(struct mr_live_view **live, const struct mr_process *process);
void mr_live_view_freep(struct mr_live_view **live);

/*
 * Reads smaps into `space`, which must then stay as it is until the end of the sample. `fresh` is
 * set at the first success, and at the first after an exec. Fails as mr_smaps_read() does, and
 * then needs no end. With a `rescan`, that does the reading.
 */
int mr_live_view_begin(struct mr_live_view *live, struct mr_rescan *rescan, struct mr_space *space,
                       bool *fresh);

/* Its calls work between a begin and an end. */
const struct mr_view *mr_live_view_get(const struct mr_live_view *live);

/* -EAGAIN if the process has exited or called exec since the begin: drop what was counted. */
int mr_live_view_end(struct mr_live_view *live);
