/* Runs the sources of one watch, and charges their work to the CPU budget. */
#include "sample/source.h"

#include <assert.h>

#include "base/units.h"
#include "base/worker.h"

#define SAMPLE_TIMEOUT (2 * MR_SECOND)

/* At a phase, a source gets this long even if a slow one before it has used up the timeout. */
#define PHASE_TIMEOUT_MIN (250 * MR_MILLISECOND)

/* In a larger tree an exit waits for the next light sample, or n exits would cost n squared. */
#define PROMPT_MEMBERS_MAX 32

#define METER_STOPPED (-1)

static void run_job(void *context)
{
    struct mr_sampler *sampler = context;

    sampler->account.thread_cpu = mr_clock_thread_cpu();
    sampler->source->sample(sampler->state);
    mr_cpu_account_charge_thread(&sampler->account);
}

static void free_sampler(void *context)
{
    struct mr_sampler *sampler = context;

    if (sampler->state)
        sampler->source->close(sampler->state);
    free(sampler);
}

static int open_source(struct mr_scheduler *scheduler, const struct mr_source *source,
                       struct mr_error *error)
{
    struct mr_sampler *sampler = calloc(1, sizeof(*sampler));
    struct mr_worker *worker = NULL;

    if (!sampler)
        return -ENOMEM;
    sampler->source = source;
    sampler->scheduler = scheduler;
    int result = source->open(sampler, error);
    if (result < 0 || !sampler->state) {
        free_sampler(sampler);
        return result;
    }
    if (source->sample)
        result = mr_worker_new(&worker, (struct mr_job){run_job, free_sampler, sampler});
    if (result < 0)
        return result;

    sampler->worker = worker;
    scheduler->has_timers |= sampler->period > 0;
    scheduler->items[scheduler->count++] = sampler;
    result = mr_cpu_budget_join(scheduler->budget, &sampler->account);
    return result < 0 || !worker ? result
                                 : mr_worker_add_to_epoll(worker, scheduler->epoll_fd, NULL);
}

int mr_scheduler_open(struct mr_scheduler *scheduler, const struct mr_source *const sources[],
                      size_t count, struct mr_error *error)
{
    assert(count <= MR_SOURCES_MAX);
    for (size_t i = 0; i < count; i++) {
        struct mr_error cause = {""};
        const int result = open_source(scheduler, sources[i], &cause);

        if (result < 0 && cause.message[0])
            return mr_error_set(error, result, "%s", cause.message);
        if (result < 0)
            return mr_error_set_errno(error, result, "cannot record process %d", scheduler->root);
    }
    scheduler->thread_cpu = mr_clock_thread_cpu();
    return 0;
}

static void close_sampler(struct mr_sampler *sampler)
{
    struct mr_worker *worker = sampler->worker;

    mr_cpu_budget_leave(sampler->scheduler->budget, &sampler->account);
    if (worker)
        mr_worker_freep(&worker);
    else
        free_sampler(sampler);
}

void mr_scheduler_close(struct mr_scheduler *scheduler)
{
    mr_scheduler_notify(scheduler, MR_NOTICE_STOPPING, NULL);
    while (scheduler->count > 0)
        close_sampler(scheduler->items[--scheduler->count]);
}

bool mr_sampler_is_busy(const struct mr_sampler *sampler)
{
    return sampler->worker && mr_worker_is_busy(sampler->worker);
}

static void notify(struct mr_sampler *sampler, enum mr_notice notice, struct mr_member *member)
{
    if (sampler->source->notify)
        sampler->source->notify(sampler, notice, member);
}

void mr_scheduler_notify(struct mr_scheduler *scheduler, enum mr_notice notice,
                         struct mr_member *member)
{
    for (size_t i = scheduler->count; i-- > 0;)
        notify(scheduler->items[i], notice, member);
}

void mr_scheduler_exclude(struct mr_scheduler *scheduler, struct mr_member *member)
{
    mr_scheduler_notify(scheduler, MR_NOTICE_LEAVE, member);
    member->excluded = true;
    member->counted = false;
}

void mr_scheduler_remove(struct mr_scheduler *scheduler, struct mr_member *member)
{
    mr_scheduler_notify(scheduler, MR_NOTICE_LEAVE, member);
    mr_tree_remove(&scheduler->tree, member);
}

bool mr_scheduler_remove_exited(struct mr_scheduler *scheduler)
{
    struct mr_member *member;
    bool any = false;

    while ((member = mr_tree_find_exited(&scheduler->tree))) {
        mr_scheduler_remove(scheduler, member);
        any = true;
    }
    return any;
}

/* Returns the CPU time of the loop's thread since the last call, or 0 if the meter was stopped. */
static int64_t read_cpu_meter(struct mr_scheduler *scheduler)
{
    const int64_t before = scheduler->thread_cpu;

    scheduler->thread_cpu = mr_clock_thread_cpu();
    return before == METER_STOPPED ? 0 : scheduler->thread_cpu - before;
}

