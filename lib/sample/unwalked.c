#include "sample/unwalked.h"

#include <string.h>

#include "base/units.h"

/* Together with the 1% that analysis treats as no change, the areas agree within 2%. */
#define AREA_TOLERANCE 0.01
#define PEAK_TOLERANCE 0.02

static bool exceeds(double size, uint64_t other, double tolerance)
{
    return size > (double)other * (1 + tolerance);
}

static double area_until(const struct mr_unwalked *unwalked, int64_t time)
{
    return unwalked->area + (double)unwalked->latest.rss * (double)(time - unwalked->latest_time);
}

static void raise_level(struct mr_level *high, struct mr_level level)
{
    high->rss = MR_MAX(high->rss, level.rss);
    high->anonymous = MR_MAX(high->anonymous, level.anonymous);
    high->mapped = MR_MAX(high->mapped, level.mapped);
}

void mr_unwalked_add_light(struct mr_unwalked *unwalked, int64_t time, struct mr_level level)
{
    if (!unwalked->has_light) {
        unwalked->latest = unwalked->high = unwalked->low = level;
        unwalked->first_time = unwalked->latest_time = time;
        unwalked->has_light = true;
    }
    unwalked->area += ((double)unwalked->latest.rss + (double)level.rss) / 2 *
                      (double)(time - unwalked->latest_time);
    unwalked->latest = level;
    unwalked->latest_time = time;

    raise_level(&unwalked->high, level);
    unwalked->low.rss = MR_MIN(unwalked->low.rss, level.rss);
    unwalked->low.anonymous = MR_MIN(unwalked->low.anonymous, level.anonymous);
    unwalked->low.mapped = MR_MIN(unwalked->low.mapped, level.mapped);
    unwalked->high.swap = unwalked->low.swap = level.swap;
}

/*
 * Pages that only forked processes held are in the walk's totals and not in its level, and they go
 * with the last of those processes. Adding them to the levels so far makes later levels lower by
 * that much, so that new memory takes their place and is not added to them.
 */
static void release_inherited(struct mr_unwalked *unwalked)
{
    const uint64_t total = mr_bytes_or_zero(unwalked->walk.metrics[MR_ANON_SWAP]);
    const uint64_t inherited = total - MR_MIN(unwalked->walk_level.anonymous, total);

    unwalked->walk_level.anonymous += inherited;
    unwalked->high.anonymous += inherited;
    unwalked->low.anonymous += inherited;
    unwalked->latest.anonymous += inherited;
    raise_level(&unwalked->peak, unwalked->walk_level);
}

void mr_unwalked_add_exit(struct mr_unwalked *unwalked, const struct mr_member *member)
{
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        if (member->categories[i].rss != MR_ABSENT)
            mr_usage_add(&unwalked->exited[i], &member->categories[i]);
    if (member->was_forked && unwalked->walk_level.forked > 0 && --unwalked->walk_level.forked == 0)
        release_inherited(unwalked);
}

static void adjust_bytes(uint64_t *bytes, int64_t change, uint64_t most)
{
    if (*bytes != MR_ABSENT)
        *bytes = MR_MIN((uint64_t)MR_MAX((int64_t)*bytes + change, 0), most);
}

static uint64_t *figure_of(struct mr_usage *usage, enum mr_metric metric)
{
    if (metric == MR_RSS)
        return &usage->rss;
    return metric == MR_PSS ? &usage->pss : &usage->swap;
}

static uint64_t size_of(struct mr_usage usage, enum mr_metric metric)
{
    return mr_bytes_or_zero(*figure_of(&usage, metric));
}

/* Takes up to `bytes` from a category, and returns how much that was. */
static uint64_t take_from(struct mr_usage *category, enum mr_metric metric, uint64_t bytes)
{
    const uint64_t taken = MR_MIN(size_of(*category, metric), bytes);

    *figure_of(category, metric) -= taken;
    return taken;
}

/*
 * Makes the categories add up to a metric. A fall is taken from what the processes that `exited`
 * had, and then from the largest categories.
 */
