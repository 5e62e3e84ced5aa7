/*
 * Periodic disclaim of a tree. In each round each process gets a turn, which pages out what is due,
 * by the categories of a fresh walk, and then looks at what has come back. That needs neither
 * idle-page tracking nor clear_refs. A round sends one event.
 */
#include <errno.h>
#include <string.h>

#include "base/containers.h"
#include "disclaim/periodic/backoff.h"
#include "disclaim/periodic/sweep.h"
#include "sample/source.h"
#include "watch/watch.h"

/* A process that is new, or has called exec, is left this many rounds to start up. */
#define GRACE_ROUNDS 2

/* This many frames give the share that is in the swap cache to within a few percent. */
#define FRAMES_MAX 1024

/* A process without faults has no new pages, but retries fall due and caches drain anyway. */
#define QUIET_ROUNDS_MAX 7

/* This share of the host's swap is left for the kernel's own needs. */
#define SWAP_RESERVE_DIVISOR 10

/* What is known of one process. */
struct process_state {
    struct mr_member *member; /* a reference; NULL if the slot is not in use */
    struct mr_swept_space space;
    struct mr_backoff backoff;
    struct mr_owner_memory owner_memory;
    struct mr_owner_reach reach; /* after the last sweep */
    unsigned grace, quiet_rounds;
    bool has_had_turn;      /* a round has had the time to sweep it */
    bool swept;             /* the last round left nothing that was due */
    struct mr_round recent; /* the last that was reviewed */
    int64_t review_cost;    /* the CPU time of the last review */
    struct mr_stat stat;    /* at the last round */
    int64_t stat_time;      /* 0 before the first */
};

struct periodic {
    struct mr_disclaim_options options;
    const struct mr_rules *rules;
    int64_t period;
    struct {
        struct process_state *items; /* by the member's slot */
        size_t count, capacity;
    } processes;
    struct mr_round_limits limits;
    struct mr_owner_search owner_search;
    size_t first; /* the slot whose turn came first in the last round */

    /* These describe the current round. */
    struct mr_round sum;
    int64_t costliest_turn; /* the CPU time that it had to save up */
    struct mr_warnings warnings;
};

/* Forgets all that is known of the address space. */
static void reset_process(struct process_state *state, unsigned grace)
{
    mr_pagemap_close(&state->space.pagemap);
    mr_history_free(&state->space.history);
    free(state->space.frames.items);
    mr_owner_memory_free(&state->owner_memory);
    *state = (struct process_state){.member = state->member,
                                    .stat = state->stat,
                                    .stat_time = state->stat_time,
                                    .grace = grace};
}

static void remove_process(struct process_state *state)
{
    reset_process(state, 0);
    mr_member_releasep(&state->member);
}

static bool is_open(const struct mr_swept_space *space)
{
    return space->process != NULL;
}

/* The pagemap is opened before the first walk, so that any later exec fails what follows. */
static int open_space(struct mr_swept_space *space, const struct mr_process *process)
{
    const int result = mr_pagemap_open(&space->pagemap, process);

    if (result < 0)
        return result;
    space->process = process;
    space->history.page_size = space->pagemap.page_size;
    space->frames.limit = FRAMES_MAX;
    return 0;
}

static void warn_of_obstacle(struct periodic *periodic, const struct mr_obstacle *obstacle)
{
    if (obstacle)
        mr_warnings_add(&periodic->warnings, mr_skips[obstacle->skip].name,
                        "Periodic disclaim left pages alone. %s %s", obstacle->cause,
                        obstacle->remedy);
}

/* Says why `auto` takes little from a process whose memory is mostly unknown. */
static void warn_of_unknown(struct periodic *periodic, uint32_t categories,
                            const struct mr_walk *walk, pid_t pid)
{
    if (periodic->options.automatic && !(categories >> MR_UNKNOWN & 1) &&
        walk->layout.categories[MR_UNKNOWN].rss > walk->totals.metrics[MR_RSS] / 2)
        mr_warnings_add(&periodic->warnings, "unknown_kept",
                        "Most of process %d was unknown memory, which 'auto' leaves alone, as it "
                        "may be a garbage-collected heap. If it is not, add the category "
                        "'unknown', or give the memory a category in a rules file.",
                        pid);
}

