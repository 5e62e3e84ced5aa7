#include "disclaim/restraint.h"

#include "base/macros.h"

/*
 * Hot pages must come back once to be known, so faults are expected until a little after the first
 * whole sweep. That of a large target takes long, and is not waited for.
 */
#define LEARNING_ROUNDS_AFTER_SWEEP 2
#define LEARNING_ROUNDS_MAX 16
#define HIGH_ROUNDS 3 /* the faults of one retry can spill into a second round */
#define HOLD_MAX 64

/* A category does not pay if nine tenths came back, of enough to judge by. */
#define JUDGED_BYTES MR_MIB
#define DROPPED_ROUNDS 256

#define BIT(category) (UINT32_C(1) << (category))

bool mr_restraint_holds(struct mr_restraint *restraint, double faults_a_second)
{
    const bool high = faults_a_second > MR_RESTRAINT_FAULTS_A_SECOND;

    if (++restraint->rounds <= (restraint->learnt_at ? restraint->learnt_at : LEARNING_ROUNDS_MAX))
        return false;
    restraint->high_rounds = high ? restraint->high_rounds + 1 : 0;
    if (restraint->hold_left == 0 && restraint->high_rounds >= HIGH_ROUNDS) {
        restraint->hold = restraint->hold ? MR_MIN(2 * restraint->hold, HOLD_MAX) : 2;
        restraint->hold_left = restraint->hold;
    }
    if (restraint->hold_left > 0) {
        restraint->hold_left--;
        return true;
    }
    if (!high)
        restraint->hold /= 2;
    return false;
}

uint32_t mr_restraint_categories(const struct mr_restraint *restraint, const struct mr_terms *terms,
                                 enum mr_runtime runtime)
{
    uint32_t safe = (BIT(MR_CATEGORY_COUNT) - 1) & ~BIT(MR_HEAP);

    /* In a managed runtime, what has no name may be heap that could not be read. */
    if (runtime != MR_RUNTIME_NATIVE)
        safe &= ~BIT(MR_UNKNOWN);
    if (terms->all || !terms->automatic)
        return terms->categories | (terms->all ? safe : 0);

    /* A collector would fault its tables back in within a pause, and shared memory is others' too.
     */
    safe &= ~(BIT(MR_GC_DATA) | BIT(MR_SHARED_MEMORY));
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        if (restraint->rounds < restraint->categories[i].dropped_until)
            safe &= ~BIT(i);
    return terms->categories | safe;
}

void mr_restraint_learn(struct mr_restraint *restraint, const struct mr_round *round, bool swept)
{
    if (swept && !restraint->learnt_at)
        restraint->learnt_at =
            MR_MIN(restraint->rounds + LEARNING_ROUNDS_AFTER_SWEEP, LEARNING_ROUNDS_MAX);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        __typeof__(&restraint->categories[i]) category = &restraint->categories[i];

        category->paged_out += round->paged_out[i];
        category->refaulted += round->refaulted[i];
        if (swept && category->paged_out >= JUDGED_BYTES &&
            category->refaulted >= category->paged_out / 10 * 9) {
            category->paged_out = category->refaulted = 0;
            category->dropped_until = restraint->rounds + DROPPED_ROUNDS;
        }
    }
}
