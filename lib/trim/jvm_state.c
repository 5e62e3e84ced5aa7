#include "trim/jvm_state.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "proc/counters.h"
#include "proc/status.h"

struct scan {
    const struct mr_process *process;
    struct mr_jvm_state *state;
};

static int note_thread(void *context, pid_t tid)
{
    const struct scan *scan = context;
    struct mr_jvm_state *state = scan->state;
    char name[MR_NAME_BYTES];

    if (!mr_process_read_name(scan->process, tid, name))
        return 0;
    state->has_vm_thread |= strcmp(name, "VM Thread") == 0;
    /* "Signal Dispatcher" is too long. From JDK 26, a name loses its middle and not its end. */
    state->has_dispatcher |=
        strcmp(name, "Signal Dispatch") == 0 || strcmp(name, "Signal ..atcher") == 0;
    state->has_service_thread |= strcmp(name, "Service Thread") == 0;
    state->has_listener |= strcmp(name, "Attach Listener") == 0;
    return 0;
}

static bool has_quit(uint64_t signals)
{
    return signals >> (SIGQUIT - 1) & 1;
}

int mr_jvm_state_read(struct mr_jvm_state *state, const struct mr_process *process)
{
    struct scan scan = {process, state};
    struct mr_stat stat;
    struct mr_status status;

    *state = (struct mr_jvm_state){0};
    /* The handler is read last, since an exec resets it. */
    if (mr_process_each_thread(process, note_thread, &scan) < 0 ||
        mr_stat_read(process, &stat) < 0 || mr_status_read(process, &status) < 0)
        return -ESRCH;
    state->forked = stat.flags & MR_TASK_FORKED_NO_EXEC;
    state->stopped = stat.state == 'T' || stat.state == 't';
    state->traced = status.traced;
    state->quit_pending = has_quit(status.pending_signals);
    state->catches_quit = has_quit(status.caught_signals);
    return 0;
}
