#include "analyze/growth/floor.h"

#include <math.h>
#include <stddef.h>

#include "base/clock.h"
#include "base/macros.h"
#include "base/units.h"

#define PARTS 6

/* A rise below any of these limits is not evidence of growth. */
#define STEPS_MIN (2 * (size_t)PARTS)
#define TIME_MIN (2 * MR_SECOND)
#define RISE_MIN ((double)MR_MIB)
#define RISE_SHARE_MIN 0.01

/*
 * Each part must rise by this share of the mean rise from part to part. In a sawtooth, a part with
 * one tooth beside a part with two gives about a half.
 */
#define PART_RISE_MIN 0.25

/* The late slope must keep this share of the early one. A logarithm keeps 0.71 of it. */
#define LATE_SLOPE_MIN 0.8

#define TEARDOWN_TIME_MAX (30 * MR_SECOND)
#define TEARDOWN_FALL_MIN (64 * (int64_t)MR_KIB)

/* The steps that have a sample. */
struct steps {
    size_t count;
    struct mr_floor_step items[MR_FLOOR_STEPS];
};

static int64_t width_of(const struct mr_floor *floor)
{
    return MR_MICROSECOND << floor->doublings;
}

static bool is_sampled(const struct mr_floor *floor, size_t index)
{
    return (floor->sampled >> index & 1) != 0;
}

static void merge_step(struct mr_floor_step *step, const struct mr_floor_step *later)
{
    if (later->low < step->low) {
        step->low = later->low;
        step->low_time = later->low_time;
    }
    step->high = MR_MAX(step->high, later->high);
    step->climb = MR_MAX(step->climb, later->climb);
}

static void add_to_step(struct mr_floor *floor, size_t index, struct mr_floor_step step)
{
    if (is_sampled(floor, index))
        merge_step(&floor->steps[index], &step);
    else
        floor->steps[index] = step;
    floor->sampled |= UINT64_C(1) << index;
}

static void widen_steps(struct mr_floor *floor, int64_t time)
{
    for (; time / width_of(floor) >= MR_FLOOR_STEPS; floor->doublings++) {
        uint64_t sampled = floor->sampled;

        floor->sampled = 0;
        for (size_t i = 0; i < MR_FLOOR_STEPS; i++)
            if (sampled >> i & 1)
                add_to_step(floor, i / 2, floor->steps[i]);
    }
}

void mr_floor_add(struct mr_floor *floor, int64_t time, int64_t bytes)
{
    if (floor->started) {
        widen_steps(floor, floor->time);
        add_to_step(floor, (size_t)(floor->time / width_of(floor)),
                    (struct mr_floor_step){floor->bytes, floor->time, floor->bytes, floor->climb});
        floor->climb = MR_MAX(bytes - floor->bytes, 0);
    }
    floor->started = true;
    floor->time = time;
    floor->bytes = bytes;
}

static struct steps steps_between(const struct mr_floor *floor, int64_t start, int64_t end)
{
    struct steps steps = {0};

    for (size_t i = 0; i < MR_FLOOR_STEPS; i++) {
        const struct mr_floor_step *step = &floor->steps[i];

        if (is_sampled(floor, i) && step->low_time >= start && step->low_time < end)
            steps.items[steps.count++] = *step;
    }
    return steps;
}

int64_t mr_floor_lowest(const struct mr_floor *floor, int64_t start, int64_t end)
{
    const struct steps steps = steps_between(floor, start, end);
    int64_t lowest = INT64_MAX;

    for (size_t i = 0; i < steps.count; i++)
        lowest = MR_MIN(lowest, steps.items[i].low);
    return lowest;
}

int64_t mr_floor_teardown_window(int64_t duration)
{
    return MR_MIN(duration / 4, TEARDOWN_TIME_MAX);
}

int64_t mr_floor_drop_teardown(struct mr_floor *floor)
{
    const int64_t width = width_of(floor);
    const int64_t earliest = floor->time - mr_floor_teardown_window(floor->time);
    int64_t top = INT64_MIN;
    int64_t bottom = 0;

    /* The level that it falls from is that of a step in this window, or of the one before it. */
    for (size_t i = 0; i < MR_FLOOR_STEPS; i++) {
        if (!is_sampled(floor, i))
            continue;
        bottom = floor->steps[i].low;
        top = (int64_t)(i + 1) * width <= earliest ? bottom : MR_MAX(top, bottom);
    }
    if (floor->sampled == 0 || top - bottom < MR_MAX(TEARDOWN_FALL_MIN, top / 100))
        return INT64_MAX;

    /* What stays near that level is a plateau, which shows that a rise had ended. */
    for (size_t i = MR_FLOOR_STEPS; i-- > 0;) {
        if (!is_sampled(floor, i))
            continue;
        if (floor->steps[i].low >= top - (top - bottom) / 100)
            break;
        floor->sampled &= ~(UINT64_C(1) << i);
        floor->time = (int64_t)i * width;
    }
    floor->started = false;
    return floor->time;
}

