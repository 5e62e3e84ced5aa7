#include "attach/hotspot.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "attach/collect.h"
#include "proc/files.h"
#include "proc/status.h"

#define RETRY_MILLISECONDS 20

/*
 * The serial collector leaves dead objects in place, up to 5% of the old generation's capacity, in
 * all but every fourth full collection.
 */
#define SERIAL_COLLECTIONS 4

int mr_attach_open(struct mr_attach *attach, const struct mr_process *process,
                   const struct mr_hotspot_flags *flags, struct mr_error *error)
{
    struct mr_credentials credentials;
    struct mr_status status;

    *attach = (struct mr_attach){.process = process, .flags = flags, .tmp_fd = -1};
    attach->tmp_path = flags->temp_dir[0] ? flags->temp_dir : "/tmp";
    if (mr_status_read(process, &status) < 0 || status.inner_pid == 0)
        return mr_error_set(error, -ESRCH, "its ids cannot be read from /proc");
    attach->uid = status.uid;
    attach->gid = status.gid;
    snprintf(attach->socket, sizeof attach->socket, ".java_pid%d", status.inner_pid);
    snprintf(attach->trigger, sizeof attach->trigger, ".attach_pid%d", status.inner_pid);
    /* The VM binds DIRECTORY/.java_pidN.tmp, and then renames it. */
    if (strlen(attach->tmp_path) + strlen(attach->socket) + sizeof "/.tmp" >
        sizeof((struct sockaddr_un){0}.sun_path))
        return mr_error_set(error, -ENAMETOOLONG,
                            "its -XX:AltTempDir is too long for the path of a socket");

    if (mr_credentials_switch(&credentials, attach->uid, attach->gid) < 0)
        return mr_error_set(error, -EACCES,
                            "it serves only user %u with group %u. Run as that user, or as root",
                            attach->uid, attach->gid);
    mr_credentials_restore(&credentials);
    attach->tmp_fd = mr_files_find_in_root(process, attach->tmp_path, O_DIRECTORY | O_NOFOLLOW);
    if (attach->tmp_fd < 0)
        return mr_error_set_errno(error, attach->tmp_fd,
                                  "its %s, where the attach socket belongs, cannot be opened",
                                  attach->tmp_path);
    return 0;
}

void mr_attach_close(struct mr_attach *attach)
{
    mr_closep(&attach->tmp_fd);
}

/* Returns an O_PATH descriptor, so that the connection goes to the file that was checked. */
static int find_socket(const struct mr_attach *attach, struct mr_error *error)
{
    int fd = openat(attach->tmp_fd, attach->socket, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat file;

    if (fd < 0)
        return mr_error_set_errno(error, -errno, "its %s/%s cannot be opened", attach->tmp_path,
                                  attach->socket);
    if (fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode) && file.st_uid == attach->uid)
        return fd;
    close(fd);
    return mr_error_set(error, -EEXIST, "its %s/%s is not a socket of its user's. Remove that file",
                        attach->tmp_path, attach->socket);
}

int mr_attach_has_socket(const struct mr_attach *attach, struct mr_error *error)
{
    MR_CLEANUP(mr_closep) int fd = find_socket(attach, error);

    if (fd == -ENOENT)
        return 0;
    return fd < 0 ? fd : 1;
}

/* A VM in a user namespace would not recognize root, so the connection is made as its user. */
static int connect_as_its_user(const struct mr_attach *attach, int fd, int socket_file)
{
    MR_CLEANUP(mr_credentials_restore) struct mr_credentials credentials = {0};
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int result = mr_credentials_switch(&credentials, attach->uid, attach->gid);

    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", socket_file);
    if (result == 0 && connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        result = -errno;
    return result;
}

static int connect_to_vm(const struct mr_attach *attach, int fd, struct mr_deadline deadline,
                         struct mr_error *error)
{
    MR_CLEANUP(mr_closep) int socket_file = find_socket(attach, error);
    struct ucred peer;
    socklen_t size = sizeof peer;
    int result;

    if (socket_file < 0)
        return socket_file;
    /* The VM serves one client at a time, and keeps five waiting. */
    while ((result = connect_as_its_user(attach, fd, socket_file)) == -EAGAIN) {
        if (mr_deadline_has_passed(deadline))
            return mr_attach_fail_with_timeout(error);
        poll(NULL, 0, RETRY_MILLISECONDS);
    }
    if (result < 0)
        return mr_error_set_errno(error, result, "its %s/%s takes no connection", attach->tmp_path,
                                  attach->socket);

    /* Containers that share a /tmp may each have a process 1. */
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
        peer.pid != attach->process->pid || mr_process_is_gone(attach->process))
        return mr_error_set(error, -EEXIST, "another process listens on its %s/%s",
                            attach->tmp_path, attach->socket);
    return 0;
}

