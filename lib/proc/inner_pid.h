/* A process in a container knows itself by another id than we do. */
#pragma once

#include "proc/process.h"

/* What getpid() gives in the process; 0 if the kernel does not say. */
pid_t mr_inner_pid(const struct mr_process *process);
