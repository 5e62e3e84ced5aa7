/* Periodic disclaim of a tree. In each round each process gets a turn. A round sends one event. */
#include <errno.h>

#include "base/containers.h"
#include "sample/source.h"
#include "watch/disclaim_turn.h"
#include "watch/watch.h"

struct periodic {
    struct mr_disclaimer disclaimer;
    struct {
        struct mr_disclaimed_process *items; /* by the member's slot */
        size_t count, capacity;
    } processes;
    size_t first; /* the slot whose turn came first in the last round */
};

static void run_round(void *context)
{
    struct periodic *periodic = context;
    const size_t first = periodic->first + 1, count = periodic->processes.count;
    size_t turns = 0;
    bool has_searched_all = true;

    /* The last tenth is for the review, so that the next round can begin on time. */
    periodic->disclaimer.limits.end = mr_clock_now() + periodic->disclaimer.period / 10 * 9;
    periodic->disclaimer.costliest_turn = 0;

    /* The processes take turns to go first, or a large one could use up every round. */
    for (size_t i = first; i < first + count; i++) {
        struct mr_disclaimed_process *state = &periodic->processes.items[i % count];

        if (!state->member)
            continue;
        if (turns++ == 0)
            periodic->first = i % count;
        mr_disclaim_turn(&periodic->disclaimer, state);
        has_searched_all &= state->has_had_turn || state->grace > 0;
    }

    /* A library may be in a process that the limits have left no turn yet. */
    if (has_searched_all)
        mr_owner_search_warn(&periodic->disclaimer.owner_search,
                             &periodic->disclaimer.options.owners, &periodic->disclaimer.warnings);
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
    periodic->disclaimer.options = actions->disclaim;
    periodic->disclaimer.limits.bytes.rate = (double)actions->disclaim.rate / (double)MR_SECOND;
    periodic->disclaimer.limits.cpu = &sampler->account;
    periodic->disclaimer.rules = sampler->scheduler->sampling.rules;
    periodic->disclaimer.period = sampler->period = actions->disclaim_every;
    periodic->first = SIZE_MAX; /* so that the first round begins with the root, in slot 0 */
    sampler->due = actions->after;
    return 0;
}

static void close_periodic(void *context)
{
    struct periodic *periodic = context;

    MR_FOR_EACH(state, &periodic->processes)
        mr_disclaimed_process_free(state);
    free(periodic->processes.items);
    mr_warnings_free(&periodic->disclaimer.warnings);
    free(periodic);
}

static int prepare_round(struct mr_sampler *sampler, enum mr_sample_reason reason)
{
    const struct mr_tree *tree = &sampler->scheduler->tree;
    struct periodic *periodic = sampler->state;

    if (tree->members.count == 0 || (reason == MR_SAMPLE_LAST && !sampler->has_run))
        return 0;
    periodic->disclaimer.sum = (struct mr_round){.gentle = periodic->disclaimer.options.gentle,
                                                 .last = reason == MR_SAMPLE_LAST};
    MR_FOR_EACH(state, &periodic->processes)
        if (state->member && (state->member->removed || !state->member->counted))
            mr_disclaimed_process_free(state);

    MR_FOR_EACH(item, &tree->members) {
        struct mr_member *member = *item;

        /* A member that is not counted may be in its parent's address space, after vfork. */
        if (!member->counted || !member->held || member->process.pid == tree->self)
            continue;
        if (!MR_EXTEND(&periodic->processes, member->slot + 1))
            return -ENOMEM;
        if (!periodic->processes.items[member->slot].member)
            periodic->processes.items[member->slot] = (struct mr_disclaimed_process){
                .member = mr_member_retain(member),
                .grace = sampler->has_run ? MR_DISCLAIM_GRACE_ROUNDS : 0};
    }
    return 1;
}

static int send_round(struct mr_sampler *sampler)
{
    struct mr_stream *stream = &sampler->scheduler->stream;
    struct periodic *periodic = sampler->state;

    /* A round spends whatever the account gets, so its cost says nothing of the next one's need. */
    sampler->account.expected = periodic->disclaimer.costliest_turn;
    mr_stream_move_warnings(stream, &periodic->disclaimer.warnings);
    mr_stream_send(stream,
                   (struct mr_event){.kind = MR_EVENT_ROUND, .round = &periodic->disclaimer.sum});
    return 0;
}

static void notify(struct mr_sampler *sampler, enum mr_notice notice, struct mr_member *member)
{
    struct periodic *periodic = sampler->state;

    (void)member;
    if (notice == MR_NOTICE_STOPPING)
        periodic->disclaimer.limits.interrupted = true;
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
