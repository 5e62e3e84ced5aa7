#include "watch/action_disclaim.h"

#include <errno.h>

#include "base/array.h"
#include "disclaim/periodic/policy.h"

struct policies {
    struct mr_policy **items; /* by pid */
    size_t count, capacity;
};

struct periodic {
    struct mr_policy_shared shared;
    int64_t period;
    struct policies policies;
    size_t rounds;
    bool closing;
    struct mr_round sum;
};

static int64_t period(const struct mr_action_options *options)
{
    return options->disclaim_every;
}

static void *make(const struct mr_action_options *options, const struct mr_rules *rules)
{
    struct periodic *periodic = calloc(1, sizeof(*periodic));

    if (periodic) {
        periodic->shared.options = options->disclaim;
        periodic->shared.rules = rules;
        periodic->shared.throttle.rate = options->disclaim.rate;
        periodic->period = options->disclaim_every;
    }
    return periodic;
}

static void free_policies(struct policies *policies)
{
    MR_FOR_EACH(policy, policies)
        mr_policy_freep(policy);
    free(policies->items);
}

static void free_periodic(void *state)
{
    struct periodic *periodic = state;

    free_policies(&periodic->policies);
    mr_warnings_free(&periodic->shared.warnings);
    free(periodic);
}

/* Takes the process's policy out of `old`, looking from `*next` on. NULL if it has none. */
static struct mr_policy *take_over(struct policies *old, size_t *next, pid_t pid)
{
    while (*next < old->count && mr_policy_process(old->items[*next])->pid <= pid) {
        struct mr_policy *policy = old->items[(*next)++];
        const struct mr_process *process = mr_policy_process(policy);

        if (process->pid == pid && !mr_process_is_gone(process)) {
            old->items[*next - 1] = NULL;
            return policy;
        }
    }
    return NULL;
}

static int prepare(void *state, const struct mr_tree *tree, bool closing)
{
    struct periodic *periodic = state;
    MR_CLEANUP(free_policies) struct policies old = periodic->policies;
    size_t next = 0;

    periodic->policies = (struct policies){0};
    periodic->closing = closing;
    periodic->shared.throttle.interrupted = false;
    if (!MR_RESERVE(&periodic->policies, tree->members.count))
        return -ENOMEM;

    MR_FOR_EACH(member, &tree->members) {
        const struct mr_process *process = &(*member)->process;

        /* One that is not counted may be in its parent's address space, after vfork. */
        if (!(*member)->counted || !(*member)->held || process->pid == tree->self)
            continue;
        struct mr_policy *policy = take_over(&old, &next, process->pid);
        int result = policy ? 0 : mr_policy_new(&policy, process, periodic->rounds > 0);
        if (result < 0)
            return result;
        periodic->policies.items[periodic->policies.count++] = policy;
    }
    return 0;
}

static void run(void *state)
{
    struct periodic *periodic = state;
    const struct policies *policies = &periodic->policies;
    struct mr_round round;

    /* The last tenth is for the review, so that the next round can begin on time. */
    periodic->shared.throttle.round_end = mr_clock_now() + periodic->period / 10 * 9;
    periodic->sum =
        (struct mr_round){.gentle = periodic->shared.options.gentle, .last = periodic->closing};

    /* They take turns to go first, or a large one could use up every round. */
    for (size_t i = 0; i < policies->count; i++) {
        mr_policy_round(policies->items[(periodic->rounds + i) % policies->count],
                        &periodic->shared, periodic->closing, &round);
        mr_round_add(&periodic->sum, &round);
    }
    periodic->rounds++;
    mr_owner_search_warn(&periodic->shared.owner_search, &periodic->shared.options.owners,
                         &periodic->shared.warnings);
}

static void send_round(void *state, struct mr_stream *stream)
{
    struct periodic *periodic = state;

    MR_FOR_EACH(warning, &periodic->shared.warnings)
        mr_stream_warn(stream, warning->code, "%s", warning->message);
    mr_warnings_free(&periodic->shared.warnings);
    mr_stream_send(stream, (struct mr_event){.kind = MR_EVENT_ROUND, .round = &periodic->sum});
}

static void interrupt(void *state)
{
    struct periodic *periodic = state;

    periodic->shared.throttle.interrupted = true;
}

const struct mr_action mr_action_disclaim = {
    .name = "periodic disclaim",
    .period = period,
    .make = make,
    .free = free_periodic,
    .prepare = prepare,
    .run = run,
    .send = send_round,
    .interrupt = interrupt,
    .closes = true,
};
