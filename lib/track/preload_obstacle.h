/* Why a program runs without the tracker, in the words of a warning. */
#pragma once

#include "proc/process.h"
#include "track/shared.h"

struct mr_preload_obstacle {
    const char *code;    /* of the warning */
    const char *cause;   /* follows the program's name, and has the remedy */
    const char *summary; /* a few words, for a list */
};

/* Each gives NULL if there is none. A command is found in PATH. */
const struct mr_preload_obstacle *mr_preload_obstacle_of_reason(uint32_t reason);
const struct mr_preload_obstacle *mr_preload_obstacle_of_command(const char *name);
const struct mr_preload_obstacle *mr_preload_obstacle_of_process(const struct mr_process *process);

/* Whether its loader would complain of the library, or refuse to start it. */
bool mr_preload_harms_command(const char *name);
