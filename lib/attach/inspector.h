/*
 * A client of Node's inspector. SIGUSR1 makes Node listen on a loopback port, 9229 by default. An
 * HTTP request there gives the path of a WebSocket, which carries the DevTools protocol in JSON.
 */
#pragma once

#include "attach/client.h"
#include "base/json.h"

struct mr_inspector {
    int fd;
    bool was_opened; /* by our signal, so the caller should have it closed again */
    struct mr_deadline deadline;
    struct mr_buffer received; /* and not yet taken */
};

/* Set `fd` to -1 and `deadline` first. It connects only to a socket that the process owns. */
int mr_inspector_connect(struct mr_inspector *inspector, const struct mr_process *process,
                         struct mr_error *error);
void mr_inspector_close(struct mr_inspector *inspector);

int mr_inspector_send(struct mr_inspector *inspector, const char *json, struct mr_error *error);

/* Waits for the next message. `*message` is the caller's to free, and NULL if it is not JSON. */
int mr_inspector_receive(struct mr_inspector *inspector, cJSON **message, struct mr_error *error);

/* inspector_port.c: returns the port of the inspector, after opening it if need be, or -errno. */
int mr_inspector_find_port(struct mr_inspector *inspector, const struct mr_process *process,
                           struct mr_error *error);
