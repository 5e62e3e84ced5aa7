#include "leaks/samples.h"

#include "base/clock.h"

/* A block whose start has changed may be a leak in use, or another block in a freed one's place. */
#define WEIGHT_OF_CHANGED 0.25

/* Where some of a stack's blocks were seen freed, most of the others are just missed. */
#define WEIGHT_OF_FREEING 0.1
#define SAMPLES_FOR_A_STRAY_FREE 200

#define RECENT_SAMPLES 256
#define RECENT_HALVINGS 5
#define PICK_ATTEMPTS 8

#define OPEN_SHARE_MIN 0.01
#define GROWTH_SLACK 1.5 /* a stack's rate is measured in a few short windows */

/*
 * Shares of a stack's blocks that are estimated to stay: to be certain, and to be a second cause.
 */
#define CERTAIN_SHARE 0.2
#define FURTHER_SHARE 0.9
#define FURTHER_SCORE_MIN 0.1 /* of the first stack's */

enum fate {
    IN_USE,
    FREED,
    REUSED_LATER, /* in another window than its own */
    SEEN_FREED,   /* by a watchpoint, which only a few blocks get */
};

struct mr_sample {
    struct mr_allocation allocation;
    uint64_t size;
    uint64_t hash; /* of its head, when it was first read */
    uint32_t stack, type;
    enum fate fate;
    bool has_changed;
};

struct mr_sampled_stack {
    const struct mr_caller *caller;
    bool is_whole;
};

struct tally {
    uint64_t sampled, kept, changed, freed, reused_later, seen_freed;
};

void mr_samples_free(struct mr_samples *samples)
{
    free(samples->items);
    mr_index_free(&samples->addresses);
    mr_index_free(&samples->stacks);
    free(samples->latest.items);
    free(samples->sites.items);
}

static struct mr_sample *find_latest(struct mr_samples *samples, uint64_t address)
{
    const int index = mr_index_add(&samples->addresses, &address, sizeof(address), 0);

    return index < 0 ? NULL : &samples->items[samples->latest.items[index]];
}

void mr_samples_note_free(struct mr_samples *samples, uint64_t address)
{
    struct mr_sample *sample = find_latest(samples, address);

    if (sample)
        sample->fate = SEEN_FREED;
}

/*
 * A block that is going to be freed is most likely to be so while it is young. So this goes back a
 * random number of samples, with each order of magnitude as likely. It may find none.
 */
static struct mr_sample *pick_recent(struct mr_samples *samples)
{
    for (int attempt = 0; attempt < PICK_ATTEMPTS && samples->checked > 0; attempt++) {
        const size_t span = (size_t)RECENT_SAMPLES >> rand_r(&samples->seed) % RECENT_HALVINGS;
        const size_t back = (size_t)rand_r(&samples->seed) % MR_MIN(span, samples->checked);
        struct mr_sample *sample = &samples->items[samples->checked - 1 - back];

        if (sample->fate == IN_USE)
            return sample;
    }
    return NULL;
}

uint64_t mr_samples_pick(struct mr_samples *samples)
{
    const struct mr_sample *sample = pick_recent(samples);

    return sample ? sample->allocation.address : 0;
}

/* Each thread's hits come in order, but not those of different threads. */
bool mr_samples_note_reuse(struct mr_samples *samples, struct mr_allocation allocation)
{
    struct mr_sample *last = find_latest(samples, allocation.address);

    if (last && last->allocation.time > allocation.time)
        return false;
    if (last && last->fate == IN_USE)
        last->fate = last->allocation.window == allocation.window ? FREED : REUSED_LATER;
    return true;
}

int mr_samples_add(struct mr_samples *samples, struct mr_allocation allocation, uint64_t size,
                   const uint64_t *frames, size_t depth, const struct mr_caller *caller,
                   bool is_whole)
{
    if (samples->count == MR_SAMPLES_MAX)
        return 0;

    const int stack =
        mr_index_add(&samples->stacks, frames, depth * sizeof(*frames), MR_SAMPLES_MAX);

    if (stack < 0 || !MR_EXTEND(&samples->sites, samples->stacks.count) ||
        !MR_EXTEND(&samples->latest, samples->addresses.count + 1) ||
        !MR_RESERVE(samples, samples->count + 1))
        return -ENOMEM;

    const int index = mr_index_add(&samples->addresses, &allocation.address,
                                   sizeof(allocation.address), MR_SAMPLES_MAX);

    if (index < 0)
        return index;
    /* A wrapper and its own caller give the same stack. The later one is followed for longer. */
    if (!samples->sites.items[stack].caller || caller > samples->sites.items[stack].caller)
        samples->sites.items[stack].caller = caller;
    samples->sites.items[stack].is_whole |= is_whole;
    samples->latest.items[index] = (uint32_t)samples->count;
    samples->items[samples->count++] =
        (struct mr_sample){.allocation = allocation, .size = size, .stack = (uint32_t)stack};
    return 0;
}

