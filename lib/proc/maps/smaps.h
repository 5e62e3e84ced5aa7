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

/* Fails with -EAGAIN if an exec cuts the reading short, -ESRCH after an exit, or -EACCES. */
int mr_smaps_read(const struct mr_process *process, struct mr_space *space);

/* Reads maps instead, which walks no page table and gives neither figures nor VmFlags. */
int mr_maps_read(const struct mr_process *process, struct mr_space *space);

/*
 * smaps_rollup gives exact totals, in one walk that can hold up the target's mmap calls. It fails
 * as mr_smaps_read() does, and with -ENOENT where the kernel has no such file.
 */
int mr_rollup_read(const struct mr_process *process, struct mr_totals *totals);

/*
 * Reads a saved smaps or pmap's output; "-" is standard input. The warnings say what the file
 * lacks. A malformed file fails with -EBADMSG and "PATH:LINE: cause".
 */
int mr_smaps_load(const char *path, struct mr_space *space, struct mr_warnings *warnings,
                  struct mr_error *error);
