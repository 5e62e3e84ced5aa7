#include "disclaim/frames.h"

#include <errno.h>

#include "base/array.h"

/* By a hash, since every n-th page would beat with a heap of equal objects. */
static bool is_sampled(uint64_t address, unsigned halvings)
{
    uint64_t hash = address * UINT64_C(0x9e3779b97f4a7c15);

    hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return (hash >> 32) % (UINT64_C(1) << halvings) == 0;
}

static void halve(struct mr_frame_samples *frames)
{
    size_t kept = 0;

    frames->halvings++;
    MR_FOR_EACH(sample, frames)
        if (is_sampled(sample->address, frames->halvings))
            frames->items[kept++] = *sample;
    frames->count = kept;
}

int mr_frame_samples_offer(struct mr_frame_samples *frames, struct mr_frame_sample sample)
{
    if (frames->count == 0)
        frames->halvings = 0;
    else if (frames->count >= frames->most)
        halve(frames);
    if (!sample.frame || !is_sampled(sample.address, frames->halvings))
        return 0;

    struct mr_frame_sample *kept = MR_PUSH(frames);
    if (!kept)
        return -ENOMEM;
    *kept = sample;
    return 0;
}
