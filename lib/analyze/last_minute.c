#include "analyze/last_minute.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/units.h"

#define MINUTE (60 * MR_SECOND)

/* A large victim takes a while to exit, and kills within this time have one cause. */
#define KILL_TIME (10 * MR_SECOND)

/* Less than this has not grown. */
#define GROWTH_MIN MR_MIB
#define GROWTH_PERCENT_MIN 2

static void add_moment(struct mr_cgroup_history *history, int64_t time)
{
    history->latest = (struct mr_cgroup_moment){
        time, mr_breakdown_of(&history->sample, &history->walked), history->buffers};
    for (int row = 0; row < MR_ROW_COUNT; row++)
        mr_area_add(&history->rows[row], time, history->latest.breakdown.rows[row],
                    MR_PROGRESS_LINEAR);
    if (history->moments == 0 ||
        time - history->ring[(history->moments - 1) % MR_MOMENTS_MAX].time >= MR_SECOND)
        history->ring[history->moments++ % MR_MOMENTS_MAX] = history->latest;
}

/* Returns the latest moment that is a minute old, or else the oldest. */
static const struct mr_cgroup_moment *minute_before(const struct mr_cgroup_history *history)
{
    const size_t oldest = history->moments - MR_MIN(history->moments, MR_MOMENTS_MAX);
    size_t at = history->moments - 1;

    while (at > oldest && history->latest.time - history->ring[at % MR_MOMENTS_MAX].time < MINUTE)
        at--;
    return &history->ring[at % MR_MOMENTS_MAX];
}

static uint64_t rise_of(const struct mr_last_minute *minute, int row)
{
    return mr_bytes_less(mr_bytes_or_zero(minute->after.rows[row]),
                         mr_bytes_or_zero(minute->before.rows[row]));
}

/*
 * What came after the last walk is not seen. It most likely went where the rest did, and so it is
 * the cause only if it is far larger.
 */
static void find_cause(struct mr_last_minute *minute, uint64_t rise_of_buffers)
{
    uint64_t most = 0;
    int cause = MR_ROW_UNSEEN;

    for (int row = 0; row < MR_ROW_COUNT; row++) {
        const uint64_t weight = rise_of(minute, row) / (row == MR_ROW_UNSEEN ? 4 : 1);

        if (weight > most && !mr_breakdown_row_is_of_disk(row)) {
            most = weight;
            cause = row;
        }
    }

    const uint64_t rise = rise_of(minute, cause);
    const uint64_t native = rise_of(minute, MR_MALLOC_ARENAS) + rise_of(minute, MR_MALLOC_LARGE) +
                            rise_of(minute, MR_UNKNOWN);
    const uint64_t buffers = MR_MIN(rise_of_buffers, native);
    const bool are_buffers = buffers >= native / 2 && native >= rise;

    if (rise < MR_MAX(GROWTH_MIN, mr_breakdown_total(&minute->after) / 100 * GROWTH_PERCENT_MIN))
        return;
    minute->grew_by = are_buffers ? buffers : rise;
    snprintf(minute->grew, sizeof(minute->grew), "%s",
             are_buffers ? MR_BUFFERS_COUNTER : mr_breakdown_row_name(cause));
}

static struct mr_last_minute last_minute_of(const struct mr_cgroup_history *history)
{
    if (history->moments == 0)
        return (struct mr_last_minute){0};

    const struct mr_cgroup_moment *before = minute_before(history), *after = &history->latest;
    struct mr_last_minute minute = {.seen = true,
                                    .from = before->time,
                                    .to = after->time,
                                    .before = before->breakdown,
                                    .after = after->breakdown};

    find_cause(&minute, mr_bytes_less(after->buffers, before->buffers));
    return minute;
}

static bool follows_kill(const struct mr_cgroup_history *history, int64_t time)
{
    return history->at_kill.killed && time - history->killed_at < KILL_TIME;
}

