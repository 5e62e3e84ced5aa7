/*
 * Random choices for property tests. MEMRECORDER_TEST_SEED sets the first seed, which is otherwise
 * 1. Each trial has the next, so a failure is repeated at once with the last seed that was printed.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Copy it to make the same choices again. */
struct chance {
    uint64_t state;
};

/* Calls `trial` that many times. Give a test that does so chance_teardown(). */
void chance_try(unsigned count, void (*trial)(struct chance *chance));

/* Prints the seed of a trial that did not return. */
int chance_teardown(void **state);
#define CHANCE_TEST(test) cmocka_unit_test_teardown(test, chance_teardown)

uint64_t chance_below(struct chance *chance, uint64_t bound);
bool chance_one_in(struct chance *chance, uint64_t count);

/* Below 2 to the power of `bits`, with every order of magnitude as likely. */
uint64_t chance_magnitude(struct chance *chance, unsigned bits);

#define CHANCE_PICK(chance, list) ((list)[chance_below(chance, sizeof(list) / sizeof((list)[0]))])
