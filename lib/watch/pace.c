#include "watch/pace.h"

#include <math.h>

/* Primes, so that a target with a round period is not always caught in the same phase. */
#define LIGHT_PERIOD (47 * MR_MILLISECOND)
#define BRISK_PERIOD (11 * MR_MILLISECOND)

#define GROUP_PERIOD MR_SECOND

#define BRISK_FOR (2 * MR_SECOND)
#define BRISK_STEP_PERCENT 5
#define LIGHTS_AN_INTERVAL 4

/* Light samples may cost a quarter of the budget, and always enough for a few processes. */
#define LIGHT_BUDGET_SHARE 0.25
#define LIGHT_BUDGET_MIN 0.005

#define FIRST_EXTRA (16 * MR_MILLISECOND)

/*
 * An extra walk is due once the drift has added up to this share of one interval's area. With an
 * interval of 1 s, a doubling is walked within 100 ms, and a step of 10% within 500 ms. At 2%, the
 * swings of Node's collector took 40% more walks, and no less memory was left unknown.
 */
#define DRIFT_AREA_MAX 0.05

/* An extra walk often falls in the middle of a step. If it missed this much, the end is walked too.
 */
#define STEP_REST_MIN 0.01

/* At the start, extra walks may spend the budget of this much time before it has passed. */
#define ADVANCE_MAX (500 * MR_MILLISECOND)

/* The budget of this much idle time can be saved up, so that one dear walk costs no sample. */
#define SAVINGS_MAX MR_SECOND

/* While a run as a whole is over its budget, walks get this share of it, and the rest repays. */
#define OVERDRAWN_SHARE 0.25

/* The rest of the budget is for what no sample's clock sees: waking up, and writing. */
#define METERED_SHARE 0.9

static bool stepped(uint64_t from, uint64_t to, unsigned percent)
{
    return MR_MAX(from, to) - MR_MIN(from, to) > from / 100 * percent;
}

/* How long it takes a share of a core to earn `cpu`. Capped, since the share may be tiny. */
static int64_t time_to_earn(int64_t cpu, double share)
{
    double time = (double)cpu / share;

    return time < (double)MR_INTERVAL_MAX ? (int64_t)time : MR_INTERVAL_MAX;
}

void mr_pace_start(struct mr_pace *pace, const struct mr_sampling *sampling, bool launched)
{
    *pace = (struct mr_pace){
        .sampling = *sampling,
        .next_free_extra =
            launched && sampling->detail != MR_DETAIL_LIGHT ? FIRST_EXTRA : INT64_MAX,
        .brisk_until = launched ? BRISK_FOR : 0,
    };
}

int64_t mr_pace_deadline(const struct mr_pace *pace)
{
    /* An extra sample has no wake-up of its own: it rides on the next light one. */
    return MR_MIN(pace->next_light, pace->next_interval);
}

static void choose_light_period(struct mr_pace *pace, int64_t now)
{
    double share = MR_MAX(pace->sampling.cpu_budget * LIGHT_BUDGET_SHARE, LIGHT_BUDGET_MIN);
    int64_t wanted = now < pace->brisk_until ? BRISK_PERIOD : LIGHT_PERIOD;
    int64_t affordable = time_to_earn(pace->light_cost, share);

    wanted = MR_MIN(wanted, pace->sampling.interval / LIGHTS_AN_INTERVAL);
    pace->light_period = MR_MAX(wanted, affordable);
    pace->stretched = affordable > 4 * LIGHT_PERIOD;
}

/* Whole periods, so that they fall together with the intervals and with those of the others. */
static void choose_light_period_in_group(struct mr_pace *pace)
{
    int64_t affordable = time_to_earn(pace->light_cost, *pace->share * LIGHT_BUDGET_SHARE);

    pace->light_period =
        MR_MIN((affordable / GROUP_PERIOD + 1) * GROUP_PERIOD, pace->sampling.interval);
}

void mr_pace_note_light(struct mr_pace *pace, int64_t now, uint64_t rss, int64_t cpu)
{

    if (pace->light_rss && stepped(pace->light_rss, rss, BRISK_STEP_PERCENT))
        pace->brisk_until = now + BRISK_FOR;
    pace->light_rss = rss;
    pace->light_cost += (cpu - pace->light_cost) / 16;
    pace->spent += cpu;
    if (pace->share) {
        choose_light_period_in_group(pace);
        pace->next_light = now - now % pace->light_period + pace->light_period;
        return;
    }
    choose_light_period(pace, now);

    /* Lateness does not add up, but nor do we hurry to make up for a long pause. */
    int64_t next = MR_MIN(pace->next_light, now) + pace->light_period;
    pace->next_light = next > now ? next : now + pace->light_period;
}

