#include "watch/disclaim_turn.h"

#include <errno.h>
#include <string.h>

#include "base/containers.h"
#include "disclaim/periodic/huge.h"
#include "disclaim/periodic/sweep.h"
#include "disclaim/swap_cache.h"

/* A review is put off until the faults could have cost this share of a round's limit. */
#define REVIEW_DIVISOR 4
#define UNREVIEWED_ROUNDS_MAX 7

/* One fault can map many pages, so a rise in RSS by this share of what is out gets one too. */
#define RISE_DIVISOR 16

/* A sweep needs a walk, so sweeps get rarer after one that takes under this share of memory. */
#define WORTHWHILE_DIVISOR 50
#define GAP_ROUNDS_MAX 7

/* This share of the host's swap is left for the kernel's own needs. */
#define SWAP_RESERVE_DIVISOR 10

/* A page must stay unused for this long, and for one round, before it leaves the swap cache. */
#define TRIAL_TIME MR_SECOND

/* A huge page that is used less often than this gains nothing from being huge. */
#define HUGE_TRIAL_TIME (2 * MR_SECOND)

static bool is_open(const struct mr_swept_space *space)
{
    return space->process != NULL;
}

/* Forgets all that is known of the address space. */
static void reset_process(struct mr_disclaimed_process *state, unsigned grace)
{
    if (is_open(&state->space))
        mr_closep(&state->space.memory_fd);
    mr_pagemap_close(&state->space.pagemap);
    mr_history_free(&state->space.history);
    free(state->space.split_pages.items);
    mr_owner_memory_free(&state->owner_memory);
    *state = (struct mr_disclaimed_process){
        .member = state->member, .stat = state->stat, .has_stat = state->has_stat, .grace = grace};
}

void mr_disclaimed_process_free(struct mr_disclaimed_process *state)
{
    reset_process(state, 0);
    mr_member_releasep(&state->member);
}

/* The files are opened before the first walk, so that any later exec fails what follows. */
static int open_process(const struct mr_disclaimer *disclaimer, struct mr_disclaimed_process *state)
{
    struct mr_swept_space *space = &state->space;
    const int result = mr_pagemap_open(&space->pagemap, &state->member->process);

    if (result < 0)
        return result;
    space->process = &state->member->process;
    space->memory_fd = mr_memory_open(space->process);
    space->history.page_size = space->pagemap.page_size;
    space->trial_rounds = (unsigned)((TRIAL_TIME + disclaimer->period - 1) / disclaimer->period);
    space->pages_read = MR_ABSENT;
    mr_cost_limit_start(&state->cost, disclaimer->options.cost, disclaimer->period, mr_clock_now());
    return 0;
}

static void warn_of_obstacle(struct mr_disclaimer *disclaimer, const struct mr_obstacle *obstacle)
{
    if (obstacle && obstacle->skip == MR_SKIP_NONE)
        mr_warnings_add(&disclaimer->warnings, MR_WARNING_SWAP_CACHE,
                        "Pages that periodic disclaim took are still in RAM. %s %s",
                        obstacle->cause, obstacle->remedy);
    else if (obstacle)
        mr_warnings_add(&disclaimer->warnings, mr_skips[obstacle->skip].name,
                        "Periodic disclaim left pages alone. %s %s", obstacle->cause,
                        obstacle->remedy);
}

/* Says why `auto` takes little from a process whose memory is mostly unknown. */
static void warn_of_unknown(struct mr_disclaimer *disclaimer, const struct mr_walk *walk, pid_t pid)
{
    if (disclaimer->options.automatic &&
        walk->layout.categories[MR_UNKNOWN].rss > walk->totals.metrics[MR_RSS] / 2)
        mr_warnings_add(&disclaimer->warnings, "unknown_kept",
                        "Most of process %d was unknown memory, which 'auto' leaves alone, as it "
                        "may be a garbage-collected heap. If it is not, add the category "
                        "'unknown', or give the memory a category in a rules file.",
                        pid);
}

