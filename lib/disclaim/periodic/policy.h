/* Decides which memory of one process periodic disclaim may take, and why the rest stays. */
#pragma once

#include "disclaim/periodic/options.h"
#include "model/event.h"
#include "model/snapshot.h"

/* Zero it to start. Nothing here reads a clock. */
struct mr_policy {
    uint32_t rounds;
    int64_t time, cpu_time; /* at the last round */
    int64_t idle_from;      /* the time from which it counts as idle, unless it works meanwhile */
    bool is_idle;
    struct {
        uint64_t paged_out, refaulted; /* since it was last dropped */
        uint32_t dropped_until;
    } categories[MR_CATEGORY_COUNT];
};

/* Begins a round, given the process's CPU time. True if the process has just become idle. */
bool mr_policy_begin_round(struct mr_policy *policy, int64_t now, int64_t cpu_time);

/* Ends a round. A category is judged only if `swept`, which says that every page was tried. */
void mr_policy_end_round(struct mr_policy *policy, const struct mr_round *round, bool swept);

/* Returns why the whole of a category stays, or MR_SKIP_NONE. */
enum mr_skip mr_policy_of_category(const struct mr_policy *policy,
                                   const struct mr_disclaim_options *options,
                                   const struct mr_layout *layout, enum mr_category category);

/* Returns why that part of a heap stays, where its category does not; or MR_SKIP_NONE. */
enum mr_skip mr_policy_of_generation(const struct mr_policy *policy,
                                     const struct mr_disclaim_options *options,
                                     enum mr_generation generation);

/* Returns true if huge pages go without a test for use. */
bool mr_policy_splits_huge(const struct mr_policy *policy,
                           const struct mr_disclaim_options *options,
                           const struct mr_layout *layout);

/*
 * Returns the generation of the heap's page at `span->start`, and cuts the span where that ends.
 * A page that is only partly old or young is of unknown generation.
 */
enum mr_generation mr_generation_at(const struct mr_layout *layout, uint64_t page_size,
                                    struct mr_span *span);
