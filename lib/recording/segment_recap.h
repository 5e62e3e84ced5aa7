/* What a run's later events rest on, kept so that it can be told to one who missed the earlier. */
#pragma once

#include "model/allocations.h"
#include "model/event.h"

struct mr_recap_process {
    char *name; /* NULL if the slot is free */
    pid_t pid;
    bool was_read, was_walked;
    uint64_t rss, swap, pss;
};

/* Zero it to start. Its size depends on the processes and origins, not on the run's length. */
struct mr_recap {
    struct {
        struct mr_recap_process *items; /* by slot */
        size_t count, capacity;
    } processes;
    struct mr_warnings warnings;
    char *phase;
    bool has_heavy;
    struct mr_heavy heavy;
    struct mr_round *account; /* the last round without its traffic, or NULL */
    struct mr_origins *origins;
    struct mr_allocations tracker; /* without accounts */
    struct {
        struct mr_account *items; /* by origin */
        size_t count, capacity;
    } accounts;
};

int mr_recap_take(struct mr_recap *recap, const struct mr_event *event); /* 0 or -ENOMEM */

/* These send events of that time, and return 0, -ENOMEM or the sink's error. */

/* The processes, warnings, origins and phase, as far as they differ from those in `known`. */
int mr_recap_tell_names(const struct mr_recap *recap, const struct mr_recap *known, int64_t time,
                        struct mr_sink sink);

/* The last sample of each kind. The names must have been told. */
int mr_recap_tell_samples(const struct mr_recap *recap, int64_t time, struct mr_sink sink);

/* A light and a heavy sample in which nothing was measured. */
int mr_recap_tell_absence(const struct mr_recap *recap, int64_t time, struct mr_sink sink);

void mr_recap_free(struct mr_recap *recap); /* leaves it zeroed */