/* A block that is in swap, or whose process has gone, stays as it was last seen. */
static void check_sample(struct mr_sample *sample, struct mr_types *types, bool is_new)
{
    struct mr_block block;
    const int found =
        sample->fate == IN_USE
            ? mr_glibc_read_block(types->code->ctx, sample->allocation.address, &block)
            : -ENOENT;

    if (found == 0 || (found > 0 && block.size != sample->size))
        sample->fate = FREED;
    if (found < 0 || sample->fate != IN_USE)
        return;

    const uint64_t hash = mr_index_hash(block.head, sizeof(block.head));

    sample->hash = is_new ? hash : sample->hash;
    sample->has_changed |= hash != sample->hash;
    sample->type = mr_types_of_block(types, &block);
}

void mr_samples_check(struct mr_samples *samples, struct mr_types *types, bool all)
{
    for (size_t i = all ? 0 : samples->checked; i < samples->count; i++)
        check_sample(&samples->items[i], types, i >= samples->checked);
    samples->checked = samples->count;
}

void mr_samples_check_some(struct mr_samples *samples, struct mr_types *types, size_t count)
{
    for (struct mr_sample *sample; count-- > 0 && (sample = pick_recent(samples));)
        check_sample(sample, types, false);
}

static void count_samples(const struct mr_samples *samples, const struct mr_suspect *suspect,
                          struct tally *tallies)
{
    MR_FOR_EACH(sample, samples) {
        struct tally *tally = &tallies[sample->stack];
        const bool is_kept = sample->fate == IN_USE &&
                             (suspect->type == MR_TYPE_UNKNOWN || sample->type == suspect->type);

        if (sample->size < suspect->smallest ||
            sample->size > suspect->largest + MR_GLIBC_ALIGNMENT)
            continue;
        tally->sampled++;
        tally->kept += is_kept;
        tally->changed += is_kept && sample->has_changed;
        tally->freed += sample->fate != IN_USE;
        tally->seen_freed += sample->fate == SEEN_FREED;
        tally->reused_later += sample->fate == REUSED_LATER;
    }
}

/*
 * The score is the rate of the blocks that stay, times their share of all. A reuse is seen only
 * while a window is open, so each one stands for others among the blocks that seem to be in use.
 * And no more blocks can stay than the census sees added, which are `growth` a second.
 */
static void judge_stack(struct tally tally, const struct mr_caller *caller, double growth,
                        int64_t now, struct mr_ranked_stack *ranked)
{
    const double seconds = mr_clock_seconds(MR_MAX(caller->open_time, 1));
    const double open_share =
        MR_MAX(seconds / mr_clock_seconds(now - caller->found_at), OPEN_SHARE_MIN);
    const double sampled = (double)tally.sampled, kept = (double)tally.kept;
    const double unseen = (double)tally.reused_later * MR_MAX(1 / open_share - 1, 0);
    const double share =
        MR_MIN(kept * kept / (kept + unseen), GROWTH_SLACK * growth * seconds) / sampled;
    const bool frees =
        tally.seen_freed > 0 || tally.freed * SAMPLES_FOR_A_STRAY_FREE > tally.sampled;

    ranked->site = (struct mr_leak_site){.sampled = tally.sampled,
                                         .kept = tally.kept,
                                         .is_certain = !frees && share >= CERTAIN_SHARE};
    ranked->share = share;
    ranked->score = share * MR_MIN(kept / seconds, growth) *
                    (1 - (1 - WEIGHT_OF_CHANGED) * (double)tally.changed / kept);
    if (frees)
        ranked->score *= WEIGHT_OF_FREEING;
}

static int compare_by_score(const void *left, const void *right)
{
    const struct mr_ranked_stack *a = left, *b = right;

    return (a->score < b->score) - (a->score > b->score);
}

int mr_samples_rank(const struct mr_samples *samples, const struct mr_suspect *suspect, int64_t now,
                    struct mr_ranked_stack *ranked, size_t most)
{
    const size_t stacks = samples->sites.count;
    MR_CLEANUP(mr_freep) struct tally *tallies = calloc(stacks + 1, sizeof(*tallies));
    MR_CLEANUP(mr_freep) struct mr_ranked_stack *all = calloc(stacks + 1, sizeof(*all));
    bool has_whole = false;
    size_t count = 0, taken = 0;

    if (!tallies || !all)
        return -ENOMEM;
    count_samples(samples, suspect, tallies);
    for (size_t i = 0; i < stacks; i++)
        has_whole |= tallies[i].kept > 0 && samples->sites.items[i].is_whole;
    for (size_t i = 0; i < stacks; i++) {
        const struct mr_sampled_stack *stack = &samples->sites.items[i];

        if (tallies[i].kept == 0 || stack->is_whole != has_whole)
            continue;
        all[count].frames = &samples->stacks.items[i];
        judge_stack(tallies[i], stack->caller, suspect->rate / (double)suspect->size, now,
                    &all[count]);
        all[count++].site.is_whole = has_whole;
    }
    qsort(all, count, sizeof(*all), compare_by_score);
    for (size_t i = 0; i < count && taken < most; i++)
        if (i == 0 || (all[i].score >= FURTHER_SCORE_MIN * all[0].score &&
                       (all[i].share >= FURTHER_SHARE || !all[0].site.is_certain)))
            ranked[taken++] = all[i];
    return (int)taken;
}
