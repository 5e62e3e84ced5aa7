/* What /proc shows of a HotSpot's readiness for a signal. It reads none of the process's memory. */
#pragma once

#include "proc/process.h"

struct mr_jvm_state {
    /* Threads, by the names that HotSpot gives them from JDK 9. A forked child has none. */
    bool has_vm_thread;
    bool has_dispatcher;     /* the thread that acts on SIGQUIT */
    bool has_service_thread; /* started once signals and attach are set up */
    bool has_listener;       /* the thread behind the attach socket */

    bool forked;  /* it has not called exec since its fork */
    bool stopped; /* by a signal or a debugger */
    bool traced;
    bool catches_quit, quit_pending;
};

int mr_jvm_state_read(struct mr_jvm_state *state, const struct mr_process *process);