static int measure_reach(struct process_state *state)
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

static int select_pages(struct mr_picks *picks, uint32_t categories,
                        const struct process_state *state, const struct mr_layout *layout)
{
    struct mr_selector selectors[MR_CATEGORY_COUNT];
    struct mr_selection selection = {.items = selectors, .owned = &state->owner_memory.owned_pages};

    for (enum mr_category i = 0; i < MR_CATEGORY_COUNT; i++)
        if (categories >> i & 1)
            selectors[selection.count++] =
                (struct mr_selector){.kind = MR_SELECT_CATEGORY, .category = i};
    return mr_select_pages(picks, &selection, layout, state->space.pagemap.page_size);
}

/* Walks the process again, and sweeps it from the cursor on. Replaces `*walk`. */
static int walk_and_sweep(struct periodic *periodic, struct process_state *state,
                          struct mr_sweep *sweep, struct mr_walk **walk, struct mr_round *round)
{
    const struct mr_process *process = state->space.process;
    const struct mr_walk_request request = {
        .rules = periodic->rules, .shared = true, .newer_than = *walk ? (*walk)->number : 0};
    struct mr_picks picks = {0};

    int result = mr_walk(&state->member->walker, process, &request, walk);
    if (result < 0)
        return result;
    sweep->walk_time = (*walk)->time;
    sweep->walk_cpu_time = (*walk)->cpu_time;

    const struct mr_layout *layout = &(*walk)->layout;
    const uint32_t categories = mr_backoff_categories(&state->backoff, &periodic->options, layout);

    warn_of_unknown(periodic, categories, *walk, process->pid);
    result = mr_owner_search_scan(&periodic->owner_search, &periodic->options.owners,
                                  &state->owner_memory, layout, &(*walk)->space, process,
                                  &state->space.pagemap);
    if (result == 0)
        result = select_pages(&picks, categories, state, layout);
    if (result == 0)
        result = mr_sweep(sweep, &picks, round);
    free(picks.items);
    return result ?: measure_reach(state);
}

/*
 * Waits until the account can pay for the walk twice, so that half the CPU time goes to paging out.
 * Returns false if the round ends first.
 */
static bool await_turn(struct periodic *periodic, const struct process_state *state)
{
    /* The walk's cost is read after this wait, in which a recording makes its first walk. */
    if (!mr_round_limits_await(&periodic->limits, 0))
        return false;

    const int64_t cost = 2 * mr_walker_cost(&state->member->walker) + state->review_cost;

    periodic->costliest_turn = MR_MAX(periodic->costliest_turn, cost);
    periodic->limits.cpu->expected = periodic->costliest_turn;
    return mr_round_limits_await(&periodic->limits, cost);
}

/* Sweeps until the end of the address space or of the round, with a new walk when one is stale. */
static int sweep_process(struct periodic *periodic, struct process_state *state,
                         struct mr_round *round)
{
    MR_CLEANUP(mr_walk_releasep) struct mr_walk *walk = NULL;
    struct mr_sweep sweep = {
        .space = &state->space, .options = &periodic->options, .limits = &periodic->limits};
    struct mr_swap *swap = &sweep.conditions.swap;
    const bool began_at_start = state->space.cursor == 0;
    int result;

    mr_conditions_read(&sweep.conditions, state->space.process);
    if (sweep.conditions.access != MR_ADVISE_ALLOWED) {
        if (mr_process_is_gone(state->space.process))
            return -ESRCH;
        warn_of_obstacle(periodic, mr_obstacle_to_advice(sweep.conditions.access));
        return 0;
    }
    if (swap->total != MR_ABSENT && swap->free != MR_ABSENT)
        swap->free -= MR_MIN(swap->free, swap->total / SWAP_RESERVE_DIVISOR);

    do
        result = walk_and_sweep(periodic, state, &sweep, &walk, round);
    while (result == 0 && sweep.is_stale && await_turn(periodic, state));

