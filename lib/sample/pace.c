#include "sample/pace.h"

#include <math.h>

/* These are primes, so that a target with a round period is not always caught in the same phase. */
#define LIGHT_PERIOD (47 * MR_MILLISECOND)
#define FAST_PERIOD (11 * MR_MILLISECOND)

/*
 * A wake-up costs more than the reading. So while RSS is calm the period grows to a hundredth of
 * that time, and the step that ends it puts that time's area off by at most 0.5% of the step.
 */
#define CALM_PERIOD_MAX (233 * MR_MILLISECOND)
#define CALM_SHARE 100
#define CALM_STEP_MAX 0.01

#define FAST_GROUP_PERIOD (MR_GROUP_PERIOD / 10)

/*
 * A step's time is known to half a period. So at the usual period, steps of RSS that add up to
 * FAST_STEPS within FAST_FOR put the area off by 0.2% at most. A collector makes one of a tenth.
 */
#define FAST_FOR (2 * MR_SECOND)
#define FAST_STEPS 0.15
#define STEP_MIN 0.05
#define LIGHTS_AN_INTERVAL 4
#define LIGHTS_AVERAGED 16

/* Light samples may cost a quarter of the CPU budget, and always enough for a few processes. */
#define LIGHT_BUDGET_SHARE 0.25
#define LIGHT_BUDGET_MIN 0.005

#define FIRST_FREE_WALK (16 * MR_MILLISECOND)

/*
 * An extra walk is due once the drift has added up to this share of one interval's area. With an
 * interval of 1 s, a doubling is walked within 100 ms, and a step of 10% within 500 ms. At 2%, the
 * swings of Node's collector took 40% more walks, and no less memory was left unknown.
 */
#define DRIFT_AREA_MAX 0.05

/*
 * An extra walk often falls within a step. If it missed this much, the step's end is walked too.
 * Near a cgroup's limit, any drift of this much is.
 */
#define STEP_REST_MIN 0.01

/* Without --ready, start-up is over once RSS has gone this long without rising by a twentieth. */
#define STEADY_TIME (2 * MR_SECOND)
#define STEADY_RISE 20
#define STARTUP_MAX (60 * MR_SECOND)

struct mr_pace mr_pace_new(int64_t interval, bool launched, bool in_group)
{
    return (struct mr_pace){
        .interval = interval,
        .in_group = in_group,
        .next_free_walk = launched ? FIRST_FREE_WALK : INT64_MAX,
        .fast_until = launched ? FAST_FOR : 0,
    };
}

/* An extra walk has no wake-up of its own, since only a light sample can make one due. */
int64_t mr_pace_deadline(const struct mr_pace *pace)
{
    return MR_MIN(pace->next_light, pace->next_interval);
}

int64_t mr_pace_take_intervals(struct mr_pace *pace, int64_t now)
{
    if (now < pace->next_interval)
        return 0;

    const int64_t count = 1 + (now - pace->next_interval) / pace->interval;

    pace->next_interval += count * pace->interval;
    return count;
}

/* Returns the period at which light samples take `share` of a core. The share may be tiny. */
static int64_t affordable_period(const struct mr_pace *pace, double share)
{
    return (int64_t)fmin((double)pace->light_cost / share, (double)MR_INTERVAL_MAX);
}

static void set_next_light(struct mr_pace *pace, int64_t now, double share)
{
    const int64_t calm = pace->is_near_limit ? 0 : (now - pace->calm_since) / CALM_SHARE;
    const int64_t usual =
        now < pace->fast_until ? FAST_PERIOD : MR_MIN(MR_MAX(calm, LIGHT_PERIOD), CALM_PERIOD_MAX);
    const int64_t wanted = MR_MIN(usual, pace->interval / LIGHTS_AN_INTERVAL);
    const int64_t affordable = affordable_period(pace, fmax(share, LIGHT_BUDGET_MIN));

    pace->light_period = MR_MAX(wanted, affordable);
    pace->light_is_slowed = affordable > 4 * LIGHT_PERIOD;

    /* A late sample does not shift the schedule, and missed samples are not made up for. */
    const int64_t next = MR_MIN(pace->next_light, now) + pace->light_period;
    pace->next_light = next > now ? next : now + pace->light_period;
}

/* Whole periods coincide with the intervals, and with the other watches' samples. */
static void set_next_light_in_group(struct mr_pace *pace, int64_t now, double share)
{
    const int64_t periods = affordable_period(pace, share) / MR_GROUP_PERIOD + 1;
    const bool is_fast = pace->is_near_limit && now < pace->fast_until;

    pace->light_period =
        MR_MIN(is_fast ? FAST_GROUP_PERIOD : periods * MR_GROUP_PERIOD, pace->interval);
    pace->next_light = now - now % pace->light_period + pace->light_period;
}

