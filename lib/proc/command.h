/* A process's command line. The kernel reads it from the stack, under the memory-map lock. */
#pragma once

#include "base/buffer.h"
#include "model/event.h"
#include "proc/process.h"

/* Appends its first 128 KiB, with spaces between the words. If it is empty, appends the name. */
int mr_command_read_line(const struct mr_process *process, struct mr_buffer *line);

/* Sets the target's command. If the command line is in swap, it uses the process's name instead. */
int mr_command_peek(const struct mr_process *process, struct mr_target *target);

/* Returns true if part of the command line is in swap, and false if not or if that is unknown. */
bool mr_command_is_swapped(const struct mr_process *process);
