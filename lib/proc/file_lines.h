/* A long file of /proc/PID, line by line. The process decides how long it and its lines are. */
#pragma once

#include "proc/process.h"

#define MR_FILE_LINE_BYTES 16384    /* of a longer line, only the start is seen */
#define MR_FILE_LINES_MAX (1 << 25) /* the smaps of a million mappings */

/*
 * Calls `visit` for each line, without its end, until it returns nonzero. That value, 0 or -errno.
 * It fails as mr_process_open_file() does; with -ESRCH if the file is empty; or with -E2BIG.
 */
int mr_file_lines_each(const struct mr_process *process, const char *name,
                       int (*visit)(void *context, char *line), void *context);
