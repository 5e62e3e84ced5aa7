/*
 * Who is whose child, for many trees at once, so that a new process is looked at once and not by
 * each of them. It goes by the ids that the kernel has given out, as a tree by itself does.
 */
#pragma once

#include <stdint.h>

#include "proc/list.h"

/* Zero it to start. */
struct mr_ancestry {
    struct mr_list list; /* all that there were at the last full list, then those born since */
    uint64_t edition;    /* changes with each full list; until then the list only grows */
    int failure;         /* of the last full list, or 0 */

    /* The rest is private. */
    pid_t seen_twice, seen_once;
    size_t settled; /* entries before this one are not looked at again */
    int64_t listed, list_cost;
};

void mr_ancestry_update(struct mr_ancestry *ancestry);
void mr_ancestry_free(struct mr_ancestry *ancestry);
