/* Spreads the cost of a walk that is too long for every sample of a recording. */
#pragma once

#include "classify/classifier.h"

/* A read takes about 2 µs, and the smaps of a small runtime 3 ms. */
#define MR_RATION_READS_A_SAMPLE 64

/* The first samples are free: a program that is starting changes most. */
#define MR_RATION_FREE_SAMPLES 4

/* Zero it to start. */
struct mr_ration {
    size_t samples, owed_reads;
};

/* Call it once a sample. */
static inline bool mr_ration_allows(struct mr_ration *ration, const struct mr_scene *scene)
{
    ration->owed_reads -= MR_MIN(ration->owed_reads, MR_RATION_READS_A_SAMPLE);
    return ++ration->samples <= MR_RATION_FREE_SAMPLES || ration->owed_reads == 0 ||
           scene->thorough;
}

static inline void mr_ration_charge(struct mr_ration *ration, size_t reads)
{
    ration->owed_reads = reads;
}
