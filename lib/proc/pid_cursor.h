/*
 * Finds new processes without listing /proc each time. The kernel gives out ids in order, so after
 * one full list it is enough to try the ids that it has given out since.
 */
#pragma once

#include <stdint.h>

#include "proc/list.h"

/* Zero it to start. Each `last` below is a fresh mr_list_last_pid(). */
struct mr_pid_cursor {
    pid_t seen_twice, seen_once; /* the last ids that have been tried so often */
    int64_t listed, list_cost;   /* when all were last listed, and the CPU time of that */
};

/* A full list is wanted now and then, for an id that was given out of turn, as by CRIU. */
bool mr_pid_cursor_is_list_old(const struct mr_pid_cursor *cursor);

/* If `last` is an error, only lists find anything, and they get `blind_share` of a core. */
bool mr_pid_cursor_needs_list(const struct mr_pid_cursor *cursor, pid_t last, double blind_share);

int mr_pid_cursor_list(struct mr_pid_cursor *cursor, pid_t last, struct mr_list *list);

/* The ids to try now are from the one returned up to `last`. Each comes up in two calls. */
pid_t mr_pid_cursor_advance(struct mr_pid_cursor *cursor, pid_t last);

/* True if the id is a process's, and not a thread's or unused. */
bool mr_pid_probe(pid_t id, struct mr_listed *found);
