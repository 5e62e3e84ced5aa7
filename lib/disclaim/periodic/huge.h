/*
 * A page-out splits a transparent huge page, so one is tested for use first. MADV_COLD clears its
 * accessed bit. A second or two later it is cleared again, and if the mapping's unreferenced memory
 * rises, the page had been used. This needs no idle-page tracking.
 *
 * A page in constant use sets its bit again before smaps can be read, and so can pass for cold in a
 * mapping that has cold ones too. It comes back at once, and MADV_COLLAPSE makes it whole again.
 */
#pragma once

#include "disclaim/periodic/round.h"

/* Zero it for each sweep, and free `taken`. */
struct mr_huge_test {
    struct mr_span judged; /* the whole huge pages of the last test */
    bool is_cold;
    unsigned streak; /* how many in a row have had that verdict */

    struct mr_picks taken; /* the anonymous ones that went out, and may have to be mended */
    int64_t first_taken_at, last_taken_at;
};

/*
 * Takes the huge page `page` one step on: it is marked cold, or found to be so, or gets a strike.
 * Those after it, up to `end`, may be tested with it. Returns 1 if it may go, 0 if not, or -ESRCH.
 */
int mr_huge_test(struct mr_huge_test *test, struct mr_sweep *sweep, const struct mr_pick *page,
                 uint64_t end, struct mr_round *round);

/* Notes that a huge page has been paged out. 0 or -ENOMEM. */
int mr_huge_note_taken(struct mr_huge_test *test, const struct mr_pick *page);

/* Mends the taken pages that are in use. Unless `now`, it waits for more to gather. 0 or -errno. */
int mr_huge_mend(struct mr_huge_test *test, struct mr_swept_space *space, struct mr_round *round,
                 bool now);

/*
 * A hot page misses that if its process got no CPU in time, or its write to swap was slow. So the
 * next round mends those that are mostly back. Returns 1 if there were any, 0 if not, or -errno.
 */
int mr_huge_mend_late(struct mr_swept_space *space, struct mr_round *round);
