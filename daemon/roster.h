/* All targets, and the search for their processes. */
#pragma once

#include "errand.h"
#include "target.h"

/* Zero it to start. */
struct daemon_roster {
    struct daemon_target **items; /* in the config's order */
    size_t count;
    struct daemon_errand search; /* its epoll events have a NULL pointer */
    int64_t next_search;
};

/*
 * Makes `next` for `config`, with new targets for the names that `current` lacks. Nothing that runs
 * is touched, so it may be freed in place of the takeover, as it must be if this fails.
 */
int daemon_roster_prepare(struct daemon_roster *next, const struct daemon_roster *current,
                          const struct daemon_config *config, struct daemon_commons *commons);

/* `next` gets the targets that stay, and takes the place of `current`. The others end. */
void daemon_roster_take_over(struct daemon_roster *current, struct daemon_roster *next,
                             const struct daemon_config *config);

void daemon_roster_free(struct daemon_roster *roster);

/* Does what is due, and returns when to be called again. */
int64_t daemon_roster_tick(struct daemon_roster *roster, int64_t now);
void daemon_roster_collect(struct daemon_roster *roster); /* after an event of the search */