    if (sweep.lacked_ownership)
        warn_of_obstacle(periodic, &mr_obstacle_of_foreign_files);
    if (sweep.lacked_swap)
        warn_of_obstacle(periodic, mr_obstacle_to_swapping(swap, MR_ABSENT));
    state->swept = result == 0 && began_at_start && state->space.cursor == 0;
    return result;
}

/* If the limits leave the process no turn, its pages are taken to be where they were. */
static int sweep_and_review(struct periodic *periodic, struct process_state *state,
                            struct mr_round *round)
{
    state->swept = false;
    if (!round->last && !await_turn(periodic, state)) {
        mr_round_add_page_locations(round, &state->recent);
        return 0;
    }

    state->has_had_turn |= !round->last;

    int result = is_open(&state->space) ? 0 : open_space(&state->space, &state->member->process);
    if (result == 0 && !round->held && !round->last)
        result = sweep_process(periodic, state, round);
    if (result < 0)
        return result;

    const int64_t cpu = mr_clock_thread_cpu();

    result = mr_review(&state->space, round);
    if (result == 0)
        state->recent = *round;
    state->review_cost = mr_clock_thread_cpu() - cpu;
    return result;
}

/* Returns whether the process has had any fault since the last round. */
static bool count_faults(struct process_state *state, struct mr_round *round,
                         double *faults_a_second)
{
    const struct mr_stat before = state->stat;
    const int64_t then = state->stat_time;

    if (mr_stat_read(&state->member->process, &state->stat) < 0) {
        state->stat = before;
        return true;
    }
    state->stat_time = mr_clock_now();
    if (then == 0)
        return true;
    round->major_faults = state->stat.major_faults - before.major_faults;
    *faults_a_second = (double)round->major_faults / mr_clock_seconds(state->stat_time - then);
    return round->major_faults > 0 || state->stat.minor_faults != before.minor_faults;
}

static void handle_failure(struct periodic *periodic, struct process_state *state, int result)
{
    if (result == -ESRCH || result == -EAGAIN)
        reset_process(state, GRACE_ROUNDS);
    else if (result == -EACCES || result == -EPERM)
        warn_of_obstacle(periodic, mr_obstacle_to_advice(MR_ADVISE_NO_PTRACE));
    else
        mr_warnings_add(&periodic->warnings, "round_failed",
                        "A round of periodic disclaim failed for process %d: %s.",
                        state->member->process.pid, strerror(-result));
}

/* Adds to the round's sum. An exit or an exec ends the turn, with what was counted until then. */
static void run_turn(struct periodic *periodic, struct process_state *state)
{
    struct mr_round round = {.gentle = periodic->sum.gentle, .last = periodic->sum.last};
    double faults_a_second = 0;
    int result = 0;

    if (state->grace > 0) {
        state->grace--;
        return;
    }
    const bool faulted = count_faults(state, &round, &faults_a_second);

    round.held = !round.last && mr_backoff_holds(&state->backoff, faults_a_second);
    if (round.held)
        mr_warnings_add(
            &periodic->warnings, "disclaim_held",
            "Periodic disclaim held off, as process %d kept taking over %d major faults "
            "a second. Choose fewer categories, or a longer period.",
            state->member->process.pid, MR_BACKOFF_FAULTS_A_SECOND);

    if (!round.last && !faulted && state->swept && state->quiet_rounds < QUIET_ROUNDS_MAX) {
        state->quiet_rounds++;
        mr_round_add_page_locations(&round, &state->recent);
    } else {
        state->quiet_rounds = 0;
        result = sweep_and_review(periodic, state, &round);
    }
    round.owner = state->reach;
    mr_backoff_learn(&state->backoff, &round, state->swept);
    if (result == 0)
        result = mr_history_end_round(&state->space.history);
    if (result < 0) {
        handle_failure(periodic, state, result);
        mr_round_clear_page_locations(&round, is_open(&state->space) ? MR_ABSENT : 0);
    }
    mr_round_add(&periodic->sum, &round);
}