static void fit_categories(struct mr_heavy *heavy, enum mr_metric metric,
                           const struct mr_usage *exited)
{
    const uint64_t total = heavy->metrics[metric];
    uint64_t *unknown = figure_of(&heavy->categories[MR_UNKNOWN], metric);
    uint64_t sizes[MR_CATEGORY_COUNT], sum = 0, of_exited = 0;
    enum mr_category order[MR_CATEGORY_COUNT];

    if (total == MR_ABSENT || *unknown == MR_ABSENT)
        return;
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        sum += size_of(heavy->categories[i], metric);
        of_exited += size_of(exited[i], metric);
    }
    if (sum <= total) {
        *unknown += total - sum;
        return;
    }

    const double share = (double)(sum - total) / (double)MR_MAX(of_exited, sum - total);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const uint64_t part = (uint64_t)(share * (double)size_of(exited[i], metric));

        sum -= take_from(&heavy->categories[i], metric, part / MR_KIB * MR_KIB);
        sizes[i] = size_of(heavy->categories[i], metric);
    }
    mr_category_rank(order, sizes);
    for (int i = 0; sum > total; i++)
        sum -= take_from(&heavy->categories[order[i]], metric, sum - total);
}

/*
 * Returns the tree at `level`, with the categories of `nearest`. The totals always go forward from
 * the last walk: anonymous pages that came since are private, so they add in full to each, and
 * newly mapped pages of files are taken to be private too. Pages that a child copied after its fork
 * are in no kernel total, so when it exits only RSS limits the totals.
 */
static struct mr_heavy estimate_at_level(const struct mr_unwalked *unwalked, struct mr_level level,
                                         const struct mr_heavy *nearest)
{
    const int64_t anonymous = (int64_t)level.anonymous - (int64_t)unwalked->walk_level.anonymous;
    const int64_t swap = (int64_t)level.swap - (int64_t)unwalked->walk_level.swap;
    const int64_t mapped = (int64_t)level.mapped - (int64_t)unwalked->walk_level.mapped;
    struct mr_heavy heavy = unwalked->walk;
    uint64_t *metrics = heavy.metrics;

    metrics[MR_RSS] = level.rss;
    adjust_bytes(&metrics[MR_PSS], anonymous - swap + mapped, level.rss);
    adjust_bytes(&metrics[MR_USS], anonymous - swap + mapped, MR_MIN(metrics[MR_PSS], level.rss));
    adjust_bytes(&metrics[MR_SWAP], swap, MR_ABSENT);
    adjust_bytes(&metrics[MR_ANON_SWAP], anonymous, level.rss + level.swap);
    for (int i = 0; i < MR_METRIC_COUNT; i++)
        if (mr_metrics[i].relation == MR_PART_OF_RSS)
            adjust_bytes(&metrics[i], 0, level.rss);
    heavy.unreadable = MR_MIN(nearest->unreadable, level.rss);
    heavy.unwalked = nearest->unwalked;
    adjust_bytes(&heavy.unwalked, MR_MAX((int64_t)level.rss - (int64_t)nearest->metrics[MR_RSS], 0),
                 level.rss);
    if (!heavy.classified)
        return heavy;

    static const struct mr_usage none[MR_CATEGORY_COUNT];
    const struct mr_usage *exited = nearest == &unwalked->walk ? unwalked->exited : none;

    memcpy(heavy.categories, nearest->categories, sizeof(heavy.categories));
    fit_categories(&heavy, MR_RSS, exited);
    fit_categories(&heavy, MR_PSS, exited);
    fit_categories(&heavy, MR_SWAP, exited);
    return heavy;
}

static void send_copy(const struct mr_heavy *heavy, struct mr_stream *stream)
{
    struct mr_heavy copy = *heavy;

    copy.reused = copy.estimated = true;
    copy.extra = false;
    mr_heavy_drop_lists(&copy);
    mr_stream_send(stream, (struct mr_event){.kind = MR_EVENT_HEAVY, .heavy = &copy});
}

static void send_estimate(struct mr_unwalked *unwalked, struct mr_level level,
                          const struct mr_heavy *nearest, struct mr_stream *stream)
{
    const struct mr_heavy heavy = estimate_at_level(unwalked, level, nearest);

    raise_level(&unwalked->peak, level);
    send_copy(&heavy, stream);
}

/* The latest light sample may be on the way up to a size that the next walk will see. */
static bool has_missed_peak(const struct mr_unwalked *unwalked, struct mr_level next)
{
    struct mr_level seen = unwalked->peak;

    raise_level(&seen, next);
    raise_level(&seen, unwalked->latest);
    return exceeds((double)unwalked->high.rss, seen.rss, PEAK_TOLERANCE) ||
           exceeds((double)unwalked->high.anonymous, seen.anonymous, PEAK_TOLERANCE);
}

/*
 * Sends the estimates for the time from the last walk to `next`, and returns whether there were
 * any. The first sample decides that time's area. The others have its time, and so no area.
 */
