/* The daemon's one loop: it finds the targets, ticks them, reloads and stops. */
#pragma once

#include "daemon/config/config.h"

/*
 * Runs until TERM or INT, and takes over `config`, which was loaded from `path`. A negative errno
 * and a message if it cannot start or go on. Call it from the program's only thread.
 */
int daemon_loop_run(struct daemon_config *config, const char *path, struct mr_error *error);

/* Call it before the config is read: a HUP then waits for the loop, and is not fatal. */
void daemon_loop_hold_reloads(void);