static void run_round(void *context)
{
    struct periodic *periodic = context;
    const size_t first = periodic->first + 1, count = periodic->processes.count;
    size_t turns = 0;
    bool has_searched_all = true;

    /* The last tenth is for the review, so that the next round can begin on time. */
    periodic->limits.end = mr_clock_now() + periodic->period / 10 * 9;
    periodic->costliest_turn = 0;

    /* The processes take turns to go first, or a large one could use up every round. */
    for (size_t i = first; i < first + count; i++) {
        struct process_state *state = &periodic->processes.items[i % count];

        if (!state->member)
            continue;
        if (turns++ == 0)
            periodic->first = i % count;
        run_turn(periodic, state);
        has_searched_all &= state->has_had_turn || state->grace > 0;
    }

    /* A library may be in a process that the limits have left no turn yet. */
    if (has_searched_all)
        mr_owner_search_warn(&periodic->owner_search, &periodic->options.owners,
                             &periodic->warnings);
}

static int open_periodic(struct mr_sampler *sampler, struct mr_error *error)
{
    const struct mr_action_options *actions = sampler->scheduler->actions;

    (void)error;
    if (actions->disclaim_every == 0)
        return 0;

    struct periodic *periodic = sampler->state = calloc(1, sizeof(*periodic));
    if (!periodic)
        return -ENOMEM;
    periodic->options = actions->disclaim;
    periodic->limits.bytes.rate = (double)actions->disclaim.rate / (double)MR_SECOND;
    periodic->limits.cpu = &sampler->account;
    periodic->rules = sampler->scheduler->sampling.rules;
    periodic->period = sampler->period = actions->disclaim_every;
    periodic->first = SIZE_MAX; /* so that the first round begins with the root, in slot 0 */
    sampler->due = actions->after;
    return 0;
}

static void close_periodic(void *context)
{
    struct periodic *periodic = context;

    MR_FOR_EACH(state, &periodic->processes)
        remove_process(state);
    free(periodic->processes.items);
    mr_warnings_free(&periodic->warnings);
    free(periodic);
}

static int prepare_round(struct mr_sampler *sampler, enum mr_sample_reason reason)
{
    const struct mr_tree *tree = &sampler->scheduler->tree;
    struct periodic *periodic = sampler->state;

    if (tree->members.count == 0 || (reason == MR_SAMPLE_LAST && !sampler->has_run))
        return 0;
    periodic->sum =
        (struct mr_round){.gentle = periodic->options.gentle, .last = reason == MR_SAMPLE_LAST};
    MR_FOR_EACH(state, &periodic->processes)
        if (state->member && (state->member->removed || !state->member->counted))
            remove_process(state);

    MR_FOR_EACH(item, &tree->members) {
        struct mr_member *member = *item;

        /* A member that is not counted may be in its parent's address space, after vfork. */
        if (!member->counted || !member->held || member->process.pid == tree->self)
            continue;
        if (!MR_EXTEND(&periodic->processes, member->slot + 1))
            return -ENOMEM;
        if (!periodic->processes.items[member->slot].member)
            periodic->processes.items[member->slot] = (struct process_state){
                .member = mr_member_retain(member), .grace = sampler->has_run ? GRACE_ROUNDS : 0};
    }
    return 1;
}

static int send_round(struct mr_sampler *sampler)
{
    struct mr_stream *stream = &sampler->scheduler->stream;
    struct periodic *periodic = sampler->state;

    /* A round spends whatever the account gets, so its cost says nothing of the next one's need. */
    sampler->account.expected = periodic->costliest_turn;
    mr_stream_move_warnings(stream, &periodic->warnings);
    mr_stream_send(stream, (struct mr_event){.kind = MR_EVENT_ROUND, .round = &periodic->sum});
    return 0;
}

static void notify(struct mr_sampler *sampler, enum mr_notice notice, struct mr_member *member)
{
    struct periodic *periodic = sampler->state;

    (void)member;
    if (notice == MR_NOTICE_STOPPING)
        periodic->limits.interrupted = true;
}

const struct mr_source mr_source_disclaim = {
    .name = "periodic disclaim",
    .is_action = true,
    .open = open_periodic,
    .prepare = prepare_round,
    .sample = run_round,
    .send = send_round,
    .notify = notify,
    .close = close_periodic,
};
