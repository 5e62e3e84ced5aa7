/*
 * Puts a config in force, at the start and on each reload: all of it, or none. What waits for the
 * disk, reading the file and opening or closing a state_dir, is done off the loop on a reload.
 */
#pragma once

#include "http.h"
#include "roster.h"
#include "textfile.h"

/* Zero it, and set `path` and the commons' epoll_fd and meters, to start. */
struct daemon_settings {
    const char *path;
    struct daemon_commons commons;
    struct daemon_roster roster;

    /* The rest is private. */
    struct daemon_config config;
    struct daemon_http *http;
    struct daemon_textfile *textfile;
    struct daemon_errand loading, retiring; /* their epoll events have a NULL pointer */
    bool reload_wanted;
};

/* Takes over `config`. Close the settings even if this fails. */
int daemon_settings_open(struct daemon_settings *settings, struct daemon_config *config,
                         struct mr_error *error);

void daemon_settings_reload(struct daemon_settings *settings);  /* after one that is under way */
void daemon_settings_collect(struct daemon_settings *settings); /* after an event of its errands */

/* Ends every run. False if a thread that is stuck may still use the meters. */
bool daemon_settings_close(struct daemon_settings *settings);
