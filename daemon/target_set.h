/* All targets, and the search for their processes. */
#pragma once

#include "daemon/async.h"
#include "daemon/target.h"

/* Zero it to start. */
struct daemon_target_set {
    struct daemon_target **items; /* in the config's order */
    size_t count;
    struct daemon_async search; /* its epoll events have a NULL pointer */
    int64_t next_search;
};

/*
 * Makes `next` for `config`, with new targets for the names that `current` lacks. Nothing that runs
 * is touched, so it may be freed in place of the takeover, as it must be if this fails.
 */
int daemon_target_set_prepare(struct daemon_target_set *next,
                              const struct daemon_target_set *current,
                              const struct daemon_config *config, struct daemon_shared *shared);

/* `next` gets the targets that stay, and takes the place of `current`. The others end. */
void daemon_target_set_take_over(struct daemon_target_set *current, struct daemon_target_set *next,
                                 const struct daemon_config *config);

void daemon_target_set_free(struct daemon_target_set *targets);

/* Does what is due, and returns when to be called again. */
int64_t daemon_target_set_tick(struct daemon_target_set *targets, int64_t now);

/* Call it after an epoll event of the search. */
void daemon_target_set_collect(struct daemon_target_set *targets);
