/*
 * Random bytes never pass for a runtime's structures. So a harness builds sound ones, and the input
 * is a list of patches to their words.
 */
#pragma once

#include "fuzz.h"

struct patch {
    uint8_t action;  /* what the harness does with it */
    uint8_t change;  /* how patch_word() makes the new word */
    uint16_t place;  /* which word */
    uint64_t number; /* the operand of the change */
};

/* Takes the next from the input. False if there is no whole one left. */
bool patch_next(struct patch *patch, const uint8_t **data, size_t *size);

/* What `word` becomes: a number, an extreme one, or something near to what it was. */
uint64_t patch_word(const struct patch *patch, uint64_t word);
