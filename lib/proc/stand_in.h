/* An idle child with no capabilities, on which to try what needs another process. */
#pragma once

#include <sys/types.h>

/* Zero it to start. */
struct mr_stand_in {
    pid_t pid;
    int tether; /* the child ends when this closes, so it cannot outlive us */
};

int mr_stand_in_start(struct mr_stand_in *stand_in);
void mr_stand_in_stop(struct mr_stand_in *stand_in);