static struct mr_floor_step merge_steps(const struct steps *steps, size_t start, size_t end)
{
    struct mr_floor_step sum = steps->items[start];

    for (size_t i = start + 1; i < end; i++)
        merge_step(&sum, &steps->items[i]);
    return sum;
}

double mr_fit_slope(const struct mr_timed_size *points, size_t count)
{
    double middle = 0, time_time = 0, time_bytes = 0;

    for (size_t i = 0; i < count; i++)
        middle += mr_clock_seconds(points[i].time) / (double)count;
    for (size_t i = 0; i < count; i++) {
        const double later = mr_clock_seconds(points[i].time) - middle;

        time_time += later * later;
        time_bytes += later * (points[i].bytes - points[0].bytes);
    }
    return time_bytes / time_time;
}

/* Returns the slope of the line through the lowest points. */
static double slope_of(const struct mr_floor_step *parts, size_t count)
{
    struct mr_timed_size lows[MR_FLOOR_STEPS];

    for (size_t i = 0; i < count; i++)
        lows[i] = (struct mr_timed_size){parts[i].low_time, (double)parts[i].low};
    return mr_fit_slope(lows, count);
}

double mr_floor_slope(const struct mr_floor *floor, int64_t start, int64_t end)
{
    struct steps steps = steps_between(floor, start, end);

    return steps.count < 2 ? NAN : slope_of(steps.items, steps.count);
}

static bool rise_steadily(const struct mr_floor_step parts[PARTS], int64_t rise_min)
{
    const struct mr_floor_step *last = &parts[PARTS - 1];
    double whole = (double)(last->low - parts[0].low);
    double least = PART_RISE_MIN * whole / (PARTS - 1);
    int64_t climb = last->climb;

    if (whole <
        (rise_min ? (double)rise_min : MR_MAX(RISE_MIN, RISE_SHARE_MIN * (double)last->low)))
        return false;
    for (size_t i = 1; i < PARTS; i++) {
        if ((double)(parts[i].low - parts[i - 1].low) < least)
            return false;
        climb = MR_MIN(climb, parts[i].climb);
    }

    /*
     * Samples can miss a sawtooth's lowest point by up to one climb. As their timing drifts, that
     * error can look like a rise.
     */
    if (whole < 1.5 * (double)climb)
        return false;
    return (double)(last->high - last->low) >= least &&
           slope_of(parts + PARTS / 2, PARTS / 2) >= LATE_SLOPE_MIN * slope_of(parts, PARTS / 2);
}

/* One long tooth of a sawtooth looks like a leak, unless an earlier floor was as high. */
static bool exceeds_earlier_floors(const struct steps *steps, size_t start,
                                   const struct mr_floor_step parts[PARTS])
{
    size_t length = (steps->count - start) / PARTS;
    int64_t low = parts[PARTS - 1].low;
    int64_t margin = (low - parts[0].low) / (PARTS - 1);

    for (size_t i = 0; i <= start; i++)
        if (merge_steps(steps, i, i + length).low > low - 2 * margin)
            return false;
    return true;
}

static bool rises_from(const struct mr_floor *floor, const struct steps *steps, size_t start,
                       struct mr_rise *rise)
{
    const int64_t width = width_of(floor);
    size_t count = steps->count - start;
    struct mr_floor_step parts[PARTS];
    int64_t starts[PARTS];

    if (count < STEPS_MIN)
        return false;
    for (size_t i = 0; i < PARTS; i++) {
        size_t first = start + count * i / PARTS;

        parts[i] = merge_steps(steps, first, start + count * (i + 1) / PARTS);
        starts[i] = steps->items[first].low_time / width * width;
    }
    rise->start = starts[0];
    rise->first_end = starts[1];
    rise->last_start = starts[PARTS - 1];
    rise->rate = slope_of(parts, PARTS);
    return rise->end - rise->start >= TIME_MIN && rise_steadily(parts, floor->rise_min) &&
           exceeds_earlier_floors(steps, start, parts);
}

bool mr_floor_find_rise(const struct mr_floor *floor, struct mr_rise *rise)
{
    const struct steps steps = steps_between(floor, 0, INT64_MAX);

    /* The longest stretch is tried first. Shorter ones leave out a warm-up, or a level start. */
    rise->end = floor->time;
    for (size_t eighths = 0; eighths <= 4; eighths++)
        if (rises_from(floor, &steps, steps.count * eighths / 8, rise))
            return true;
    return false;
}

bool mr_floor_find_growth(const struct mr_floor *floor, const struct mr_target *target,
                          struct mr_rise *rise)
{
    struct mr_floor judged = *floor;

    if (target->exit_code >= 0 || target->signal > 0)
        (void)mr_floor_drop_teardown(&judged);
    return mr_floor_find_rise(&judged, rise);
}
