#include "disclaim/apply.h"

#include <errno.h>

/* Fills `spans` from the next steps, and returns how many. */
static size_t next_batch(const struct mr_plan *plan, struct mr_span spans[MR_ADVISE_SPANS_MAX])
{
    const size_t most = MR_MIN(plan->steps.count - plan->applied, MR_ADVISE_SPANS_MAX);
    uint64_t bytes = 0;
    size_t count = 0;

    for (; count < most && bytes < MR_PLAN_BATCH_BYTES; count++) {
        spans[count] = plan->steps.items[plan->applied + count].span;
        bytes += spans[count].end - spans[count].start;
    }
    return count;
}

int mr_apply_batch(struct mr_plan *plan, const struct mr_process *process,
                   const struct mr_pagemap *pagemap)
{
    struct mr_span spans[MR_ADVISE_SPANS_MAX];
    size_t count = next_batch(plan, spans);
    uint64_t entry;
    int result;

    if (count == 0)
        return 0;
    /* A pidfd lives through an exec, after which these addresses are another program's. */
    result = mr_pagemap_read(pagemap, spans[0].start, &entry, 1);
    if (result < 0)
        return result;

    /* A short count loses the error. The next batch starts there and gets it. */
    result = mr_advise(process->pidfd, plan->advice, spans, count);
    if (result == -ESRCH)
        return result;
    if (result < 0)
        plan->steps.items[plan->applied++].refusal = result;
    else
        plan->applied += (size_t)result;
    return plan->applied < plan->steps.count;
}