static int measure_reach(struct mr_disclaimed_process *state)
{
    struct mr_owner_reach reach = {0};
    int result = state->owner_memory.owner.found
                     ? mr_owner_memory_measure(&state->owner_memory, &state->space.pagemap, &reach)
                     : 0;

    if (result == 0)
        state->reach =
            (struct mr_owner_reach){reach.owned / MR_KIB * MR_KIB, reach.reached / MR_KIB * MR_KIB};
    return result;
}

/* Picks the pages of the categories that may go. `skipped` gets the sizes of the others. */
static int select_pages(struct mr_picks *picks, uint64_t skipped[MR_SKIP_COUNT],
                        struct mr_disclaimer *disclaimer, const struct mr_disclaimed_process *state,
                        const struct mr_walk *walk)
{
    const struct mr_layout *layout = &walk->layout;
    struct mr_selector selectors[MR_CATEGORY_COUNT];
    struct mr_selection selection = {.items = selectors, .owned = &state->owner_memory.owned_pages};

    memset(skipped, 0, MR_SKIP_COUNT * sizeof(*skipped));
    for (enum mr_category i = 0; i < MR_CATEGORY_COUNT; i++) {
        const enum mr_skip skip =
            mr_policy_of_category(&state->policy, &disclaimer->options, layout, i);

        if (skip == MR_SKIP_NONE)
            selectors[selection.count++] =
                (struct mr_selector){.kind = MR_SELECT_CATEGORY, .category = i};
        else
            skipped[skip] += layout->categories[i].rss / MR_KIB * MR_KIB;
        if (skip != MR_SKIP_NONE && i == MR_UNKNOWN)
            warn_of_unknown(disclaimer, walk, state->space.process->pid);
    }
    return mr_select_pages(picks, &selection, layout, state->space.pagemap.page_size);
}

/* Walks the process again, and sweeps it from the cursor on. Replaces `*walk`. */
static int walk_and_sweep(struct mr_disclaimer *disclaimer, struct mr_disclaimed_process *state,
                          struct mr_sweep *sweep, struct mr_walk **walk, struct mr_round *round)
{
    const struct mr_process *process = state->space.process;
    const struct mr_walk_request request = {
        .rules = disclaimer->rules,
        .generations = true,
        .shared = true,
        .newer_than = *walk ? (*walk)->number : 0,
    };
    struct mr_picks picks = {0};
    uint64_t skipped[MR_SKIP_COUNT];

    int result = mr_walk(&state->member->walker, process, &request, walk);
    if (result < 0)
        return result;
    sweep->mappings = &(*walk)->space;
    sweep->layout = &(*walk)->layout;
    sweep->walk_time = (*walk)->time;
    sweep->walk_cpu_time = (*walk)->cpu_time;

    result = mr_owner_search_scan(&disclaimer->owner_search, &disclaimer->options.owners,
                                  &state->owner_memory, sweep->layout, sweep->mappings, process,
                                  &state->space.pagemap);
    if (result == 0)
        result = select_pages(&picks, skipped, disclaimer, state, *walk);
    if (result == 0)
        result = mr_sweep(sweep, &picks, round);
    free(picks.items);

    /* Until one sweep has reached the end, a part of one is the best that is known. */
    if (result == 0 && (state->space.cursor == 0 || !state->has_reached_end))
        for (int i = 0; i < MR_SKIP_COUNT; i++)
            state->skipped[i] = skipped[i] + state->space.skipped[i];
    state->has_reached_end |= result == 0 && state->space.cursor == 0;
    return result;
}

/* Waits until the account can pay for `cpu` and a review. Returns false if the round ends first. */
static bool await_cpu(struct mr_disclaimer *disclaimer, const struct mr_disclaimed_process *state,
                      int64_t cpu)
{
    disclaimer->costliest_turn = MR_MAX(disclaimer->costliest_turn, cpu + state->review_cost);
    disclaimer->limits.cpu->expected = disclaimer->costliest_turn;
    return mr_round_limits_await(&disclaimer->limits, cpu + state->review_cost);
}

