/* Periodic disclaim of a tree: a policy for each process, one rate for all, one event a round. */
#include <errno.h>

#include "base/containers.h"
#include "disclaim/periodic/policy.h"
#include "sample/source.h"
#include "watch/watch.h"

struct subject {
    struct mr_member *member;
    struct mr_policy *policy;
};

struct subjects {
    struct subject *items; /* by pid */
    size_t count, capacity;
};

struct periodic {
    struct mr_policy_shared shared;
    const struct mr_rules *rules;
    int64_t period;
    struct subjects subjects;
    size_t rounds;
    struct mr_round sum;

    /* The process whose turn it is, and its walk. */
    struct mr_member *member;
    struct mr_walk *walk;
};

static int open_periodic(struct mr_sampler *sampler, struct mr_error *error)
{
    const struct mr_action_options *actions = sampler->scheduler->actions;

    (void)error;
    if (actions->disclaim_every == 0)
        return 0;

    struct periodic *periodic = sampler->state = calloc(1, sizeof(*periodic));
    if (!periodic)
        return -ENOMEM;
    periodic->shared.options = actions->disclaim;
    periodic->shared.limits.bytes.rate = (double)actions->disclaim.rate / (double)MR_SECOND;
    periodic->shared.limits.cpu = &sampler->account;
    periodic->rules = sampler->scheduler->sampling.rules;
    periodic->period = sampler->period = actions->disclaim_every;
    sampler->due = actions->after;
    return 0;
}

static void free_subjects(struct subjects *subjects)
{
    MR_FOR_EACH(subject, subjects) {
        mr_policy_freep(&subject->policy);
        mr_member_releasep(&subject->member);
    }
    free(subjects->items);
}

static void close_periodic(void *state)
{
    struct periodic *periodic = state;

    free_subjects(&periodic->subjects);
    mr_warnings_free(&periodic->shared.warnings);
    free(periodic);
}

/* Takes the member's policy out of `old`, looking from `*next` on. NULL if it has none. */
static struct mr_policy *take_policy(struct subjects *old, size_t *next,
                                     const struct mr_member *member)
{
    while (*next < old->count && old->items[*next].member->process.pid <= member->process.pid) {
        struct subject *subject = &old->items[(*next)++];
        struct mr_policy *policy = subject->policy;

        if (subject->member == member) {
            subject->policy = NULL;
            return policy;
        }
    }
    return NULL;
}

static int prepare(struct mr_sampler *sampler, enum mr_sample_reason reason)
{
    const struct mr_tree *tree = &sampler->scheduler->tree;
    struct periodic *periodic = sampler->state;

    if (tree->members.count == 0 || (reason == MR_SAMPLE_LAST && !sampler->has_run))
        return 0;

    MR_CLEANUP(free_subjects) struct subjects old = periodic->subjects;
    size_t next = 0;

    periodic->subjects = (struct subjects){0};
    periodic->sum = (struct mr_round){.gentle = periodic->shared.options.gentle,
                                      .last = reason == MR_SAMPLE_LAST};
    if (!MR_RESERVE(&periodic->subjects, tree->members.count))
        return -ENOMEM;
    MR_FOR_EACH(item, &tree->members) {
        struct mr_member *member = *item;

        /* One that is not counted may be in its parent's address space, after vfork. */
        if (!member->counted || !member->held || member->process.pid == tree->self)
            continue;
        struct mr_policy *policy = take_policy(&old, &next, member)
                                       ?: mr_policy_new(&member->process, periodic->rounds > 0);
        if (!policy)
            return -ENOMEM;
        periodic->subjects.items[periodic->subjects.count++] =
            (struct subject){mr_member_retain(member), policy};
    }
    return 1;
}

/* A second call in one turn means that the first walk went stale, so that one will not do. */
static int get_walk(void *context, struct mr_sweep_walk *answer)
{
    struct periodic *periodic = context;
    const struct mr_walk_request request = {
        .detail = MR_DETAIL_AUTO,
        .rules = periodic->rules,
        .shared = true,
        .newer_than = periodic->walk ? periodic->walk->number : 0,
    };
    const int result =
        mr_walk(&periodic->member->walker, &periodic->member->process, &request, &periodic->walk);

    if (result == 0)
        *answer = (struct mr_sweep_walk){&periodic->walk->space, &periodic->walk->layout,
                                         periodic->walk->time, periodic->walk->cpu_time};
    return result;
}

static int64_t cost_of_walk(void *context)
{
    const struct periodic *periodic = context;

    return mr_walker_cost(&periodic->member->walker);
}

static void run_round(void *state)
{
    struct periodic *periodic = state;
    struct mr_policy_shared *shared = &periodic->shared;
    const struct subjects *subjects = &periodic->subjects;
    struct mr_round round;

    /* The last tenth is for the review, so that the next round can begin on time. */
    shared->limits.end = mr_clock_now() + periodic->period / 10 * 9;
    shared->limits.cpu->expected = 0;

    /* They take turns to go first, or a large one could use up every round. */
    for (size_t i = 0; i < subjects->count; i++) {
        const struct subject *subject = &subjects->items[(periodic->rounds + i) % subjects->count];

        periodic->member = subject->member;
        mr_policy_round(subject->policy, shared,
                        (struct mr_walk_getter){get_walk, cost_of_walk, periodic},
                        periodic->sum.last, &round);
        mr_walk_releasep(&periodic->walk);
        mr_round_add(&periodic->sum, &round);
    }
    periodic->rounds++;
    mr_owner_search_warn(&shared->owner_search, &shared->options.owners, &shared->warnings);
}

static int send_round(struct mr_sampler *sampler)
{
    struct mr_stream *stream = &sampler->scheduler->stream;
    struct periodic *periodic = sampler->state;

    mr_stream_move_warnings(stream, &periodic->shared.warnings);
    mr_stream_send(stream, (struct mr_event){.kind = MR_EVENT_ROUND, .round = &periodic->sum});
    return 0;
}

static void notify(struct mr_sampler *sampler, enum mr_notice notice, struct mr_member *member)
{
    struct periodic *periodic = sampler->state;

    (void)member;
    if (notice == MR_NOTICE_STOPPING)
        periodic->shared.limits.interrupted = true;
}

const struct mr_source mr_source_disclaim = {
    .name = "periodic disclaim",
    .is_action = true,
    .sets_expected_cost = true,
    .open = open_periodic,
    .prepare = prepare,
    .sample = run_round,
    .send = send_round,
    .notify = notify,
    .close = close_periodic,
};
