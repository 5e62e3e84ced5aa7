#include "disclaim/periodic/policy.h"

#include <string.h>

#include "base/clock.h"
#include "base/macros.h"

/* A JVM that has no requests takes 0.1 to 0.3% of a core, for its timers. */
#define IDLE_CPU_SHARE 0.01
#define IDLE_TIME (10 * MR_SECOND)
#define ROUND_JITTER (MR_SECOND / 2) /* so that two rounds of 5 s are always enough */

/* A category is dropped for a while if this much was paged out and nine tenths came back. */
#define JUDGED_BYTES MR_MIB
#define DROPPED_ROUNDS 256

/* Over less than this, one timer's work would count as load. */
#define CPU_WINDOW MR_SECOND

bool mr_policy_begin_round(struct mr_policy *policy, int64_t now, int64_t cpu_time)
{
    const bool was_idle = policy->is_idle;

    if (policy->rounds++ > 0 && now - policy->time < CPU_WINDOW)
        return false;
    if (policy->rounds == 1 ||
        (double)(cpu_time - policy->cpu_time) > IDLE_CPU_SHARE * (double)(now - policy->time)) {
        /* One busy round in an idle process is most often a collection. */
        policy->idle_from = was_idle ? now + 1 : now + IDLE_TIME - ROUND_JITTER;
    }
    policy->time = now;
    policy->cpu_time = cpu_time;
    policy->is_idle = now >= policy->idle_from;
    if (policy->is_idle && !was_idle)
        memset(policy->categories, 0, sizeof(policy->categories));
    return policy->is_idle && !was_idle;
}

void mr_policy_end_round(struct mr_policy *policy, const struct mr_round *round, bool swept)
{
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        __typeof__(&policy->categories[i]) category = &policy->categories[i];

        category->paged_out += round->paged_out[i];
        category->refaulted += round->refaulted[i];
        if (swept && category->paged_out >= JUDGED_BYTES &&
            category->refaulted >= category->paged_out / 10 * 9) {
            category->paged_out = category->refaulted = 0;
            category->dropped_until = policy->rounds + DROPPED_ROUNDS;
        }
    }
}

/* CPython's objects are in its allocator's arenas. */
static bool has_managed_heap(const struct mr_layout *layout)
{
    return layout->runtime > MR_RUNTIME_CPYTHON || layout->reserved[MR_HEAP] > 0 ||
           layout->unrecognised[MR_HEAP];
}

enum mr_skip mr_policy_of_category(const struct mr_policy *policy,
                                   const struct mr_disclaim_options *options,
                                   const struct mr_layout *layout, enum mr_category category)
{
    /* In a managed runtime, unknown memory may be heap that could not be read. */
    const bool may_be_heap =
        category == MR_HEAP || (category == MR_UNKNOWN && has_managed_heap(layout));

    if (options->categories >> category & 1 || (options->all && !may_be_heap))
        return MR_SKIP_NONE;

    /*
     * Other processes use shared memory. Unknown memory may be the heap of a runtime that cannot be
     * told from a native program.
     */
    if (!options->automatic || category == MR_SHARED_MEMORY || category == MR_UNKNOWN)
        return MR_SKIP_NOT_SELECTED;
    if (category == MR_GC_DATA && !policy->is_idle)
        return MR_SKIP_COLLECTOR;
    return policy->rounds < policy->categories[category].dropped_until ? MR_SKIP_IN_USE
                                                                       : MR_SKIP_NONE;
}

enum mr_skip mr_policy_of_generation(const struct mr_policy *policy,
                                     const struct mr_disclaim_options *options,
                                     enum mr_generation generation)
{
    if (generation == MR_GENERATION_OLD || policy->is_idle || options->categories >> MR_HEAP & 1)
        return MR_SKIP_NONE;
    return generation == MR_GENERATION_YOUNG ? MR_SKIP_YOUNG_HEAP : MR_SKIP_COLLECTOR;
}

/* An idle runtime's timers touch a few bytes in most of its huge pages, so they would test hot. */
bool mr_policy_splits_huge(const struct mr_policy *policy,
                           const struct mr_disclaim_options *options,
                           const struct mr_layout *layout)
{
    return options->split_huge ||
           (options->automatic && policy->is_idle && has_managed_heap(layout));
}

enum mr_generation mr_generation_at(const struct mr_layout *layout, uint64_t page_size,
                                    struct mr_span *span)
{
    if (mr_spans_hold_first_page(&layout->old_generation, page_size, span))
        return MR_GENERATION_OLD;
    return mr_spans_hold_first_page(&layout->young_generation, page_size, span)
               ? MR_GENERATION_YOUNG
               : MR_GENERATION_UNKNOWN;
}
