/*
 * A client of HotSpot's attach mechanism, which jcmd uses too. The VM serves diagnostic commands on
 * the socket .java_pidN, to its own user. Most VMs open it only when woken: attach_wake.h. It is in
 * the VM's temporary directory: /tmp, or -XX:AltTempDir, whatever java.io.tmpdir says.
 *
 * The VM's owner controls that directory. So root goes there as that user, and follows no link
 * out of the VM's root. Messages call the VM "it": the caller says which process that is.
 */
#pragma once

#include "base/buffer.h"
#include "base/deadline.h"
#include "model/layout.h"
#include "proc/process.h"

#define MR_ATTACH_REPLY_MAX ((size_t)64 * 1024)

struct mr_attach {
    const struct mr_process *process;
    uid_t uid; /* the VM's effective ids, as we see them */
    gid_t gid;
    const char *tmp_path; /* its temporary directory, as it sees it */
    int tmp_fd;
    char socket[32], trigger[32]; /* names in that directory */
};

#define MR_ATTACH_NONE ((struct mr_attach){.tmp_fd = -1})

/* Touches nothing. `process` and `flags` must outlive `attach`. -EACCES: it would not serve us. */
int mr_attach_open(struct mr_attach *attach, const struct mr_process *process,
                   const struct mr_hotspot_flags *flags, struct mr_error *error);
void mr_attach_close(struct mr_attach *attach);

/* Without connecting: 1 if its user has a socket there, 0 if nothing has that name, or -errno. */
int mr_attach_has_socket(const struct mr_attach *attach, struct mr_error *error);

/*
 * Runs a diagnostic command, and appends what it printed to `output`. Nothing is sent unless the
 * process itself is at the other end.
 * -ENOTSUP: the VM has no such command. -ETIMEDOUT. -EMSGSIZE: past MR_ATTACH_REPLY_MAX.
 */
int mr_attach_command(const struct mr_attach *attach, const char *command,
                      struct mr_deadline deadline, struct mr_buffer *output,
                      struct mr_error *error);
