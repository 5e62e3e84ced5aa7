/* smaps_rollup: exact totals, in one walk that can hold up the target's mmap calls. */
#pragma once

#include "model/snapshot.h"
#include "proc/process.h"

/* `anon_swap` is absent before Linux 5.3. -EBADMSG without an Rss line. */
int mr_rollup_parse(const char *text, struct mr_totals *totals);

/* Fails as mr_smaps_read() does, and with -ENOENT where the kernel has no such file. */
int mr_rollup_read(const struct mr_process *process, struct mr_totals *totals);
