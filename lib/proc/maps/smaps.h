/*
 * Reads smaps. All readers replace what `space` held, and use its memory again. A figure that
 * smaps does not give is MR_ABSENT.
 */
#pragma once

#include "base/error.h"
#include "model/snapshot.h"
#include "model/space.h"
#include "model/warning.h"
#include "proc/maps/smaps_parser.h"
#include "proc/process.h"

/* -EAGAIN: an exit or an exec cut the pass short. -ESRCH: it has gone. -EACCES: not permitted. */
int mr_smaps_read(const struct mr_process *process, struct mr_space *space);

/* The same from maps, which walks no page table: there are no figures, and no VmFlags. */
int mr_maps_read(const struct mr_process *process, struct mr_space *space);

/*
 * smaps_rollup gives exact totals, in one walk that can hold up the target's mmap calls. It fails
 * as mr_smaps_read() does, and with -ENOENT where the kernel has no such file.
 */
int mr_rollup_read(const struct mr_process *process, struct mr_totals *totals);

/*
 * A user's copy of smaps or of pmap's output; "-" is standard input. The warnings say what it
 * lacks. -EBADMSG with "PATH:LINE: cause" if it is not sound.
 */
int mr_smaps_load(const char *path, struct mr_space *space, struct mr_warnings *warnings,
                  struct mr_error *error);
