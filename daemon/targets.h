/* The targets of one config, in its order, and the job that searches for their processes. */
#pragma once

#include "daemon/target.h"

struct daemon_targets {
    struct daemon_target **items;
    size_t count;
    struct mr_worker *search; /* NULL if there is no target */
    int64_t next_search;
};

/* Makes the targets whose names are new, and starts the search. No running target is changed. */
int daemon_targets_prepare(struct daemon_targets *next, const struct daemon_targets *running,
                           const struct daemon_config *config, struct daemon_shared *shared);

/* Moves the targets that stay to `next`, and swaps the two. `next` is left with those that end. */
void daemon_targets_replace(struct daemon_targets *running, struct daemon_targets *next,
                            const struct daemon_config *config);

/* Does what is due, and returns when to be called again. */
int64_t daemon_targets_tick(struct daemon_targets *targets, const struct mr_scanner *scanner,
                            int64_t now);

void daemon_targets_collect(struct daemon_targets *targets); /* a search, if it has finished */
void daemon_targets_free(struct daemon_targets *targets);
