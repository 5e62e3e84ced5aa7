/* What a recording did to its target, beyond watching. Sizes are whole KiB, summed over a tree. */
#pragma once

#include <stdbool.h>

#include "model/category.h"

/* How much of the named libraries' memory a page-out got at. */
struct mr_owner_reach {
    uint64_t owned;   /* live blocks, and the touched pages of anonymous mappings; 0: no owner */
    uint64_t reached; /* of that, on pages that are out */
};

/* From 0 to 1; NaN if nothing is owned. */
double mr_owner_reach_share(struct mr_owner_reach reach);

/* One round of periodic disclaim. */
struct mr_round {
    bool gentle; /* the pages were only marked cold, so `paged_out` is what was marked */
    bool held;   /* a process was left alone, because its major faults stayed high */
    bool last;   /* the closing account of a run: it pages nothing out, and counts as no round */
    uint64_t paged_out[MR_CATEGORY_COUNT]; /* left the process in this round */
    uint64_t refaulted[MR_CATEGORY_COUNT]; /* came back since the round before */
    uint64_t major_faults;                 /* of the target, since the round before; or MR_ABSENT */

    /*
     * Of all that the rounds so far took, what is out now, and where. Any may be MR_ABSENT. The
     * three in the middle are still RAM, and what they leave of `out` is really free; so one that
     * the machine does not have is 0.
     */
    uint64_t out;
    uint64_t in_page_cache, in_swap_cache, in_zram; /* for zram and zswap, as compressed */
    uint64_t in_swap;                               /* anonymous, whether cached or not */

    struct mr_owner_reach owner;
};

/* Sums over the processes of a tree. The whereabouts are `out` and its parts. */
void mr_round_add(struct mr_round *sum, const struct mr_round *more);
void mr_round_add_whereabouts(struct mr_round *sum, const struct mr_round *more);
void mr_round_clear_whereabouts(struct mr_round *round, uint64_t value); /* to 0 or MR_ABSENT */

/* One periodic trim. */
struct mr_trim {
    uint64_t released; /* the fall in resident anonymous memory across the requests, or MR_ABSENT */
};