/* The account must pay for the walk twice, so that half the CPU time goes to paging out. */
static bool await_walk(struct mr_disclaimer *disclaimer, const struct mr_disclaimed_process *state)
{
    /* The walk's cost is read after this wait, in which a recording makes its first walk. */
    return mr_round_limits_await(&disclaimer->limits, 0) &&
           await_cpu(disclaimer, state, 2 * mr_walker_cost(&state->member->walker));
}

static uint64_t sum_of(const uint64_t *sizes, size_t count)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < count; i++)
        sum += sizes[i];
    return sum;
}

/* Sweeps until the end of the address space or of the round, with a new walk when one is stale. */
static int sweep_to_end(struct mr_disclaimer *disclaimer, struct mr_disclaimed_process *state,
                        struct mr_sweep *sweep, struct mr_walk **walk, struct mr_round *round)
{
    int result;

    sweep->is_waiting = false;
    do
        result = walk_and_sweep(disclaimer, state, sweep, walk, round);
    while (result == 0 && sweep->is_stale && await_walk(disclaimer, state));
    return result;
}

/* Where a round is longer than the trial of the huge pages, waits for that to end within it. */
static bool await_huge_trial(struct mr_disclaimer *disclaimer, struct mr_disclaimed_process *state)
{
    struct mr_round_limits *limits = &disclaimer->limits;

    limits->not_before = mr_clock_now() + HUGE_TRIAL_TIME;

    const bool has_waited = await_walk(disclaimer, state);

    limits->not_before = 0;
    return has_waited;
}

static int sweep_process(struct mr_disclaimer *disclaimer, struct mr_disclaimed_process *state,
                         const struct mr_conditions *conditions, struct mr_round *round)
{
    MR_CLEANUP(mr_walk_releasep) struct mr_walk *walk = NULL;
    struct mr_sweep sweep = {
        .space = &state->space,
        .options = &disclaimer->options,
        .policy = &state->policy,
        .limits = &disclaimer->limits,
        .devices = &disclaimer->devices,
        .conditions = *conditions,
        .allowance = mr_cost_limit_allowance(&state->cost, state->policy.is_idle),
        .file_read_time = state->file_read_time,
    };
    struct mr_swap *swap = &sweep.conditions.swap;
    const bool began_at_start = state->space.cursor == 0;

    mr_devices_refresh(&disclaimer->devices, mr_swap_room(swap) >= MR_SWAP_USEFUL_ROOM,
                       swap->compressed);
    if (swap->total != MR_ABSENT && swap->free != MR_ABSENT)
        swap->free -= MR_MIN(swap->free, swap->total / SWAP_RESERVE_DIVISOR);

    int result = sweep_to_end(disclaimer, state, &sweep, &walk, round);

    if (result == 0 && sweep.is_waiting && state->space.cursor == 0 &&
        await_huge_trial(disclaimer, state))
        result = mr_history_end_round(&state->space.history)
                     ?: sweep_to_end(disclaimer, state, &sweep, &walk, round);
    if (result < 0)
        return result;

    if (state->space.skipped[MR_SKIP_NOT_OWNER])
        warn_of_obstacle(disclaimer, &mr_obstacle_of_foreign_files);
    if (state->space.skipped[MR_SKIP_NO_SWAP])
        warn_of_obstacle(disclaimer, mr_obstacle_to_swapping(swap, MR_ABSENT));
    if (state->space.skipped[MR_SKIP_SLOW_DEVICE])
        warn_of_obstacle(disclaimer, &mr_obstacle_of_slow_device);

    const uint64_t taken = sum_of(round->paged_out, MR_CATEGORY_COUNT);

    state->has_had_turn = true;
    state->file_read_time = sweep.file_read_time;
    state->cost.taken = taken / state->space.pagemap.page_size;
    state->swept = began_at_start && state->space.cursor == 0;
    state->gap =
        !state->swept || sweep.is_waiting ||
                taken > (walk->totals.metrics[MR_RSS] + mr_bytes_or_zero(state->recent.out)) /
                            WORTHWHILE_DIVISOR
            ? 0
            : MR_MIN(2 * state->gap + 1, GAP_ROUNDS_MAX);
    state->gap_left = state->gap;
    return 0;
}