/* Charges the bucket for the loop's CPU time since the last charge, and returns that time. */
static int64_t charge_bucket(struct mr_scheduler *scheduler)
{
    const int64_t cpu = read_cpu_meter(scheduler);

    scheduler->budget->bucket.tokens -= (double)cpu;
    scheduler->budget->metered += cpu;
    scheduler->spent += cpu;
    return cpu;
}

/*
 * In a group the thread also serves other watches, so only the time from a tick's first sample on
 * is charged. The clock takes a system call, and most ticks have no sample.
 */
static void resume_cpu_meter(struct mr_scheduler *scheduler)
{
    if (scheduler->pace.in_group)
        scheduler->thread_cpu = METER_STOPPED;
    else if (scheduler->pace.next_interval == 0)
        charge_bucket(scheduler); /* the launch is no cost of light samples */
    else
        scheduler->loop_cpu += charge_bucket(scheduler);
}

static void keep_first_failure(struct mr_scheduler *scheduler, int result)
{
    if (result < 0 && !scheduler->failure)
        scheduler->failure = result;
}

static void pay_for_sample(struct mr_sampler *sampler)
{
    struct mr_scheduler *scheduler = sampler->scheduler;

    mr_cpu_account_spend(&sampler->account, read_cpu_meter(scheduler));
    const int64_t cost = sampler->account.spent - sampler->spent_before;

    scheduler->budget->metered += cost;
    scheduler->spent += cost;
    if (sampler->is_free)
        mr_cpu_budget_grant(scheduler->budget, &sampler->account, cost);
}

static void begin_sample(struct mr_sampler *sampler, enum mr_sample_reason reason)
{
    struct mr_scheduler *scheduler = sampler->scheduler;

    charge_bucket(scheduler);
    sampler->is_timed = reason == MR_SAMPLE_TIMER;
    sampler->is_free = reason == MR_SAMPLE_PHASE || reason == MR_SAMPLE_LAST;
    sampler->spent_before = sampler->account.spent;

    const int result = sampler->source->prepare(sampler, reason);

    keep_first_failure(scheduler, result);
    if (result <= 0) {
        pay_for_sample(sampler);
        return;
    }
    sampler->has_run = true;
    mr_worker_start(sampler->worker);
    mr_cpu_account_spend(&sampler->account, read_cpu_meter(scheduler));
}

/* Sends a sample if it finishes before mr_clock_now() is `limit`. Returns true if work is left. */
static bool finish_sample(struct mr_sampler *sampler, int64_t limit)
{
    struct mr_scheduler *scheduler = sampler->scheduler;

    if (!sampler->worker || !mr_worker_await(sampler->worker, limit))
        return false;
    charge_bucket(scheduler);
    sampler->cost = sampler->account.spent - sampler->spent_before;
    if (sampler->is_timed)
        mr_cpu_budget_learn_cost(scheduler->budget, &sampler->account, sampler->cost);

    const int result = sampler->source->send(sampler);

    keep_first_failure(scheduler, result);
    pay_for_sample(sampler);
    return result > 0;
}

static bool is_waiting_for_startup(const struct mr_sampler *sampler)
{
    return sampler->source->is_action && sampler->scheduler->pace.startup != MR_STARTUP_OVER;
}

/* A timer that waits for the CPU budget is tried again at each light sample. */
int64_t mr_scheduler_deadline(const struct mr_scheduler *scheduler)
{
    int64_t deadline = INT64_MAX;

    for (size_t i = 0; scheduler->has_timers && i < scheduler->count; i++) {
        const struct mr_sampler *sampler = scheduler->items[i];

        if (sampler->period > 0 && sampler->due > scheduler->stream.time &&
            !mr_sampler_is_busy(sampler))
            deadline = MR_MIN(deadline, sampler->due);
    }
    return deadline;
}

static bool is_timer_ready(struct mr_sampler *sampler)
{
    struct mr_scheduler *scheduler = sampler->scheduler;
    const int64_t now = scheduler->stream.time;

    if (is_waiting_for_startup(sampler))
        sampler->due = MR_MAX(sampler->due, now);
    if (sampler->period == 0 || now < sampler->due || is_waiting_for_startup(sampler))
        return false;
    if (mr_cpu_account_can_pay(&sampler->account))
        return true;
    if (sampler->source->is_action && now - sampler->due >= sampler->period)
        mr_stream_warn(&scheduler->stream, "cpu_budget",
                       "the CPU budget of %g%% left out some rounds of %s; raise %s",
                       scheduler->budget->share * 100, sampler->source->name,
                       scheduler->pace.in_group ? "cpu_budget" : "--cpu-budget");
    return false;
}

static void tick_sampler(struct mr_sampler *sampler)
{
    const int64_t now = sampler->scheduler->stream.time;
    const bool requested = sampler->source->tick && sampler->source->tick(sampler);

    if (mr_sampler_is_busy(sampler) || !(requested || is_timer_ready(sampler)))
        return;

    /* A late sample keeps to the schedule, and those that were missed are not made up for. */
    if (sampler->period > 0 && now >= sampler->due)
        sampler->due += ((now - sampler->due) / sampler->period + 1) * sampler->period;
    begin_sample(sampler, requested ? MR_SAMPLE_REQUESTED : MR_SAMPLE_TIMER);
}

