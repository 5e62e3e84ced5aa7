/*
 * Something that is done to a target every so often, beyond watching it. `run` is called on a
 * thread of the action's own and may block; all else is called by the loop, between runs.
 */
#pragma once

#include "sample/stream.h"
#include "sample/tree.h"
#include "watch/action_options.h"

struct mr_rules;

struct mr_action {
    const char *name; /* for a warning, such as "periodic disclaim" */

    /* The time between runs; 0 if the options do not ask for this action. */
    int64_t (*period)(const struct mr_action_options *options);

    /* The state for the other calls; NULL when memory is out. */
    void *(*make)(const struct mr_action_options *options, const struct mr_rules *rules);
    void (*free)(void *state); /* on either thread */

    /* The tree may change or go during the run, so copy the processes. 0 or a negative errno. */
    int (*prepare)(void *state, const struct mr_tree *tree, bool closing);
    void (*run)(void *state);
    void (*send)(void *state, struct mr_stream *stream);

    void (*interrupt)(void *state); /* during a run, which should end soon; may be NULL */
    bool closes;                    /* if it ever ran, it runs once more when the watch stops */
};
