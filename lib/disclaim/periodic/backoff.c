#include "disclaim/periodic/backoff.h"

#include "base/macros.h"

/*
 * Hot pages must come back once to be known, so faults are expected until a little after the first
 * whole sweep. A large target's first sweep takes long, so that time has a limit.
 */
#define LEARNING_ROUNDS_AFTER_SWEEP 2
#define LEARNING_ROUNDS_MAX 16
#define HIGH_ROUNDS 3 /* the faults of one retry can spill into a second round */
#define HOLD_MAX 64

/* A category is dropped for a while if this much was paged out and nine tenths came back. */
#define JUDGED_BYTES MR_MIB
#define DROPPED_ROUNDS 256

#define BIT(category) (UINT32_C(1) << (category))

bool mr_backoff_holds(struct mr_backoff *backoff, double faults_a_second)
{
    const bool high = faults_a_second > MR_BACKOFF_FAULTS_A_SECOND;

    if (++backoff->rounds <= (backoff->learnt_at ? backoff->learnt_at : LEARNING_ROUNDS_MAX))
        return false;
    backoff->high_rounds = high ? backoff->high_rounds + 1 : 0;
    if (backoff->hold_left == 0 && backoff->high_rounds >= HIGH_ROUNDS) {
        backoff->hold = backoff->hold ? MR_MIN(2 * backoff->hold, HOLD_MAX) : 2;
        backoff->hold_left = backoff->hold;
    }
    if (backoff->hold_left > 0) {
        backoff->hold_left--;
        return true;
    }
    if (!high)
        backoff->hold /= 2;
    return false;
}

static bool has_managed_heap(const struct mr_layout *layout)
{
    return layout->runtime != MR_RUNTIME_NATIVE || layout->reserved[MR_HEAP] > 0 ||
           layout->unrecognised[MR_HEAP];
}

uint32_t mr_backoff_categories(const struct mr_backoff *backoff,
                               const struct mr_disclaim_options *options,
                               const struct mr_layout *layout)
{
    uint32_t safe = (BIT(MR_CATEGORY_COUNT) - 1) & ~BIT(MR_HEAP);

    /* In a managed runtime, unknown memory may be heap that could not be read. */
    if (has_managed_heap(layout))
        safe &= ~BIT(MR_UNKNOWN);
    if (options->all || !options->automatic)
        return options->categories | (options->all ? safe : 0);

    /*
     * The GC would fault its tables back in during a pause, and other processes use shared memory.
     * Unknown memory may be the heap of a runtime that cannot be told from a native program.
     */
    safe &= ~(BIT(MR_GC_DATA) | BIT(MR_SHARED_MEMORY) | BIT(MR_UNKNOWN));
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        if (backoff->rounds < backoff->categories[i].dropped_until)
            safe &= ~BIT(i);
    return options->categories | safe;
}

void mr_backoff_learn(struct mr_backoff *backoff, const struct mr_round *round, bool swept)
{
    if (swept && !backoff->learnt_at)
        backoff->learnt_at =
            MR_MIN(backoff->rounds + LEARNING_ROUNDS_AFTER_SWEEP, LEARNING_ROUNDS_MAX);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        __typeof__(&backoff->categories[i]) category = &backoff->categories[i];

        category->paged_out += round->paged_out[i];
        category->refaulted += round->refaulted[i];
        if (swept && category->paged_out >= JUDGED_BYTES &&
            category->refaulted >= category->paged_out / 10 * 9) {
            category->paged_out = category->refaulted = 0;
            category->dropped_until = backoff->rounds + DROPPED_ROUNDS;
        }
    }
}
