/*
 * Puts a config in force, at the start and on each reload: all of it, or none. What waits for the
 * disk, reading the file and opening or closing a state_dir, is done off the loop on a reload.
 */
#pragma once

#include "daemon/metrics/http.h"
#include "daemon/metrics/textfile.h"
#include "daemon/target_set.h"

/* Zero it, and set `path` and `shared`'s epoll_fd and meters, to start. */
struct daemon_service {
    const char *path;
    struct daemon_shared shared;
    struct daemon_target_set targets;

    /* The rest is private. */
    struct daemon_config config;
    struct daemon_http *http;
    struct daemon_textfile *textfile;
    struct daemon_async loading, retiring; /* their epoll events have a NULL pointer */
    bool reload_wanted;
};

/* Takes over `config`. Close the service even if this fails. */
int daemon_service_open(struct daemon_service *service, struct daemon_config *config,
                        struct mr_error *error);

void daemon_service_reload(struct daemon_service *service);  /* after one that is under way */
void daemon_service_collect(struct daemon_service *service); /* after an event of its jobs */

/* Ends every run. False if a thread that is stuck may still use the meters. */
bool daemon_service_close(struct daemon_service *service);