/* Returns 1 if it changed the process, 0 if not, or a negative errno. */
static int drain_and_sweep(struct mr_disclaimer *disclaimer, struct mr_disclaimed_process *state,
                           struct mr_round *round)
{
    struct mr_swept_space *space = &state->space;
    struct mr_conditions conditions;
    int changed = 0;

    mr_conditions_read(&conditions, space->process);
    if (conditions.access != MR_ADVISE_ALLOWED) {
        const struct mr_obstacle *obstacle = mr_obstacle_to_advice(conditions.access);

        if (mr_process_is_gone(space->process))
            return -ESRCH;
        warn_of_obstacle(disclaimer, obstacle);
        state->has_had_turn = true;
        state->rest_of_rss = obstacle->skip;
        return 0;
    }
    state->rest_of_rss = MR_SKIP_NOT_YET;

    if (space->memory_fd >= 0 && !conditions.swap.crowded)
        changed = mr_drain(space, &disclaimer->limits, &conditions.swap, state->recent.in_swap);
    else if (space->cached > 0)
        warn_of_obstacle(disclaimer, space->memory_fd < 0 ? &mr_obstacle_of_unreadable_memory
                                                          : &mr_obstacle_of_crowded_swap);
    if (changed < 0)
        return changed;
    if (state->gap_left > 0) {
        state->gap_left--;
        return changed;
    }
    if (!await_walk(disclaimer, state))
        return changed;
    return sweep_process(disclaimer, state, &conditions, round)
               ?: changed || sum_of(round->paged_out, MR_CATEGORY_COUNT) > 0;
}

/* Adds the faults since the last call to the round's, and to those that await a review. */
static int count_faults(struct mr_disclaimed_process *state, struct mr_round *round)
{
    struct mr_stat stat;
    const int result = mr_stat_read(state->space.process, &stat);

    if (result < 0)
        return result;
    if (state->has_stat) {
        state->refaults.minor_faults += stat.minor_faults - state->stat.minor_faults;
        state->refaults.major_faults += stat.major_faults - state->stat.major_faults;
        round->major_faults += stat.major_faults - state->stat.major_faults;
    }
    state->stat = stat;
    state->has_stat = true;
    return 0;
}

/* Finds what has come back, and its cost. Unless `is_needed`, a few faults are left for later. */
static int review(struct mr_disclaimer *disclaimer, struct mr_disclaimed_process *state,
                  struct mr_round *round, bool is_needed)
{
    const struct mr_swap_speed *swap = &disclaimer->devices.swap;
    const struct mr_fault_times times = {swap->minor_fault, swap->major_fault,
                                         state->file_read_time};
    const int64_t cpu = mr_clock_thread_cpu();
    struct mr_status status = {0};
    int result = count_faults(state, round) ?: mr_status_read(state->space.process, &status);
    struct mr_refaults refaults = state->refaults;
    const double most = (double)refaults.minor_faults * (double)times.minor +
                        (double)refaults.major_faults * (double)MR_MAX(times.swap, times.file);

    is_needed |=
        status.rss > state->reviewed_rss + mr_bytes_or_zero(state->recent.out) / RISE_DIVISOR;
    if (result < 0 ||
        (!is_needed && state->unreviewed++ < UNREVIEWED_ROUNDS_MAX &&
         most < disclaimer->options.cost * (double)disclaimer->period / REVIEW_DIVISOR))
        return result;
    state->refaults = (struct mr_refaults){0};
    result = mr_review(&state->space, round, &refaults,
                       !round->gentle && !round->last &&
                           mr_cost_limit_allowance(&state->cost, state->policy.is_idle) > 0);
    if (result < 0)
        return result;

    const uint64_t pages = refaults.from_swap_cache + refaults.from_swap + refaults.from_files;
    const int64_t stall = mr_refault_time(&refaults, &times);

