#include "disclaim/periodic/policy.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/containers.h"
#include "disclaim/periodic/backoff.h"
#include "proc/maps/smaps.h"
#include "proc/status.h"

/* A process that is new, or has called exec, is left this many rounds to start up. */
#define GRACE_ROUNDS 2

/* This many are enough to tell the share that is in the swap cache to within a few percent. */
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
    bool began_at_start;    /* this round's sweep did not go on from an earlier one */
    bool swept;             /* the last round left nothing that was due */
    struct mr_round recent; /* the last that was reviewed */
};

struct mr_policy {
    const struct mr_process *process;
    int64_t review_cost; /* the CPU time of the last one */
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
    *known = (struct since_exec){.frames.most = FRAMES_MAX, .grace = is_new ? GRACE_ROUNDS : 0};
}

struct mr_policy *mr_policy_new(const struct mr_process *process, bool is_new)
{
    struct mr_policy *policy = calloc(1, sizeof(*policy));

    if (policy) {
        policy->process = process;
        start_over(&policy->known, is_new);
    }
    return policy;
}

void mr_policy_freep(struct mr_policy **policy)
{
    if (!*policy)
        return;
    start_over(&(*policy)->known, false);
    mr_freep(policy);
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

/* Returns 1 if the walk went stale before the end. */
static int page_out(struct mr_policy *policy, struct mr_policy_shared *shared,
                    struct mr_sweep_walk walk, struct mr_round *round)
{
    const struct mr_layout *layout = walk.layout;
    struct since_exec *known = &policy->known;
    struct mr_picks picks = {0};
    struct mr_sweep sweep = {
        .process = policy->process,
        .pagemap = &known->pagemap,
        .options = &shared->options,
        .limits = &shared->limits,
        .walk = walk,
        .history = known->history,
        .frames = &known->frames,
        .cursor = known->cursor,
    };
    struct mr_swap *swap = &sweep.conditions.swap;

    mr_conditions_read(&sweep.conditions, policy->process);
    if (sweep.conditions.access != MR_ADVISE_ALLOWED) {
        if (mr_process_is_gone(policy->process))
            return -ESRCH;
        warn_of(shared, mr_obstacle_to_advice(sweep.conditions.access));
        return 0;
    }
    if (swap->total != MR_ABSENT && swap->free != MR_ABSENT)
        swap->free -= MR_MIN(swap->free, swap->total / SWAP_RESERVE_DIVISOR);

    const uint32_t categories = mr_backoff_categories(&known->backoff, &shared->options, layout);
    warn_of_unknown(shared, categories, layout, policy->process->pid);

    int result =
        mr_owner_search_scan(&shared->owner_search, &shared->options.owners, &known->owner_memory,
                             layout, walk.space, policy->process, &known->pagemap);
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
    known->swept = known->began_at_start && sweep.cursor == 0;
    known->cursor = sweep.cursor;
    return result < 0 ? result : sweep.is_stale;
}

/* The pagemap is opened first, so that an exec at any later time fails what follows. */
static int open_history(struct mr_policy *policy)
{
    struct since_exec *known = &policy->known;

    if (known->history)
        return 0;
    mr_pagemap_close(&known->pagemap);
    int result = mr_pagemap_open(&known->pagemap, policy->process);
    if (result < 0)
        return result;
    known->history = mr_history_new(known->pagemap.page_size);
    return known->history ? 0 : -ENOMEM;
}

/* A turn waits until it can pay for its walk twice, so that half the time goes to paging out. */
static bool await_turn(const struct mr_policy *policy, struct mr_policy_shared *shared,
                       struct mr_walk_getter walks)
{
    struct mr_cpu_account *account = shared->limits.cpu;

    /* The cost is asked for after this wait, in which a recording makes its first walk. */
    if (!mr_round_limits_await(&shared->limits, 0))
        return false;

    const int64_t cost = 2 * walks.cost(walks.context) + policy->review_cost;

    account->expected = MR_MAX(account->expected, cost);
    return mr_round_limits_await(&shared->limits, cost);
}

static int sweep(struct mr_policy *policy, struct mr_policy_shared *shared,
                 struct mr_walk_getter walks, struct mr_round *round)
{
    int result;

    policy->known.began_at_start = policy->known.cursor == 0;
    do {
        struct mr_sweep_walk walk;

        result = walks.get(walks.context, &walk);
        if (result >= 0)
            result = page_out(policy, shared, walk, round);
    } while (result > 0 && await_turn(policy, shared, walks));
    return MR_MIN(result, 0);
}

static int review(struct mr_policy *policy, struct mr_round *round)
{
    MR_CLEANUP(mr_space_free) struct mr_space space = {0};
    struct since_exec *known = &policy->known;
    const int64_t cpu = mr_clock_thread_cpu();
    uint64_t entry;

    int result = mr_maps_read(policy->process, &space);
    /* With nothing due and nothing out, no other call would notice an exec. */
    if (result >= 0)
        result = mr_pagemap_read(&known->pagemap, 0, &entry, 1);
    if (result >= 0)
        result = mr_review(&(struct mr_review){policy->process, &known->pagemap, &space,
                                               known->history, &known->frames},
                           round);
    if (result >= 0)
        known->recent = *round;
    policy->review_cost = mr_clock_thread_cpu() - cpu;
    return result;
}

/* If the limits leave the process no turn, its pages are taken to be where they were. */
static int take_turn(struct mr_policy *policy, struct mr_policy_shared *shared,
                     struct mr_walk_getter walks, struct mr_round *round)
{
    policy->known.swept = false;
    if (!round->last && !await_turn(policy, shared, walks)) {
        mr_round_add_page_locations(round, &policy->known.recent);
        return 0;
    }

    int result = open_history(policy);
    if (result == 0 && !round->held && !round->last)
        result = sweep(policy, shared, walks, round);
    return result < 0 ? result : review(policy, round);
}

/* True if the process has had any fault since the last round. */
static bool count_faults(struct mr_policy *policy, struct mr_round *round, double *faults_a_second)
{
    const struct mr_stat before = policy->stat;
    const int64_t then = policy->stat_time;

    if (mr_stat_read(policy->process, &policy->stat) < 0) {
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

static void handle_failure(struct mr_policy *policy, struct mr_policy_shared *shared, int result)
{
    if (result == -ESRCH || result == -EAGAIN)
        start_over(&policy->known, true);
    else if (result == -EACCES || result == -EPERM)
        warn_of(shared, mr_obstacle_to_advice(MR_ADVISE_NO_PTRACE));
    else
        mr_warnings_add(&shared->warnings, "round_failed",
                        "A round of periodic disclaim failed for process %d: %s.",
                        policy->process->pid, strerror(-result));
}

void mr_policy_round(struct mr_policy *policy, struct mr_policy_shared *shared,
                     struct mr_walk_getter walks, bool closing, struct mr_round *round)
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
            policy->process->pid, MR_BACKOFF_FAULTS_A_SECOND);

    if (!closing && !faulted && known->swept && known->quiet_rounds < QUIET_ROUNDS_MAX) {
        known->quiet_rounds++;
        mr_round_add_page_locations(round, &known->recent);
    } else {
        known->quiet_rounds = 0;
        result = take_turn(policy, shared, walks, round);
    }
    round->owner = known->reach;
    mr_backoff_learn(&known->backoff, round, known->swept);
    if (result >= 0 && known->history)
        result = mr_history_end_round(known->history);
    if (result < 0) {
        handle_failure(policy, shared, result);
        mr_round_clear_page_locations(round, known->history ? MR_ABSENT : 0);
    }
}
