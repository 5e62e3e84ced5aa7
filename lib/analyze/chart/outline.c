#include "analyze/chart/outline.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/units.h"

static int64_t step_of(const struct mr_outline *outline)
{
    return MR_MICROSECOND << outline->doublings;
}

static void reach(struct mr_outline *outline, int64_t end)
{
    const size_t half = MR_TIMELINE_MAX / 2;

    while ((end - 1) / step_of(outline) >= MR_TIMELINE_MAX) {
        for (size_t i = 0; i < half; i++) {
            const struct mr_outline_step *pair = &outline->steps[2 * i];

            outline->steps[i] =
                (struct mr_outline_step){pair[0].area + pair[1].area, pair[0].time + pair[1].time};
        }
        memset(&outline->steps[half], 0, half * sizeof(outline->steps[0]));
        outline->doublings++;
    }
}

void mr_outline_add(struct mr_outline *outline, const struct mr_stretch *stretch)
{
    reach(outline, stretch->end);

    int64_t step = step_of(outline);
    double rise = (double)stretch->to - (double)stretch->from;
    for (int64_t at = stretch->start; at < stretch->end;) {
        int64_t time = MR_MIN(step - at % step, stretch->end - at);
        double middle = (double)(at - stretch->start) + (double)time / 2;
        double mean =
            (double)stretch->from + rise * middle / (double)(stretch->end - stretch->start);

        outline->steps[at / step].area += mean * (double)time;
        outline->steps[at / step].time += time;
        at += time;
    }
}

void mr_outline_timeline(struct mr_outline *outline, int64_t end, struct mr_timeline *timeline)
{
    reach(outline, end);
    timeline->step = step_of(outline);
    timeline->count = (size_t)((end + timeline->step - 1) / timeline->step);
    for (size_t i = 0; i < timeline->count; i++) {
        const struct mr_outline_step *step = &outline->steps[i];

        timeline->bytes[i] =
            step->time ? (uint64_t)round(fmax(step->area, 0) / (double)step->time) : MR_ABSENT;
    }
}
