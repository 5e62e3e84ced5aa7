/* A process's command line. The kernel reads it from the stack, under the memory-map lock. */
#pragma once

#include "base/buffer.h"
#include "model/event.h"
#include "proc/process.h"

/* Appends the first 128 KiB of it, with spaces between the words; or else the process's name. */
int mr_command_read_line(const struct mr_process *process, struct mr_buffer *line);

/* Sets the target's command to the same, but settles for the name rather than fault it in. */
int mr_command_peek(const struct mr_process *process, struct mr_target *target);

/* False too where we may not know. */
bool mr_command_is_swapped(const struct mr_process *process);
