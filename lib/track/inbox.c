#include "track/inbox.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>

#include "base/io.h"
#include "base/macros.h"
#include "base/socket.h"

int mr_inbox_open(struct mr_inbox *inbox)
{
    uint64_t salt = 0;

    *inbox = MR_INBOX_NONE;
    (void)!getrandom(&salt, sizeof(salt), GRND_NONBLOCK); /* the pid alone will nearly always do */
    (void)snprintf(inbox->name, sizeof(inbox->name), "memrecorder-track.%d.%016" PRIx64, getpid(),
                   salt);

    const struct mr_socket_address address = mr_socket_abstract(inbox->name);
    inbox->fd = epoll_create1(EPOLL_CLOEXEC);
    if (inbox->fd >= 0)
        inbox->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (inbox->listener < 0 ||
        bind(inbox->listener, (const struct sockaddr *)&address.name, address.length) < 0 ||
        listen(inbox->listener, SOMAXCONN) < 0)
        return -errno;
    return mr_io_epoll_add(inbox->fd, inbox->listener, NULL);
}

static void close_waiting(struct mr_inbox *inbox, size_t index)
{
    mr_io_epoll_remove(inbox->fd, inbox->waiting[index]);
    mr_socket_closep(&inbox->waiting[index]);
    inbox->waiting_count--;
    memmove(inbox->waiting + index, inbox->waiting + index + 1,
            (inbox->waiting_count - index) * sizeof(*inbox->waiting));
}

void mr_inbox_close(struct mr_inbox *inbox)
{
    while (inbox->waiting_count > 0)
        close_waiting(inbox, 0);
    mr_socket_closep(&inbox->listener);
    mr_closep(&inbox->fd);
}

static int receive_from(int connection, struct mr_delivery *delivery)
{
    struct mr_socket_message message;
    struct ucred sender;
    socklen_t size = sizeof(sender);

    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &sender, &size) < 0)
        return -ENOMSG;

    const ssize_t result = mr_socket_receive(connection, (struct iovec){0}, &message);
    if (result == -EAGAIN || result == -EMFILE || result == -ENOBUFS)
        return (int)result;
    if (message.descriptors == 0)
        return -ENOMSG;
    *delivery = (struct mr_delivery){.fd = message.memfd, .pid = sender.pid, .user = sender.uid};
    return 0;
}

int mr_inbox_receive(struct mr_inbox *inbox, struct mr_delivery *delivery)
{
    for (size_t i = 0; i < inbox->waiting_count; i++) {
        int result = receive_from(inbox->waiting[i], delivery);

        if (result != -EAGAIN) {
            close_waiting(inbox, i);
            return result;
        }
    }

    MR_CLEANUP(mr_socket_closep)
    int connection = accept4(inbox->listener, NULL, NULL, SOCK_CLOEXEC);
    if (connection < 0)
        return errno == ECONNABORTED ? -ENOMSG : -errno;

    int result = receive_from(connection, delivery);
    if (result != -EAGAIN)
        return result;
    if (inbox->waiting_count == MR_INBOX_WAITING_MAX)
        close_waiting(inbox, 0);
    if (mr_io_epoll_add(inbox->fd, connection, NULL) == 0) {
        inbox->waiting[inbox->waiting_count++] = connection;
        connection = -1; /* NOLINT(clang-analyzer-deadcode.DeadStores): its cleanup reads it */
    }
    return -ENOMSG;
}
