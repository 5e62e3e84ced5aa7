/* Finds the known name that a mistyped one is nearest to. Set `typed`, then offer each name. */
#pragma once

#include <stddef.h>

struct mr_guess {
    const char *typed;
    const char *nearest; /* NULL if none is near */
    size_t distance;
};

void mr_guess_offer(struct mr_guess *guess, const char *name);