bool mr_pace_is_moving(const struct mr_pace *pace, int64_t now)
{
    return now < pace->brisk_until && pace->light_period <= LIGHT_PERIOD;
}

void mr_pace_hurry_light(struct mr_pace *pace, int64_t now)
{
    pace->next_light = MR_MIN(pace->next_light, now);
}

int64_t mr_pace_take_intervals(struct mr_pace *pace, int64_t now)
{
    if (now < pace->next_interval)
        return 0;

    int64_t count = 1 + (now - pace->next_interval) / pace->sampling.interval;
    pace->next_interval += count * pace->sampling.interval;
    return count;
}

void mr_pace_note_drift(struct mr_pace *pace, int64_t now, double drift)
{
    pace->is_level = fabs(drift - pace->drift) < STEP_REST_MIN / 10;
    pace->in_step &= !pace->is_level || drift > STEP_REST_MIN;
    pace->drift = drift;
    pace->drift_area += drift * (double)(now - pace->drift_time);
    pace->drift_time = now;
}

static double light_demand(const struct mr_pace *pace)
{
    return pace->light_period ? (double)pace->light_cost / (double)pace->light_period : 0;
}

double mr_pace_demand(const struct mr_pace *pace)
{
    return light_demand(pace) +
           (pace->heavy_cost ? (double)pace->heavy_cost / (double)pace->sampling.interval : 0);
}

/* In a group the light samples are paid from the same share, but cannot keep all walks out. */
static double heavy_budget(const struct mr_pace *pace)
{
    if (!pace->share)
        return pace->sampling.cpu_budget;
    return MR_MAX(*pace->share - light_demand(pace), *pace->share / 2);
}

/* With all that it has spent, and one more walk. A group's budget is kept by its shares. */
static bool is_overdrawn(const struct mr_pace *pace, int64_t now)
{
    const double earned = pace->sampling.cpu_budget * METERED_SHARE * (double)now;

    return !pace->share && (double)(pace->spent + pace->last_cost) > earned;
}

bool mr_pace_take_extra(struct mr_pace *pace, int64_t now)
{
    /* A run that ends now has less area than one interval's. */
    const double area_max = DRIFT_AREA_MAX * (double)MR_MIN(now, pace->sampling.interval);
    const int64_t advance = MR_MIN(pace->sampling.interval, ADVANCE_MAX);
    const bool is_due = pace->drift > DRIFT_AREA_MAX && pace->drift_area > area_max;
    const bool ends_step = pace->in_step && pace->is_level && pace->drift > STEP_REST_MIN;
    const bool is_free = is_due && now >= pace->next_free_extra && now < pace->sampling.interval;

    if (!is_free && (!(is_due || ends_step) || now < pace->paid_until ||
                     is_overdrawn(pace, MR_MAX(now, advance))))
        return false;
    while (is_free && pace->next_free_extra <= now)
        pace->next_free_extra *= 2;
    pace->in_step = !pace->is_level;
    return true;
}

bool mr_pace_begin_heavy(struct mr_pace *pace, int64_t now)
{
    const double budget = heavy_budget(pace);

    /* A share changes with the group and with a reload, and what is owed is paid at the new one. */
    if (pace->share && now < pace->paid_until)
        pace->paid_until =
            now + time_to_earn((int64_t)((double)(pace->paid_until - now) * pace->paid_at), budget);
    pace->paid_at = budget;
    if (pace->sampling.detail == MR_DETAIL_AUTO &&
        (now < pace->paid_until || (now < pace->slow_until && is_overdrawn(pace, now))))
        return false;
    pace->drift = pace->drift_area = 0;
    return true;
}

void mr_pace_charge_heavy(struct mr_pace *pace, int64_t began, int64_t cpu)
{
    pace->spent += cpu;
    pace->last_cost = cpu;
    pace->heavy_cost += pace->heavy_cost ? (cpu - pace->heavy_cost) / 4 : cpu;

    /* The first interval reads symbols and tables for later samples, which repay it by degrees. */
    if (began < pace->sampling.interval)
        return;
    pace->paid_at = heavy_budget(pace);
    pace->paid_until =
        MR_MAX(pace->paid_until, began - SAVINGS_MAX) + time_to_earn(cpu, pace->paid_at);
    pace->slow_until =
        MR_MAX(pace->slow_until, began + time_to_earn(cpu, pace->paid_at * OVERDRAWN_SHARE));
}

/* It puts off no walk: under a tiny budget it could keep them all out. */
void mr_pace_note_refusal(struct mr_pace *pace, int64_t cpu)
{
    pace->spent += cpu;
}
