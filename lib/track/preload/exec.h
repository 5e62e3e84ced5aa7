/*
 * Every libc function that starts a program. One that the tracker would harm is started without it
 * in LD_PRELOAD, and any that will not be tracked is noted in the region for the report.
 */
#pragma once

#include <stdbool.h>

/*
 * Finds the real functions now, since dlsym is not safe between vfork and exec. `by_variable`: the
 * tracker came by LD_PRELOAD, and not by /etc/ld.so.preload, so a child without that lacks it.
 */
void mr_exec_start(bool by_variable);
