/* Who is whose child, for many trees at once: a new process is looked at once, not by each. */
#pragma once

#include <stdint.h>

#include "proc/pid_cursor.h"

/* Zero it to start. */
struct mr_ancestry {
    struct mr_list list; /* all that there were at the last full list, then those born since */
    uint64_t edition;    /* changes with each full list; until then the list only grows */
    int failure;         /* of the last full list, or 0 */

    /* The rest is private. */
    struct mr_pid_cursor cursor;
    size_t settled; /* entries before this one are not looked at again */
};

void mr_ancestry_update(struct mr_ancestry *ancestry);
void mr_ancestry_free(struct mr_ancestry *ancestry);