    state->unpaid_pages += pages;
    state->skipped[MR_SKIP_IN_USE] += pages * state->space.pagemap.page_size;
    state->unpaid_stall += stall;
    round->stall += (uint64_t)(stall / MR_MICROSECOND * MR_MICROSECOND);
    state->recent = *round;
    state->reviewed_rss = status.rss;
    state->unreviewed = 0;
    state->was_reviewed = true;
    state->review_cost = mr_clock_thread_cpu() - cpu;
    return 0;
}

static int take_turn(struct mr_disclaimer *disclaimer, struct mr_disclaimed_process *state,
                     struct mr_round *round)
{
    int result = is_open(&state->space) ? 0 : open_process(disclaimer, state);

    if (result < 0 || (!round->last && !await_cpu(disclaimer, state, 0)))
        return result;
    result = review(disclaimer, state, round, round->last || state->gap_left == 0)
                 ?: mr_huge_mend_late(&state->space, round);
    if (result > 0)
        result = review(disclaimer, state, round, true);
    if (result < 0 || round->last)
        return result;

    const int64_t now = mr_clock_now();

    mr_cost_limit_pay(&state->cost, now, state->unpaid_stall, state->unpaid_pages);
    state->unpaid_stall = 0;
    state->unpaid_pages = 0;
    if (mr_policy_begin_round(&state->policy, now, mr_process_cpu_time(state->space.process))) {
        mr_history_clear_strikes(&state->space.history);
        state->gap = state->gap_left = 0;
    }
    round->held = mr_cost_limit_allowance(&state->cost, state->policy.is_idle) == 0;
    if (round->held) {
        mr_warnings_add(&disclaimer->warnings, "disclaim_held",
                        "Periodic disclaim held off, as process %d had stalled on refaults for "
                        "over %g%% of the time. That limit is --disclaim-cost.",
                        state->space.process->pid, disclaimer->options.cost * 100);
        return 0;
    }

    result = drain_and_sweep(disclaimer, state, round);
    return result > 0 ? review(disclaimer, state, round, true) : result;
}

/* What the process has gained since the last sweep has no reason yet. */
static void report_skipped(const struct mr_disclaimed_process *state, struct mr_round *round)
{
    const uint64_t explained = sum_of(state->skipped, MR_SKIP_COUNT);
    struct mr_status status;

    memcpy(round->skipped, state->skipped, sizeof(round->skipped));
    if (state->has_had_turn && mr_status_read(&state->member->process, &status) == 0)
        round->skipped[state->rest_of_rss] += status.rss - MR_MIN(explained, status.rss);
}

static void handle_failure(struct mr_disclaimer *disclaimer, struct mr_disclaimed_process *state,
                           int result)
{
    if (result == -ESRCH || result == -EAGAIN)
        reset_process(state, MR_DISCLAIM_GRACE_ROUNDS);
    else if (result == -EACCES || result == -EPERM)
        warn_of_obstacle(disclaimer, mr_obstacle_to_advice(MR_ADVISE_NO_PTRACE));
    else
        mr_warnings_add(&disclaimer->warnings, "round_failed",
                        "A round of periodic disclaim failed for process %d: %s.",
                        state->member->process.pid, strerror(-result));
}

void mr_disclaim_turn(struct mr_disclaimer *disclaimer, struct mr_disclaimed_process *state)
{
    struct mr_round round = {.gentle = disclaimer->sum.gentle, .last = disclaimer->sum.last};

    if (state->grace > 0) {
        state->grace--;
        return;
    }

    /* Unless they are reviewed, its pages are taken to be where they were. */
    mr_round_add_page_locations(&round, &state->recent);
    state->swept = state->was_reviewed = false;

    int result = take_turn(disclaimer, state, &round);

    if (result == 0 && state->was_reviewed)
        result = measure_reach(state);
    round.owner = state->reach;
    mr_policy_end_round(&state->policy, &round, state->swept);
    if (result == 0)
        result = mr_history_end_round(&state->space.history);
    if (result == 0) {
        report_skipped(state, &round);
    } else {
        handle_failure(disclaimer, state, result);
        mr_round_clear_page_locations(&round, is_open(&state->space) ? MR_ABSENT : 0);
    }
    mr_round_add(&disclaimer->sum, &round);
}
