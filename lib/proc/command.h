/* A process's command line. The kernel reads it from the stack, under the memory-map lock. */
#pragma once

#include "base/buffer.h"
#include "model/target.h"
#include "proc/process.h"

/* Sets the target's command: the first 128 KiB of the command line, or else the process's name. */
int mr_command_read(const struct mr_process *process, struct mr_target *target);

/* The same as one line, with spaces between the words, appended to `line`. */
int mr_command_read_line(const struct mr_process *process, struct mr_buffer *line);

/* As mr_command_read(), but it settles for the name rather than fault the stack in. */
int mr_command_peek(const struct mr_process *process, struct mr_target *target);

/* False too where we may not know. */
bool mr_command_is_swapped(const struct mr_process *process);