static void follow_startup(struct mr_pace *pace, int64_t now, uint64_t rss)
{
    if (rss > pace->rose_to + pace->rose_to / STEADY_RISE) {
        pace->rose_to = rss;
        pace->rose_at = now;
    }
    if (now - pace->rose_at >= STEADY_TIME || now - pace->startup_began >= STARTUP_MAX)
        pace->startup = MR_STARTUP_OVER;
}

void mr_pace_await_steady_rss(struct mr_pace *pace, int64_t now)
{
    /* New roots that keep coming put the actions off for no longer than one start-up may last. */
    if (pace->startup == MR_STARTUP_OVER)
        pace->startup_began = now;
    pace->startup = MR_STARTUP_UNTIL_STEADY;
    pace->rose_at = now;
    pace->rose_to = 0;
}

static void add_step(struct mr_pace *pace, int64_t now, double share)
{
    if (share > CALM_STEP_MAX)
        pace->calm_since = now;
    if (share <= STEP_MIN)
        return;
    pace->steps = share + (now - pace->stepped_at < FAST_FOR ? pace->steps : 0);
    pace->stepped_at = now;
    if (pace->steps > FAST_STEPS)
        pace->fast_until = now + FAST_FOR;
}

void mr_pace_add_light(struct mr_pace *pace, int64_t now, uint64_t rss, int64_t cpu,
                       double cpu_budget)
{
    if (pace->light_rss > 0)
        add_step(pace, now, fabs((double)rss / (double)pace->light_rss - 1));
    pace->light_rss = rss;
    if (pace->startup == MR_STARTUP_UNTIL_STEADY)
        follow_startup(pace, now, rss);

    /* The first samples run on cold caches, so the average takes only a part of their cost. */
    pace->light_samples = MR_MIN(MR_MAX(pace->light_samples + 1, 4), LIGHTS_AVERAGED);
    pace->light_cost += (cpu - pace->light_cost) / (int64_t)pace->light_samples;
    if (pace->in_group)
        set_next_light_in_group(pace, now, cpu_budget * LIGHT_BUDGET_SHARE);
    else
        set_next_light(pace, now, cpu_budget * LIGHT_BUDGET_SHARE);
}

void mr_pace_hurry(struct mr_pace *pace, int64_t now)
{
    pace->fast_until = now + FAST_FOR;
    pace->next_light = MR_MIN(pace->next_light, now);
}

bool mr_pace_is_moving(const struct mr_pace *pace, int64_t now)
{
    return now < pace->fast_until && pace->light_period <= LIGHT_PERIOD;
}

void mr_pace_add_drift(struct mr_pace *pace, int64_t now, double drift)
{
    pace->is_level = fabs(drift - pace->drift) < STEP_REST_MIN / 10;
    pace->in_step &= !pace->is_level || drift > STEP_REST_MIN;
    pace->drift = drift;
    pace->drift_area += drift * (double)(now - pace->drift_time);
    pace->drift_time = now;
}

enum mr_extra_walk mr_pace_take_extra(struct mr_pace *pace, int64_t now, bool can_pay,
                                      bool may_be_free)
{
    /* A run that ends now has less area than one interval's. */
    const double area_max = DRIFT_AREA_MAX * (double)MR_MIN(now, pace->interval);
    const bool is_due = pace->drift > DRIFT_AREA_MAX && pace->drift_area > area_max;
    const bool is_wanted =
        ((pace->in_step && pace->is_level) || pace->is_near_limit) && pace->drift > STEP_REST_MIN;
    const bool is_free =
        is_due && may_be_free && now >= pace->next_free_walk && now < pace->interval;

    if (pace->has_free_walk && pace->is_near_limit && is_wanted) {
        pace->has_free_walk = false;
        return MR_EXTRA_WALK_FREE;
    }
    if (!is_free && !(can_pay && (is_due || is_wanted)))
        return MR_EXTRA_WALK_NONE;
    while (is_free && pace->next_free_walk <= now)
        pace->next_free_walk *= 2;
    pace->in_step = !pace->is_level;
    return is_free ? MR_EXTRA_WALK_FREE : MR_EXTRA_WALK_PAID;
}

void mr_pace_reset_drift(struct mr_pace *pace)
{
    pace->drift = pace->drift_area = 0;
}
