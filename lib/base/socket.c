#include "base/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "base/macros.h"
#include "base/worker.h"

#define DESCRIPTORS_MAX 253 /* in one message: the kernel's SCM_MAX_FD */

struct descriptors {
    size_t count;
    int items[DESCRIPTORS_MAX];
};

static atomic_int closing_threads;

static void *close_all(void *argument)
{
    struct descriptors *descriptors = argument;

    for (size_t i = 0; i < descriptors->count; i++)
        close(descriptors->items[i]);
    free(descriptors);
    closing_threads--;
    return NULL;
}

/* If no thread can be started, the descriptors stay open, which is better than blocking. */
static void close_on_new_thread(const struct descriptors *descriptors)
{
    struct descriptors *copy = malloc(sizeof(*copy));
    pthread_t thread;

    if (!copy)
        return;
    *copy = *descriptors;
    closing_threads++;
    if (mr_thread_start(&thread, close_all, copy) == 0) {
        pthread_detach(thread);
    } else {
        closing_threads--;
        free(copy);
    }
}

struct mr_socket_address mr_socket_abstract(const char *name)
{
    struct mr_socket_address address = {.name.sun_family = AF_UNIX};
    const size_t length = strnlen(name, sizeof(address.name.sun_path) - 1);

    memcpy(address.name.sun_path + 1, name, length);
    address.length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
    return address;
}

/* musl's CMSG_NXTHDR mixes signed and unsigned lengths. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-conversion"
#pragma GCC diagnostic ignored "-Wsign-compare"
static struct cmsghdr *next_control(struct msghdr *header, struct cmsghdr *part)
{
    return CMSG_NXTHDR(header, part);
}
#pragma GCC diagnostic pop

static void read_control_messages(struct msghdr *header, struct ucred *sender,
                                  struct descriptors *found)
{
    for (struct cmsghdr *part = CMSG_FIRSTHDR(header); part; part = next_control(header, part)) {
        const size_t length = part->cmsg_len - CMSG_LEN(0);

        if (part->cmsg_type == SCM_CREDENTIALS && length == sizeof(*sender))
            memcpy(sender, CMSG_DATA(part), length);
        if (part->cmsg_type == SCM_RIGHTS && length <= sizeof(found->items)) {
            memcpy(found->items, CMSG_DATA(part), length);
            found->count = length / sizeof(*found->items);
        }
    }
}

ssize_t mr_socket_receive(int fd, struct iovec data, struct mr_socket_message *message)
{
    struct descriptors found = {0};
    /* Room for them all: the kernel would close, on this thread, those that do not fit. */
    _Alignas(struct cmsghdr) char
        control[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(found.items))] = {0};
    struct msghdr header = {
        .msg_name = &message->from.name,
        .msg_namelen = sizeof(message->from.name),
        .msg_iov = &data,
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof(control),
    };

    *message = (struct mr_socket_message){.sender = {0, (uid_t)-1, (gid_t)-1}, .memfd = -1};
    if (closing_threads >= MR_SOCKET_CLOSERS_MAX)
        return -ENOBUFS;
    const ssize_t length = recvmsg(fd, &header, MSG_DONTWAIT | MSG_TRUNC | MSG_CMSG_CLOEXEC);
    if (length < 0)
        return -errno;

    message->from.length = header.msg_namelen;
    read_control_messages(&header, &message->sender, &found);
    message->descriptors = found.count;
    /* Only files in memory have seals. */
    if (found.count == 1 && fcntl(found.items[0], F_GET_SEALS) >= 0)
        message->memfd = found.items[0];
    else if (found.count > 0)
        close_on_new_thread(&found);
    if (!(header.msg_flags & MSG_CTRUNC))
        return length;
    mr_closep(&message->memfd);
    return -EMFILE;
}

/* With SO_PASSCRED even an empty message differs from the end, by the credentials it brings. */
static bool is_drained(int fd)
{
    const int on = 1;
    struct msghdr header = {0};

    if (shutdown(fd, SHUT_RD) < 0 || setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) < 0)
        return false;
    if (recvmsg(fd, &header, MSG_PEEK | MSG_DONTWAIT) < 0)
        return errno == EAGAIN;
    return !(header.msg_flags & MSG_CTRUNC);
}

void mr_socket_closep(int *fd)
{
    if (*fd < 0 || is_drained(*fd))
        mr_closep(fd);
    else
        close_on_new_thread(&(struct descriptors){1, {*fd}});
    *fd = -1;
}
