/*
 * How `memrecorder mark` reaches a recording. Each run listens on an abstract Unix socket, which
 * leaves no file behind and whose name says who records what. Anyone can send to such a socket, or
 * take its name, so both ends check the credentials that the kernel attaches to a message.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "watch/watch.h"

/* Opens the recorder's end. Returns a descriptor for mr_socket_closep(), or -errno. */
int mr_marks_listen(pid_t target);

/* Sends a warning that says why mr_marks_listen() failed. The run goes on without marks. */
void mr_marks_warn(struct mr_watch *watch, int failure);

/*
 * Answers one request, if there is any. Only our own user and root may start a phase. If the socket
 * can no longer be read safely, it is closed with a warning.
 */
void mr_marks_serve(int *fd, struct mr_watch *watch);

/* A run that listens. */
struct mr_listener {
    uid_t user;
    pid_t recorder, target;
};

/* Zero it to start; free `items`. */
struct mr_listeners {
    struct mr_listener *items;
    size_t count, capacity;
};

/*
 * Finds the recordings of `pid`, or of its nearest ancestor that has any; a recorder's own pid will
 * do too. With 0: those that we run under, or else those of the only target that we may mark.
 * -ESRCH: there is none. -ENOTUNIQ: there are several targets, which the message lists.
 */
int mr_marks_find(pid_t pid, struct mr_listeners *found, struct mr_error *error);

/* Returns -EINVAL unless a phase can have this name. */
int mr_marks_check_name(const char *name, struct mr_error *error);

/* Returns when the phase has begun. */
int mr_marks_send(const struct mr_listener *listener, const char *name, struct mr_error *error);
