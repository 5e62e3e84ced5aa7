/* Finds where a noisy series of values moved, at once or gradually. */
#pragma once

#include <stddef.h>

/* The value rose or fell at each index from `first` to `last`. */
struct mr_move {
    size_t first, last;
    double difference; /* from the level before `first` to that at `last` */
};

struct mr_moves {
    struct mr_move *items; /* in order */
    size_t count, capacity;
};

/*
 * `noise` is the standard error of one value, or NaN if it is not known. Changes far below
 * `threshold` are left out. A value that is NaN is skipped. It takes time in proportion to the
 * square of `count`. Returns 0 or -ENOMEM.
 */
int mr_moves_find(struct mr_moves *moves, const double *values, size_t count, double noise,
                  double threshold);
