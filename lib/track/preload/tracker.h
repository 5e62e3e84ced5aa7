/*
 * Starting the tracker, and the way into it for every call that leaves the fast path. The files in
 * hooks/ build on this one, which knows them only through MR_ON_START.
 */
#pragma once

#include "track/preload/state.h"

/*
 * Has `function` called once while the tracker starts, in no fixed order, so that a hook can look
 * up the function that it hides. mr_tracker and mr_allocator.object are set by then. Under a
 * sanitizer `counts_blocks` is false, and the function may call nothing of libc's but dlsym.
 */
#define MR_ON_START(function)                                                                      \
    static void (*const on_start_##function)(void) __attribute__((used, section("mr_on_start"))) = \
        function

/* Starts the tracker unless that has been done, so that mr_allocator is the real one. */
void mr_tracker_start(void);

/*
 * The same, unless the program has its own malloc: libc would call that malloc during the start,
 * and it may be the caller, with its lock held. Returns false if the start is left to the
 * constructor.
 */
bool mr_tracker_start_from_mmap(void);

/*
 * Starts the tracker if need be. Returns false if the call must pass uncounted, because there is no
 * counts file or the thread is inside the tracker already. Neither function changes errno.
 */
bool mr_tracker_enter(void);
void mr_tracker_leave(void);
