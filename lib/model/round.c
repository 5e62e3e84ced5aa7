#include "model/round.h"

#include <math.h>

#include "model/metric.h"

double mr_owner_reach_share(struct mr_owner_reach reach)
{
    return reach.owned ? (double)reach.reached / (double)reach.owned : NAN;
}

void mr_round_add_whereabouts(struct mr_round *sum, const struct mr_round *more)
{
    sum->out = mr_bytes_add(sum->out, more->out);
    sum->in_page_cache = mr_bytes_add(sum->in_page_cache, more->in_page_cache);
    sum->in_swap_cache = mr_bytes_add(sum->in_swap_cache, more->in_swap_cache);
    sum->in_zram = mr_bytes_add(sum->in_zram, more->in_zram);
    sum->in_swap = mr_bytes_add(sum->in_swap, more->in_swap);
}

void mr_round_clear_whereabouts(struct mr_round *round, uint64_t value)
{
    round->out = round->in_page_cache = round->in_swap_cache = value;
    round->in_zram = round->in_swap = value;
}

void mr_round_add(struct mr_round *sum, const struct mr_round *more)
{
    sum->held |= more->held;
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        sum->paged_out[i] += more->paged_out[i];
        sum->refaulted[i] += more->refaulted[i];
    }
    sum->major_faults = mr_bytes_add(sum->major_faults, more->major_faults);
    mr_round_add_whereabouts(sum, more);
    sum->owner.owned += more->owner.owned;
    sum->owner.reached += more->owner.reached;
}
