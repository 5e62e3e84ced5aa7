/* The counts file's table of names. Nothing here allocates, and it may run in a signal handler. */
#pragma once

#include "track/shared.h"

/* Starts an empty table. Call it as mr_modules_start(). */
void mr_names_start(struct mr_counts_file *fresh);

/* Returns the frame that stands for the name, or 0 if the table is full. */
uint64_t mr_names_add(const struct mr_track_name *name);

/* Returns true if the table has a name for this frame of a module. */
bool mr_names_have(uint64_t native_frame);
