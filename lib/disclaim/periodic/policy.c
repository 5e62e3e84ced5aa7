#include "disclaim/periodic/policy.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "classify/live.h"
#include "disclaim/periodic/backoff.h"
#include "disclaim/periodic/review.h"
#include "disclaim/periodic/sweep.h"
#include "proc/counters.h"
#include "proc/maps/smaps.h"

/* Enough to tell the share that is in the swap cache to within a few percent. */
#define FRAMES_MAX 1024

/* A process without faults has no new pages, but retries fall due and caches drain anyway. */
#define QUIET_ROUNDS_MAX 7

/* This share of the host's swap is left for the kernel's own needs. */
#define SWAP_RESERVE_DIVISOR 10

/* What is known of the address space, and is void after an exec. */
struct since_exec {
    struct mr_pagemap pagemap;
    struct mr_history *history;
    struct mr_frame_samples frames;
    struct mr_backoff backoff;
    struct mr_owner_memory owner_memory;
    struct mr_owner_reach reach; /* after the last sweep */
    uint64_t cursor;
    unsigned grace, quiet_rounds;
    bool swept;             /* the last round left nothing that was due */
    struct mr_round recent; /* the last that was reviewed */
};

struct mr_policy {
    struct mr_process process;
    struct mr_live_classifier classifier;
    struct since_exec known;
    struct mr_stat stat; /* at the last round */
    int64_t stat_time;   /* 0 before the first */
};

static void start_over(struct since_exec *known, bool is_new)
{
    mr_pagemap_close(&known->pagemap);
    mr_history_freep(&known->history);
    free(known->frames.items);
    mr_owner_memory_free(&known->owner_memory);
    *known = (struct since_exec){.frames.most = FRAMES_MAX,
                                 .grace = is_new ? MR_POLICY_GRACE_ROUNDS : 0};
}

int mr_policy_new(struct mr_policy **policy, const struct mr_process *process, bool is_new)
{
    MR_CLEANUP(mr_policy_freep) struct mr_policy *made = calloc(1, sizeof(*made));
    if (!made)
        return -ENOMEM;

    int result = mr_process_copy(&made->process, process);
    if (result < 0)
        return result;
    start_over(&made->known, is_new);
    *policy = made;
    made = NULL;
    return 0;
}

void mr_policy_freep(struct mr_policy **policy)
{
    if (!*policy)
        return;
    start_over(&(*policy)->known, false);
    mr_live_classifier_free(&(*policy)->classifier);
    mr_process_close(&(*policy)->process);
    mr_freep(policy);
}

const struct mr_process *mr_policy_process(const struct mr_policy *policy)
{
    return &policy->process;
}

static void warn_of(struct mr_policy_shared *shared, const struct mr_obstacle *obstacle)
{
    if (obstacle)
        mr_warnings_add(&shared->warnings, mr_skips[obstacle->skip].name,
                        "Periodic disclaim left pages alone. %s %s", obstacle->cause,
                        obstacle->remedy);
}

/* Says why `auto` takes little from a process whose memory is mostly unknown. */
static void warn_of_unknown(struct mr_policy_shared *shared, uint32_t categories,
                            const struct mr_layout *layout, pid_t pid)
{
    const uint64_t unknown = layout->categories[MR_UNKNOWN].rss;
    uint64_t rss = 0;

    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        rss += layout->categories[i].rss;
    if (shared->options.automatic && !(categories >> MR_UNKNOWN & 1) && unknown > rss / 2)
        mr_warnings_add(&shared->warnings, "unknown_kept",
                        "Most of process %d was unknown memory, which 'auto' leaves alone, as it "
                        "may be a garbage-collected heap. If it is not, add the category "
                        "'unknown', or give the memory a category in a rules file.",
                        pid);
}

static int measure_reach(struct since_exec *known)
{
    struct mr_owner_reach reach = {0};
    int result = known->owner_memory.owner.found
                     ? mr_owner_memory_measure(&known->owner_memory, &known->pagemap, &reach)
                     : 0;

    if (result == 0)
        known->reach =
            (struct mr_owner_reach){reach.owned / MR_KIB * MR_KIB, reach.reached / MR_KIB * MR_KIB};
    return result;
}

static int pick(struct mr_picks *picks, uint32_t categories, const struct mr_owned_pages *owned,
                const struct mr_layout *layout, uint64_t page_size)
{
    struct mr_selector selectors[MR_CATEGORY_COUNT];
    struct mr_selection selection = {.items = selectors, .owned = owned};

    for (enum mr_category i = 0; i < MR_CATEGORY_COUNT; i++)
        if (categories >> i & 1)
            selectors[selection.count++] =
                (struct mr_selector){.kind = MR_SELECT_CATEGORY, .category = i};
    return mr_select_pages(picks, &selection, layout, page_size);
}

static int page_out(struct mr_policy *policy, struct mr_policy_shared *shared,
                    const struct mr_layout *layout, const struct mr_space *space,
                    struct mr_round *round)
{
    struct since_exec *known = &policy->known;
    struct mr_picks picks = {0};
    struct mr_sweep sweep = {
        .process = &policy->process,
        .pagemap = &known->pagemap,
        .options = &shared->options,
        .throttle = &shared->throttle,
        .history = known->history,
        .frames = &known->frames,
        .cursor = known->cursor,
    };
    struct mr_swap *swap = &sweep.conditions.swap;

    mr_conditions_read(&sweep.conditions, &policy->process);
    if (sweep.conditions.access != MR_ADVISE_ALLOWED) {
        if (mr_process_is_gone(&policy->process))
            return -ESRCH;
        warn_of(shared, mr_obstacle_to_advice(sweep.conditions.access));
        return 0;
    }
    if (swap->total != MR_ABSENT && swap->free != MR_ABSENT)
        swap->free -= MR_MIN(swap->free, swap->total / SWAP_RESERVE_DIVISOR);

