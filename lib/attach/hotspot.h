/*
 * A client of HotSpot's attach mechanism, which jcmd uses too. The VM serves diagnostic commands on
 * the socket .java_pidN, to its own user. Most VMs open it only after mr_attach_wake(). It is in
 * the VM's temporary directory: /tmp, or -XX:AltTempDir, whatever java.io.tmpdir says.
 *
 * The VM's owner controls that directory. So root goes there as that user, and follows no link
 * out of the VM's root. Messages call the VM "it": the caller says which process that is.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "attach/client.h"

struct mr_attach {
    const struct mr_process *process;
    const struct mr_hotspot_flags *flags;
    uid_t uid; /* the VM's effective ids, as we see them */
    gid_t gid;
    const char *tmp_path; /* its temporary directory, as it sees it */
    int tmp_fd;
    char socket[32], trigger[32]; /* names in that directory */

    /*
     * Set it to wake JDK 8 too. Its threads have no names, so nothing shows whether it has finished
     * starting. If it has not, the signal causes a thread dump.
     */
    bool risks_thread_dump;
};

#define MR_ATTACH_NONE ((struct mr_attach){.tmp_fd = -1})

/* Changes nothing. `process` and `flags` must outlive `attach`. -EACCES: the VM would refuse us. */
int mr_attach_open(struct mr_attach *attach, const struct mr_process *process,
                   const struct mr_hotspot_flags *flags, struct mr_error *error);
void mr_attach_close(struct mr_attach *attach);

/*
 * Returns 1 if the VM's user has a socket there, 0 if there is no such file, or -errno. It does not
 * connect.
 */
int mr_attach_has_socket(const struct mr_attach *attach, struct mr_error *error);

/*
 * Runs a diagnostic command, and appends what it printed to `output`. Nothing is sent unless the
 * process itself is at the other end.
 * -ENOTSUP: the VM has no such command. -ETIMEDOUT. -EMSGSIZE: past MR_ATTACH_REPLY_MAX.
 */
int mr_attach_command(const struct mr_attach *attach, const char *command,
                      struct mr_deadline deadline, struct mr_buffer *output,
                      struct mr_error *error);

/* What /proc shows of a HotSpot's readiness for a signal. It reads none of the process's memory. */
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

/*
 * A HotSpot opens its attach socket when it gets SIGQUIT and finds a trigger file. That signal
 * kills most programs. A HotSpot answers it with a thread dump on its standard output, unless at
 * that moment it finds a trigger of its own user's and is not listening yet.
 */

/*
 * Changes nothing. Returns 0 if the signal would surely do no more than open the socket, -EAGAIN if
 * that may be so later, or another errno if it will not be until an exec.
 */
int mr_attach_may_wake(const struct mr_attach *attach, struct mr_error *error);

/*
 * Checks that again, signals at most once, waits for the socket and removes the trigger. If the VM
 * has not acted in time, or a signal is about to end us, this returns -ETIMEDOUT, and a detached
 * process removes the trigger later.
 */
int mr_attach_wake(const struct mr_attach *attach, struct mr_deadline deadline,
                   struct mr_error *error);