static bool send_estimates(struct mr_unwalked *unwalked, const struct mr_heavy *next,
                           struct mr_level level, struct mr_stream *stream)
{
    const int64_t span = stream->time - unwalked->walk_time;
    const bool rose = level.rss > unwalked->walk_level.rss;
    const struct mr_heavy *larger = rose ? next : &unwalked->walk;
    const struct mr_heavy *smaller = rose ? &unwalked->walk : next;

    if (span <= 0)
        return false;

    const double mean = (area_until(unwalked, stream->time) - unwalked->walk_area) / (double)span;
    const bool above = exceeds(mean, larger->metrics[MR_RSS], AREA_TOLERANCE);
    const bool below = !exceeds(mean, smaller->metrics[MR_RSS], -AREA_TOLERANCE);
    const bool missed_peak = has_missed_peak(unwalked, level);

    if (below)
        send_estimate(unwalked, unwalked->low, smaller, stream);
    else if (missed_peak && !above)
        send_copy(next, stream);
    if (above || missed_peak)
        send_estimate(unwalked, unwalked->high, larger, stream);
    return above || below || missed_peak;
}

static bool sizes_differ(uint64_t a, uint64_t b)
{
    return exceeds((double)MR_MAX(a, b), MR_MIN(a, b), AREA_TOLERANCE);
}

static uint64_t interpolate(uint64_t low, uint64_t high, double fraction)
{
    return (low + (uint64_t)(fraction * (double)(high - low))) / MR_KIB * MR_KIB;
}

/* Analysis extends the first sample back to the start, so that must have the mean size so far. */
static void send_start(struct mr_unwalked *unwalked, struct mr_stream *stream)
{
    const struct mr_level *low = &unwalked->low, *high = &unwalked->high;
    const int64_t span = stream->time - unwalked->first_time;

    if (span <= 0)
        return;

    const double above_low = area_until(unwalked, stream->time) / (double)span - (double)low->rss;
    const double fraction = above_low > 0 ? above_low / (double)MR_MAX(high->rss - low->rss, 1) : 0;
    const struct mr_level mean = {
        .rss = interpolate(low->rss, high->rss, fraction),
        .swap = low->swap,
        .anonymous = interpolate(low->anonymous, high->anonymous, fraction),
        .mapped = interpolate(low->mapped, high->mapped, fraction),
    };

    if (sizes_differ(mean.rss, unwalked->walk_level.rss))
        send_estimate(unwalked, mean, &unwalked->walk, stream);
}

void mr_unwalked_send_walk(struct mr_unwalked *unwalked, const struct mr_heavy *walk,
                           struct mr_level level, struct mr_stream *stream)
{
    const bool measured = walk->metrics[MR_RSS] != MR_ABSENT;

    if (!measured)
        mr_unwalked_finish(unwalked, stream);
    else if (unwalked->has_walk)
        send_estimates(unwalked, walk, level, stream);

    unwalked->has_walk = measured && unwalked->has_light;
    unwalked->walk = *walk;
    mr_heavy_drop_lists(&unwalked->walk);
    memset(unwalked->exited, 0, sizeof(unwalked->exited));
    unwalked->walk_level = level;
    if (unwalked->has_walk && !unwalked->has_sent)
        send_start(unwalked, stream);
    mr_stream_send(stream, (struct mr_event){.kind = MR_EVENT_HEAVY, .heavy = walk});

    unwalked->has_sent = true;
    unwalked->walk_time = stream->time;
    unwalked->walk_area = area_until(unwalked, stream->time);
    unwalked->high = unwalked->low = unwalked->latest;
    raise_level(&unwalked->peak, level);
}

void mr_unwalked_finish(struct mr_unwalked *unwalked, struct mr_stream *stream)
{
    const struct mr_level level = unwalked->latest;

    if (unwalked->has_walk && unwalked->latest_time > unwalked->walk_time) {
        const struct mr_heavy last = estimate_at_level(unwalked, level, &unwalked->walk);

        if (send_estimates(unwalked, &last, level, stream) ||
            sizes_differ(level.rss, unwalked->walk_level.rss) ||
            sizes_differ(level.anonymous, unwalked->walk_level.anonymous))
            send_estimate(unwalked, level, &unwalked->walk, stream);
    }
    unwalked->has_walk = unwalked->has_light = false;
}

void mr_unwalked_reset_peak(struct mr_unwalked *unwalked)
{
    unwalked->peak = unwalked->walk_level;
}