static void name_victim(struct mr_cgroup_history *history)
{
    history->at_kill.victim = history->departed.pid;
    memcpy(history->at_kill.victim_name, history->departed.name, sizeof(history->departed.name));
}

/* The kernel counts a kill before it signals, so no moment so far is from after this one. */
static void add_kill(struct mr_cgroup_history *history, int64_t time)
{
    if (!follows_kill(history, time) && history->moments > 0) {
        history->at_kill = last_minute_of(history);
        history->at_kill.killed = true;
        name_victim(history);
    }
    history->killed_at = time;
    history->moments = 0;
    history->has_walk = false;
    history->walked = (struct mr_walked_pss){0};
    history->unreclaimable = (struct mr_floor){0};
}

void mr_cgroup_history_add(struct mr_cgroup_history *history, int64_t time,
                           const struct mr_cgroup_sample *sample)
{
    if (!history->has_sample)
        history->last_count = MR_ABSENT;

    const uint64_t kills = mr_cgroup_new_kills(&history->last_count, sample);

    history->kills += kills;
    if (kills > 0)
        add_kill(history, time);
    else if (!follows_kill(history, time))
        history->departed = (struct mr_process_report){0};
    history->has_sample = true;
    history->sample = *sample;
    if (sample->bytes[MR_CGROUP_CURRENT] != MR_ABSENT)
        add_moment(history, time);
    if (mr_cgroup_unreclaimable(sample) != MR_ABSENT)
        mr_floor_add(&history->unreclaimable, time, (int64_t)mr_cgroup_unreclaimable(sample));
}

void mr_cgroup_history_add_walk(struct mr_cgroup_history *history, int64_t time,
                                const struct mr_heavy *heavy)
{
    const struct mr_counter *buffers = mr_counter_find(&heavy->counters, MR_BUFFERS_COUNTER);
    const bool is_first = !history->has_walk;

    if (!heavy->classified)
        return;
    history->has_walk = true;
    history->walked = mr_walked_pss_of(heavy->categories, heavy->copied, heavy->metrics);
    if (buffers && buffers->bytes != MR_ABSENT)
        history->buffers = buffers->bytes;

    /*
     * Against a moment that has no categories, each of them would seem to have grown. In the first
     * second of a run the means start again too, so that this walk stands for that time.
     */
    if (is_first && history->moments > 0 && history->sample.bytes[MR_CGROUP_CURRENT] != MR_ABSENT) {
        history->moments = 0;
        if (history->kills == 0 && history->rows->time < MR_SECOND)
            memset(history->rows, 0, sizeof(history->rows));
        add_moment(history, time);
    }
}

void mr_cgroup_history_add_exit(struct mr_cgroup_history *history, int64_t time,
                                const struct mr_process_report *process)
{
    if (history->departed.pid && process->rss.peak <= history->departed.rss.peak)
        return;
    history->departed = *process;
    if (follows_kill(history, time))
        name_victim(history);
}

static struct mr_breakdown mean_of(const struct mr_cgroup_history *history, int64_t end)
{
    struct mr_breakdown mean;

    for (int row = 0; row < MR_ROW_COUNT; row++) {
        const struct mr_area *area = &history->rows[row];

        if (area->measured)
            mean.rows[row] = mr_area_mean(area, end);
        else
            mean.rows[row] = row < MR_CATEGORY_COUNT ? 0 : MR_ABSENT;
    }
    return mean;
}

void mr_cgroup_history_report(const struct mr_cgroup_history *history, struct mr_report *report)
{
    struct mr_rise rise;
    const bool grows = report->duration >= MR_GROWTH_DURATION_MIN &&
                       mr_floor_find_growth(&history->unreclaimable, &report->target, &rise);

    report->cgroup = (struct mr_cgroup_report){
        .oom_kills =
            history->has_sample && history->last_count != MR_ABSENT ? history->kills : MR_ABSENT,
        .growth = grows ? rise.rate : NAN,
        .mean = mean_of(history, report->duration),
        .last_minute = history->at_kill.killed ? history->at_kill : last_minute_of(history),
    };
}