/*
 * A request is the protocol's version, an operation and three arguments, each terminated. Every JDK
 * accepts version 1.
 */
static int send_request(int fd, const char *command, struct mr_error *error)
{
    char request[256];
    int length = snprintf(request, sizeof request, "1%cjcmd%c%s%c%c%c", 0, 0, command, 0, 0, 0);

    if (length >= (int)sizeof request)
        return mr_error_set(error, -E2BIG, "the command is too long");
    return mr_attach_send(fd, request, (size_t)length, error);
}

/* The VM ends its reply by hanging up. */
static int read_reply(int fd, struct mr_deadline deadline, struct mr_buffer *reply,
                      struct mr_error *error)
{
    int result = 0;

    while (result == 0)
        result = mr_attach_receive(fd, deadline, reply, error);
    return result == -EPIPE && reply->length > 0 ? 0 : result;
}

/* "-1\njava.lang.IllegalArgumentException: Unknown diagnostic command\n" */
static int parse_reply(const char *reply, const char *command, struct mr_buffer *output,
                       struct mr_error *error)
{
    char *text;
    const long status = strtol(reply, &text, 10);

    if (text == reply || *text++ != '\n')
        return mr_error_set(error, -EPROTO, "its answer is not in the attach protocol");
    if (strstr(text, "Unknown diagnostic command"))
        return mr_error_set(error, -ENOTSUP, "its JDK has no %s. A later one does", command);
    if (status != 0)
        return mr_error_set(error, -EPROTO, "it answered %s with status %ld: %.*s", command, status,
                            (int)MR_MIN(strcspn(text, "\n"), 200), text);
    mr_buffer_puts(output, text);
    return 0;
}

int mr_attach_command(const struct mr_attach *attach, const char *command,
                      struct mr_deadline deadline, struct mr_buffer *output, struct mr_error *error)
{
    MR_CLEANUP(mr_closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    MR_CLEANUP(mr_buffer_free) struct mr_buffer reply = {0};

    if (fd < 0)
        return mr_error_set_errno(error, -errno, "a socket cannot be made");
    int result = connect_to_vm(attach, fd, deadline, error);
    if (result == 0)
        result = send_request(fd, command, error);
    if (result == 0)
        result = read_reply(fd, deadline, &reply, error);
    return result < 0 ? result : parse_reply(mr_buffer_text(&reply), command, output, error);
}

int mr_hotspot_collect(const struct mr_process *process, const struct mr_layout *layout,
                       struct mr_deadline deadline, struct mr_error *error)
{
    MR_CLEANUP(mr_attach_close) struct mr_attach attach = MR_ATTACH_NONE;
    MR_CLEANUP(mr_buffer_free) struct mr_buffer output = {0};
    int result = mr_attach_open(&attach, process, &layout->hotspot, error);

    attach.risks_thread_dump = true;
    if (result == 0)
        result = mr_attach_has_socket(&attach, error);
    if (result == 0)
        result = mr_attach_may_wake(&attach, error) ?: mr_attach_wake(&attach, deadline, error);

    const int count = layout->hotspot.serial_gc ? SERIAL_COLLECTIONS : 1;

    for (int i = 0; i < count && result >= 0; i++)
        result = mr_attach_command(&attach, "GC.run", deadline, &output, error);
    return result;
}
