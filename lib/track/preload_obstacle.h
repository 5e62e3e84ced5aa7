/* Why the loader would not put the tracker into a program, as far as its file tells. */
#pragma once

#include "proc/process.h"

struct mr_preload_obstacle {
    const char *code;  /* of the warning */
    const char *cause; /* follows the program's name, and has the remedy */
    bool breaks;       /* its loader would complain of the library, or refuse to start it */
};

/* NULL if there is none. A command is found in PATH, and a script stands for its interpreter. */
const struct mr_preload_obstacle *mr_preload_obstacle_of_command(const char *name);
const struct mr_preload_obstacle *mr_preload_obstacle_of_process(const struct mr_process *process);
