/*
 * A client of OpenJ9's attach API. Each VM has a directory, named by its pid, in a common one, and
 * waits on one System V semaphore that all VMs share. The client listens on a loopback port, writes
 * the port and a key into the VM's directory, and wakes every VM. The one that finds the file
 * connects and sends the key. Each message ends with a zero byte.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "attach/collect.h"
#include "base/io.h"
#include "base/text.h"
#include "proc/files.h"

#define COMMON_PATH "/tmp/.com_ibm_tools_attach"
#define SEMAPHORE_PROJECT 0xa1
#define RETRY_TIME (20 * MR_MILLISECOND)

/* A VM that was woken sleeps for 300 ms, so that it takes only one post. */
#define REPOST_MILLISECONDS 500

struct client {
    const struct mr_process *process;
    struct mr_deadline deadline;
    struct mr_credentials credentials;
    int common_fd, vm_fd, lock_fd, listener;
    int semaphore;
    bool has_reply_file;
    char key[17];
};

static void close_client(struct client *client)
{
    if (client->has_reply_file)
        unlinkat(client->vm_fd, "replyInfo", 0);
    mr_closep(&client->listener);
    mr_closep(&client->lock_fd);
    mr_closep(&client->vm_fd);
    mr_closep(&client->common_fd);
    mr_credentials_restore(&client->credentials);
}

/* The VM's user controls these directories, so root goes on as that user. */
static int open_directories(struct client *client, struct mr_error *error)
{
    struct mr_status status;
    char name[16];

    if (mr_status_read(client->process, &status) < 0)
        return mr_error_set(error, -ESRCH, "it has exited");
    client->common_fd =
        mr_files_find_in_root(client->process, COMMON_PATH, O_DIRECTORY | O_NOFOLLOW);
    if (mr_credentials_switch(&client->credentials, status.uid, status.gid) < 0)
        return mr_error_set(error, -EACCES, "it serves only user %u", status.uid);
    snprintf(name, sizeof name, "%d", status.inner_pid);
    client->vm_fd = openat(client->common_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (client->vm_fd < 0)
        return mr_error_set(error, -ENOTDIR,
                            "it has no " COMMON_PATH "/%s. Its attach API is off, or has been "
                            "given another directory or id",
                            name);
    return 0;
}

/* The clients of all users share the file, so a new one is writable whatever the umask. */
static int open_lock(int common_fd)
{
    const int flags = O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    const int fd = openat(common_fd, "_attachlock", flags | O_CREAT | O_EXCL, 0600);

    if (fd < 0)
        return openat(common_fd, "_attachlock", flags);
    (void)fchmod(fd, 0666);
    return fd;
}

/* Clients take turns, as each counts on its posts to the semaphore. */
static int lock_and_find_semaphore(struct client *client, struct mr_error *error)
{
    char path[64];

    client->lock_fd = open_lock(client->common_fd);
    if (client->lock_fd < 0)
        return mr_error_set_errno(error, -errno, COMMON_PATH "/_attachlock cannot be opened");
    while (fcntl(client->lock_fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0)
        if (mr_deadline_has_passed(client->deadline) ||
            mr_process_sleep(client->process, RETRY_TIME) == -ESRCH)
            return mr_error_set(error, -EAGAIN, "another tool holds " COMMON_PATH "/_attachlock");

    snprintf(path, sizeof path, "/proc/self/fd/%d/_notifier", client->common_fd);
    const key_t key = ftok(path, SEMAPHORE_PROJECT);

    client->semaphore = key == -1 ? -1 : semget(key, 0, 0);
    if (client->semaphore < 0)
        return mr_error_set_errno(error, -errno, "the semaphore of its attach API cannot be found");
    return 0;
}

static int listen_for_vm(struct client *client, struct mr_error *error)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    uint64_t key;

    client->listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (client->listener < 0 || bind(client->listener, (struct sockaddr *)&address, size) < 0 ||
        listen(client->listener, 1) < 0 ||
        getsockname(client->listener, (struct sockaddr *)&address, &size) < 0 ||
        getrandom(&key, sizeof key, 0) < 0)
        return mr_error_set_errno(error, -errno, "no loopback port can be opened for it");
    snprintf(client->key, sizeof client->key, "%016" PRIx64, key);

    unlinkat(client->vm_fd, "replyInfo", 0);
    MR_CLEANUP(mr_closep)
    int fd = openat(client->vm_fd, "replyInfo", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    client->has_reply_file = fd >= 0;
    if (fd < 0 || dprintf(fd, "%s\n%d\n", client->key, ntohs(address.sin_port)) < 0)
        return mr_error_set_errno(error, -errno, "its directory in " COMMON_PATH " takes no file");
    return 0;
}

/* Posts once for each VM that waits, and takes back the posts that none has used. */
static int wake_and_accept(const struct client *client, struct mr_error *error)
{
    int fd = -1;

    while (fd < 0 && !mr_deadline_has_passed(client->deadline) &&
           !mr_process_is_gone(client->process)) {
        const int waiting = semctl(client->semaphore, 0, GETNCNT);
        struct sembuf post = {.sem_op = (short)MR_MIN(waiting, 1000), .sem_flg = IPC_NOWAIT};
        struct sembuf take = {.sem_op = -1, .sem_flg = IPC_NOWAIT};

        if (waiting > 0)
            semop(client->semaphore, &post, 1);
        poll(&(struct pollfd){.fd = client->listener, .events = POLLIN}, 1, REPOST_MILLISECONDS);
        for (int i = 0; i < post.sem_op; i++)
            semop(client->semaphore, &take, 1);
        fd = accept4(client->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    }
    return fd < 0 ? mr_attach_fail_with_timeout(error) : fd;
}

/* Sends `request` unless it is NULL, and replaces `reply` by the next message. */
static int exchange(const struct client *client, int fd, const char *request,
                    struct mr_buffer *reply, struct mr_error *error)
{
    int result = request ? mr_attach_send(fd, request, strlen(request) + 1, error) : 0;

    mr_buffer_clear(reply);
    while (result == 0 && strlen(mr_buffer_text(reply)) == reply->length)
        result = mr_attach_receive(fd, client->deadline, reply, error);
    return result;
}

int mr_openj9_collect(const struct mr_process *process, struct mr_deadline deadline,
                      struct mr_error *error)
{
    MR_CLEANUP(close_client)
    struct client client = {process,     deadline,      .common_fd = -1,
                            .vm_fd = -1, .lock_fd = -1, .listener = -1};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer reply = {0};
    MR_CLEANUP(mr_closep) int fd = -1;
    int result = open_directories(&client, error);

    if (result == 0)
        result = lock_and_find_semaphore(&client, error) ?: listen_for_vm(&client, error);
    if (result == 0)
        fd = wake_and_accept(&client, error);
    if (result == 0)
        result = fd < 0 ? fd : exchange(&client, fd, NULL, &reply, error);
    if (result < 0)
        return result;
    if (!mr_text_starts_with(mr_buffer_text(&reply), "ATTACH_CONNECTED ") ||
        !strstr(mr_buffer_text(&reply), client.key))
        return mr_error_set(error, -EPROTO, "another process answered in its place");

    result = exchange(&client, fd, "ATTACH_DIAGNOSTICS:GC.run", &reply, error);
    if (result == 0)
        (void)exchange(&client, fd, "ATTACH_DETACH", &reply, NULL);
    return result;
}
