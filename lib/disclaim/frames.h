/*
 * An even sample of anonymous pages, each with the frame that held it. Once a page is unmapped only
 * its frame can tell whether it is still in the swap cache. Frames take CAP_SYS_ADMIN.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct mr_frame_sample {
    uint64_t address, frame;
};

/* Zero it and set `most` to start, and free `items`. */
struct mr_frame_samples {
    struct mr_frame_sample *items; /* in the order given */
    size_t count, capacity, most;
    unsigned halvings;
};

/* Keeps one page in 2^halvings, and none whose frame is 0. 0 or -ENOMEM. */
int mr_frame_samples_offer(struct mr_frame_samples *frames, struct mr_frame_sample sample);
