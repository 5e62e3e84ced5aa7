/* The target's files, wherever its root is. Only regular files are opened, and only to read. */
#pragma once

#include "model/space.h"
#include "proc/process.h"

/* A descriptor for the caller to close. -ENOENT if the path now leads to another file. */
int mr_files_open_mapped(const struct mr_process *process, const struct mr_mapping *mapping);

/* The same for an absolute path as the target sees it. */
int mr_files_open_path(const struct mr_process *process, const char *path);
