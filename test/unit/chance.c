#include "chance.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static uint64_t seed;
static bool in_trial;

/* As comments of TAP. */
static void print_seed(const char *what)
{
    printf("# %s MEMRECORDER_TEST_SEED=%" PRIu64 "\n", what, seed);
    (void)fflush(stdout);
}

void chance_try(unsigned count, void (*trial)(struct chance *chance))
{
    seed = strtoull(getenv("MEMRECORDER_TEST_SEED") ?: "1", NULL, 10);
    print_seed("starting with");
    in_trial = true;
    for (; count > 0; count--, seed++)
        trial(&(struct chance){seed});
    in_trial = false;
}

int chance_teardown(void **state)
{
    (void)state;
    if (in_trial)
        print_seed("failed with");
    in_trial = false;
    return 0;
}

/* SplitMix64, in which neighbouring seeds give unrelated choices. */
uint64_t chance_below(struct chance *chance, uint64_t bound)
{
    uint64_t bits = chance->state += UINT64_C(0x9e3779b97f4a7c15);

    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return (bits ^ bits >> 31) % bound;
}

bool chance_one_in(struct chance *chance, uint64_t count)
{
    return chance_below(chance, count) == 0;
}

uint64_t chance_magnitude(struct chance *chance, unsigned bits)
{
    return chance_below(chance, UINT64_C(1) << chance_below(chance, bits + 1));
}
