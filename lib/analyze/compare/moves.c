/*
 * The series is cut into pieces, each a level or a straight line, so that the squared errors plus a
 * penalty for each piece are least. Dynamic programming finds that cut exactly. A move is then a
 * line, or a jump between two pieces.
 */
#include "analyze/compare/moves.h"

#include <errno.h>
#include <math.h>

#include "base/containers.h"

/* As shares of the threshold. The first also makes a slight curve count as a line. */
#define NOISE_MIN 0.04
#define NOISE_IF_UNKNOWN 0.1
#define MOVE_MIN 0.125

#define POINTS_FOR_SCATTER 8
#define MEDIAN_SIZE 0.6745 /* of a normal variable, in standard deviations */
#define GAP_NOISES 4
#define LINE_POINTS_MIN 3
#define LINE_PENALTY 1.5 /* times that of a level */

struct point {
    size_t index; /* among the values */
    double value;

    /* The best cut of the points up to this one, and its last piece. */
    double cost;
    size_t start;
    double level, slope; /* at this point */

    double fitted, fitted_slope; /* by the best cut of all the points */
    bool starts_piece;
};

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_of(double *values, size_t count)
{
    qsort(values, count, sizeof(*values), by_value);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/*
 * Results differ by more than their own runs do if the machine drifts between them. The differences
 * between neighbours show that unless there is a creep, and their own differences do unless there
 * are many jumps.
 */
static double scatter_of(const struct point *points, size_t count)
{
    MR_CLEANUP(mr_freep) double *steps = calloc(2 * count + 1, sizeof(*steps));

    if (!steps || count < POINTS_FOR_SCATTER)
        return NAN;

    double *bends = steps + count;

    for (size_t i = 0; i + 1 < count; i++)
        steps[i] = fabs(points[i + 1].value - points[i].value);
    for (size_t i = 0; i + 2 < count; i++)
        bends[i] = fabs(points[i].value - 2 * points[i + 1].value + points[i + 2].value);
    return fmin(median_of(steps, count - 1) / sqrt(2), median_of(bends, count - 2) / sqrt(6)) /
           MEDIAN_SIZE;
}

static void offer_piece(struct point *last, size_t start, double cost, double level, double slope)
{
    if (cost >= last->cost)
        return;
    last->cost = cost;
    last->start = start;
    last->level = level;
    last->slope = slope;
}

/* The sums are taken from the last point, so that large values lose no digits. */
static void choose_last_piece(struct point *points, size_t end, double penalty)
{
    struct point *last = &points[end];
    double n = 0, x = 0, y = 0, xx = 0, xy = 0, yy = 0;

    last->cost = INFINITY;
    for (size_t start = end + 1; start-- > 0;) {
        const double dx = (double)points[start].index - (double)last->index;
        const double dy = points[start].value - last->value;
        const double before = start > 0 ? points[start - 1].cost : 0;

        n++;
        x += dx;
        y += dy;
        xx += dx * dx;
        xy += dx * dy;
        yy += dy * dy;

        const double errors = yy - y * y / n;

        offer_piece(last, start, before + errors + penalty, last->value + y / n, 0);
        if (n < LINE_POINTS_MIN)
            continue;

        const double slope = (xy - x * y / n) / (xx - x * x / n);

        offer_piece(last, start,
                    before + errors - slope * (xy - x * y / n) + LINE_PENALTY * penalty,
                    last->value + (y - slope * x) / n, slope);
    }
}

static void fit_pieces(struct point *points, size_t count, double noise)
{
    /* With a known noise, this finds a move in under 1% of the series that have none. */
    const double penalty = (2 * log((double)count) + 10) * noise * noise;

    for (size_t end = 0; end < count; end++)
        choose_last_piece(points, end, penalty);
    for (size_t end = count; end > 0; end = points[end - 1].start) {
        const struct point *last = &points[end - 1];

        points[last->start].starts_piece = true;
        for (size_t i = last->start; i < end; i++) {
            points[i].fitted = last->level - last->slope * (double)(last->index - points[i].index);
            points[i].fitted_slope = last->slope;
        }
    }
}

/* Noise can give a line some points of the level before it. It begins where it leaves that level.
 */
static void shorten_lines(struct point *points, size_t count, double noise)
{
    for (struct point *point = points + 1; point + 1 < points + count; point++) {
        const double gap = point->fitted - point[-1].fitted;

        if (!point->starts_piece || point->fitted_slope == 0 || point[-1].fitted_slope != 0 ||
            gap / point->fitted_slope >= 0.5 || fabs(gap) > 2 * GAP_NOISES * noise)
            continue;
        point->fitted = point[-1].fitted;
        point->fitted_slope = 0;
        point[1].starts_piece = true;
    }
}

/* The gap between two pieces belongs to a line beside it if it is about one step of that line. */
static double slope_into(const struct point *point, double noise)
{
    const double step =
        (point->fitted - point[-1].fitted) / (double)(point->index - point[-1].index);
    const double slopes[] = {point->fitted_slope, point[-1].fitted_slope};
    const bool joins_lines = slopes[0] * slopes[1] > 0;

    for (size_t i = 0; i < MR_COUNT_OF(slopes) && point->starts_piece; i++)
        if (slopes[i] != 0 && (joins_lines || step / slopes[i] >= 0.5) &&
            fabs(step - slopes[i]) <= fmax(fabs(slopes[i]), GAP_NOISES * noise))
            return slopes[i];
    return point->starts_piece ? 0 : point->fitted_slope;
}

static int list_moves(struct mr_moves *moves, const struct point *points, size_t count,
                      double noise, double least)
{
    for (size_t first = 1, last; first < count; first = last + 1) {
        const double slope = slope_into(&points[first], noise);

        for (last = first; last + 1 < count && slope * slope_into(&points[last + 1], noise) > 0;)
            last++;

        const double difference = points[last].fitted - points[first - 1].fitted;

        if (fabs(difference) <= least)
            continue;
        if (MR_APPEND(moves,
                      (struct mr_move){points[first].index, points[last].index, difference}) < 0)
            return -ENOMEM;
    }
    return 0;
}

int mr_moves_find(struct mr_moves *moves, const double *values, size_t count, double noise,
                  double threshold)
{
    MR_CLEANUP(mr_freep) struct point *points = calloc(count + 1, sizeof(*points));
    size_t known = 0;

    if (!points)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        if (!isnan(values[i]))
            points[known++] = (struct point){.index = i, .value = values[i]};

    noise = fmax(noise, scatter_of(points, known));
    noise = isnan(noise) ? NOISE_IF_UNKNOWN * threshold : fmax(noise, NOISE_MIN * threshold);
    fit_pieces(points, known, noise);
    shorten_lines(points, known, noise);
    return list_moves(moves, points, known, noise, fmax(MOVE_MIN * threshold, noise));
}
