/* The socket through which each tracked process hands over its counts file as it starts. */
#pragma once

#include <sys/types.h>

#define MR_INBOX_WAITING_MAX 64

struct mr_inbox {
    int fd; /* polls readable when there may be a delivery */
    char name[64];

    /* The rest is private. */
    int listener;
    int waiting[MR_INBOX_WAITING_MAX]; /* connected, but yet to send; the oldest first */
    size_t waiting_count;
};

#define MR_INBOX_NONE ((struct mr_inbox){.fd = -1, .listener = -1})

/* Anyone can connect, so check `pid` and `user`, which come from the kernel. */
struct mr_delivery {
    int fd; /* a memfd, the caller's to close; -1 if something else was sent */
    pid_t pid;
    uid_t user;
};

int mr_inbox_open(struct mr_inbox *inbox);
void mr_inbox_close(struct mr_inbox *inbox);

/*
 * Never waits. Returns -EAGAIN if there is no delivery, or -ENOMSG if the caller should try again.
 */
int mr_inbox_receive(struct mr_inbox *inbox, struct mr_delivery *delivery);
