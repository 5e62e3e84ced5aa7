/*
 * Unix sockets that anyone can send to. A message may carry descriptors, and the last close of one
 * takes as long as its sender likes: a socket lingers, or a file system does not answer. So no
 * received descriptor is closed on the caller's thread, not even by the kernel.
 */
#pragma once

#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>

/* The most threads that may be blocked in such a close. */
#define MR_SOCKET_CLOSERS_MAX 32

struct mr_socket_address {
    struct sockaddr_un name;
    socklen_t length;
};

/* Returns the address of a name in the abstract namespace. A long name is truncated. */
struct mr_socket_address mr_socket_abstract(const char *name);

struct mr_socket_message {
    struct mr_socket_address from;
    struct ucred sender; /* with SO_PASSCRED; otherwise the pid is 0 and the ids are -1 */
    int memfd;           /* the caller's to close; -1 unless the message had that and no other */
    size_t descriptors;  /* how many it had */
};

/*
 * Never waits. Returns the message's length, which may be more than fits, or -errno. -EMFILE:
 * descriptors were lost. -ENOBUFS: too many closes are blocked, so nothing was read.
 */
ssize_t mr_socket_receive(int fd, struct iovec data, struct mr_socket_message *message);

/* Closes a socket that may have messages or connections waiting. */
void mr_socket_closep(int *fd);
