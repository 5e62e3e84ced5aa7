/*
 * Sampling by bytes. Each thread draws the gaps between samples from an exponential distribution
 * with mean R, so a block that spans S bytes is taken with probability p = 1 - exp(-S / R),
 * whatever came before it. Counting it 1 / p times makes the estimates unbiased. S includes the
 * trailer, so that a block of size 0 has a chance too.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The next number of the sequence that `state` stands in. */
uint64_t mr_sampler_random(uint64_t *state);

void mr_sampler_start_thread(uint64_t seed);

/* Moves the thread past a block. */
bool mr_sampler_takes(uint64_t size);

/* What one sampled block stands for. */
struct mr_estimate {
    uint64_t bytes;
    uint64_t blocks; /* in MR_TRACK_BLOCK_UNITs */
};

struct mr_estimate mr_sampler_estimate(uint64_t size);