/* While RSS moves, the area between two walks is right only if a light sample ends it too. */
static void precede_by_light_sample(struct mr_sampler *sampler)
{
    struct mr_scheduler *scheduler = sampler->scheduler;

    if (!mr_pace_is_moving(&scheduler->pace, scheduler->stream.time) ||
        !mr_worker_is_done(sampler->worker) || mr_tree_find_exited(&scheduler->tree))
        return;
    for (size_t i = 0; i < scheduler->count; i++)
        if (scheduler->items[i]->source->follows_tree)
            begin_sample(scheduler->items[i], MR_SAMPLE_REQUESTED);
}

void mr_scheduler_tick(struct mr_scheduler *scheduler)
{
    struct mr_pace *pace = &scheduler->pace;
    const int64_t now = scheduler->stream.time;

    resume_cpu_meter(scheduler);
    scheduler->intervals = mr_pace_take_intervals(pace, now);

    for (size_t i = 0; i < scheduler->count; i++) {
        if (scheduler->items[i]->source->wants_light_sample)
            precede_by_light_sample(scheduler->items[i]);
        finish_sample(scheduler->items[i], 0);
    }

    if (mr_scheduler_remove_exited(scheduler) &&
        scheduler->tree.members.count <= PROMPT_MEMBERS_MAX)
        pace->next_light = MR_MIN(pace->next_light, now);
    for (size_t i = 0; i < scheduler->count; i++)
        tick_sampler(scheduler->items[i]);
    if (scheduler->thread_cpu != METER_STOPPED)
        charge_bucket(scheduler);
}

static void take_sample_now(struct mr_sampler *sampler, enum mr_sample_reason reason, int64_t limit)
{
    while (!mr_sampler_is_busy(sampler)) {
        begin_sample(sampler, reason);
        if (!finish_sample(sampler, limit))
            return;
    }
}

void mr_scheduler_sample_phase(struct mr_scheduler *scheduler)
{
    const int64_t limit = mr_clock_now() + SAMPLE_TIMEOUT;

    /* A sample that is under way began before this moment, so it is sent and another is taken. */
    resume_cpu_meter(scheduler);
    for (size_t i = 0; i < scheduler->count; i++)
        if (scheduler->items[i]->source->wants_light_sample)
            finish_sample(scheduler->items[i], limit);

    mr_scheduler_remove_exited(scheduler);
    for (size_t i = 0; i < scheduler->count; i++) {
        struct mr_sampler *sampler = scheduler->items[i];
        const int64_t own_limit = MR_MAX(limit, mr_clock_now() + PHASE_TIMEOUT_MIN);

        if (sampler->source->is_action)
            continue;
        finish_sample(sampler, own_limit);
        take_sample_now(sampler, MR_SAMPLE_PHASE, own_limit);
        notify(sampler, MR_NOTICE_PHASE_SAMPLE, NULL);
    }
    charge_bucket(scheduler);
}

void mr_scheduler_warn_too_short(struct mr_scheduler *scheduler)
{
    if (!scheduler->pace.in_group && !scheduler->awaits_members)
        mr_stream_warn(&scheduler->stream, "too_short",
                       "the target exited after %s, before it could be measured in full",
                       mr_units_duration(scheduler->stream.time).text);
}

static void take_last_sample(struct mr_sampler *sampler)
{
    struct mr_scheduler *scheduler = sampler->scheduler;
    const int64_t timeout = sampler->source->last_sample_timeout ?: SAMPLE_TIMEOUT;
    const int64_t limit = scheduler->pace.in_group ? 0 : mr_clock_now() + timeout;

    finish_sample(sampler, limit);
    if (sampler->source->is_action && !sampler->has_run)
        mr_stream_warn(&scheduler->stream, "not_begun",
                       "the run ended before %s had begun: it waits for the end of start-up, "
                       "or for %s",
                       sampler->source->name,
                       scheduler->pace.in_group ? "disclaim_after" : "--disclaim-after");

    /* A command that could not be executed was never ticked, and is only a copy of us. */
    if (scheduler->pace.next_interval == 0)
        return;
    if (limit > 0 || !sampler->worker)
        take_sample_now(sampler, MR_SAMPLE_LAST, limit);
    notify(sampler, MR_NOTICE_LAST_SAMPLE, NULL);
}

void mr_scheduler_stop(struct mr_scheduler *scheduler)
{
    size_t kept = 0;

    resume_cpu_meter(scheduler);
    scheduler->stopped = true;
    mr_scheduler_notify(scheduler, MR_NOTICE_STOPPING, NULL);
    if (scheduler->pace.next_interval > 0)
        mr_scheduler_remove_exited(scheduler);
    for (size_t i = 0; i < scheduler->count; i++)
        take_last_sample(scheduler->items[i]);

    for (size_t i = 0; i < scheduler->count; i++) {
        if (scheduler->items[i]->source->follows_tree)
            scheduler->items[kept++] = scheduler->items[i];
        else
            close_sampler(scheduler->items[i]);
    }
    scheduler->count = kept;
    charge_bucket(scheduler);
}