    const uint32_t categories = mr_backoff_categories(&known->backoff, &shared->options, layout);
    warn_of_unknown(shared, categories, layout, policy->process.pid);

    int result =
        mr_owner_search_survey(&shared->owner_search, &shared->options.owners, &known->owner_memory,
                               layout, space, &policy->process, &known->pagemap);
    if (result == 0)
        result = pick(&picks, categories, &known->owner_memory.owned_pages, layout,
                      known->pagemap.page_size);
    if (result == 0)
        result = mr_sweep(&sweep, &picks, round);
    if (result == 0)
        result = measure_reach(known);
    free(picks.items);

    if (sweep.lacked_ownership)
        warn_of(shared, &mr_obstacle_of_foreign_files);
    if (sweep.lacked_swap)
        warn_of(shared, mr_obstacle_to_swapping(swap, MR_ABSENT));
    known->swept = known->cursor == 0 && sweep.cursor == 0;
    known->cursor = sweep.cursor;
    return result;
}

/* The pagemap is opened first, so that an exec at any later time fails what follows. */
static int open_history(struct mr_policy *policy)
{
    struct since_exec *known = &policy->known;

    if (known->history)
        return 0;
    mr_pagemap_close(&known->pagemap);
    int result = mr_pagemap_open(&known->pagemap, &policy->process);
    if (result < 0)
        return result;
    known->history = mr_history_new(known->pagemap.page_size);
    return known->history ? 0 : -ENOMEM;
}

static int sweep_and_review(struct mr_policy *policy, struct mr_policy_shared *shared,
                            struct mr_round *round)
{
    const struct mr_classify_options options = {.rules = shared->rules};
    MR_CLEANUP(mr_space_free) struct mr_space space = {0};
    MR_CLEANUP(mr_layout_free) struct mr_layout layout = {0};
    struct since_exec *known = &policy->known;
    const bool may_take = !round->held && !round->last && !mr_throttle_is_over(&shared->throttle);
    uint64_t entry;

    known->swept = false;
    int result = open_history(policy);
    if (result == 0)
        result = may_take ? mr_live_classify(&policy->classifier, &policy->process, &options,
                                             &space, &layout)
                          : mr_smaps_read(&policy->process, &space);
    /* With nothing due and nothing out, no other call would notice an exec. */
    if (result >= 0)
        result = mr_pagemap_read(&known->pagemap, 0, &entry, 1);
    if (result >= 0 && may_take)
        result = page_out(policy, shared, &layout, &space, round);
    if (result >= 0)
        result = mr_review(&(struct mr_review){&policy->process, &known->pagemap, &space,
                                               known->history, &known->frames},
                           round);
    if (result >= 0)
        known->recent = *round;
    return result;
}

/* True if the process has had any fault since the last round. */
static bool count_faults(struct mr_policy *policy, struct mr_round *round, double *faults_a_second)
{
    const struct mr_stat before = policy->stat;
    const int64_t then = policy->stat_time;

    if (mr_stat_read(&policy->process, &policy->stat) < 0) {
        policy->stat = before;
        return true;
    }
    policy->stat_time = mr_clock_now();
    if (then == 0)
        return true;
    round->major_faults = policy->stat.major_faults - before.major_faults;
    *faults_a_second = (double)round->major_faults / mr_clock_seconds(policy->stat_time - then);
    return round->major_faults > 0 || policy->stat.minor_faults != before.minor_faults;
}

static void explain(struct mr_policy *policy, struct mr_policy_shared *shared, int result)
{
    if (result == -ESRCH || result == -EAGAIN)
        start_over(&policy->known, true);
    else if (result == -EACCES || result == -EPERM)
        warn_of(shared, mr_obstacle_to_advice(MR_ADVISE_NO_PTRACE));
    else
        mr_warnings_add(&shared->warnings, "round_failed",
                        "A round of periodic disclaim failed for process %d: %s.",
                        policy->process.pid, strerror(-result));
}

void mr_policy_round(struct mr_policy *policy, struct mr_policy_shared *shared, bool closing,
                     struct mr_round *round)
{
    struct since_exec *known = &policy->known;
    double faults_a_second = 0;
    int result = 0;

    *round = (struct mr_round){.gentle = shared->options.gentle, .last = closing};
    if (known->grace > 0) {
        known->grace--;
        return;
    }
    const bool faulted = count_faults(policy, round, &faults_a_second);

    round->held = !closing && mr_backoff_holds(&known->backoff, faults_a_second);
    if (round->held)
        mr_warnings_add(
            &shared->warnings, "disclaim_held",
            "Periodic disclaim held off, as process %d kept taking over %d major faults "
            "a second. Choose fewer categories, or a longer period.",
            policy->process.pid, MR_BACKOFF_FAULTS_A_SECOND);

    if (!closing && !faulted && known->swept && known->quiet_rounds < QUIET_ROUNDS_MAX) {
        known->quiet_rounds++;
        mr_round_add_whereabouts(round, &known->recent);
    } else {
        known->quiet_rounds = 0;
        result = sweep_and_review(policy, shared, round);
    }
    round->owner = known->reach;
    mr_backoff_learn(&known->backoff, round, known->swept);
    if (result >= 0 && known->history)
        result = mr_history_end_round(known->history);
    if (result < 0) {
        explain(policy, shared, result);
        mr_round_clear_whereabouts(round, known->history ? MR_ABSENT : 0);
    }
}
