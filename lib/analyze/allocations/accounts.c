#include "analyze/allocations/accounts.h"

#include <errno.h>
#include <string.h>

#include "analyze/growth/floor.h"
#include "base/containers.h"
#include "base/macros.h"
#include "base/units.h"
#include "model/metric.h"

#define NEVER UINT64_MAX

/* A teardown allocates a little too, but less than this part of what it has freed. */
#define RECOVERY_DIVISOR 50

/*
 * A sample's bytes are those of the processes that ran since the sample before: what is live, and
 * what was left by those that have just exited. So a run that ends does not fall to nothing.
 */
struct trace {
    uint64_t samples; /* that the steps hold; the later ones had the account's `live` */
    uint64_t low[MR_ACCOUNT_STEPS], last[MR_ACCOUNT_STEPS];
};

/* An account at one sample. */
struct reading {
    uint64_t sample;
    int64_t time;
    uint64_t bytes, blocks;
};

struct mr_followed_account {
    uint64_t held[MR_HOLDING_COUNT];
    uint64_t live, blocks, left;
    uint64_t peak;    /* of held[MR_HELD_LIVE] */
    uint64_t fell_at; /* the first sample that was below the one before it, or NEVER */
    struct trace trace;

    /* The highest recent reading, and the time of the sample after it, if that was lower. */
    struct reading high;
    int64_t fall_time;
    uint64_t low; /* the least since then */

    /*
     * This is the last reading before an exit removed most of the bytes. Its sample is NEVER if
     * there was no such exit, or if the bytes came back.
     */
    struct reading gone;
    bool torn_down; /* the process freed it before it exited */

    size_t phase; /* of its latest change */
    struct {
        struct mr_phase_holdings *items;
        size_t count, capacity;
    } milestones;
};

int mr_accounts_add_origin(struct mr_accounts *accounts, const struct mr_origin *origin)
{
    if (!mr_origins_expect(accounts->origins, origin->id))
        return 0;

    struct mr_followed_account *account = calloc(1, sizeof(*account));
    if (!account || !MR_RESERVE(accounts, accounts->count + 1) ||
        !mr_origins_keep(&accounts->origins, origin)) {
        free(account);
        return -ENOMEM;
    }
    account->fell_at = account->gone.sample = NEVER;
    accounts->items[accounts->count++] = account;
    return 0;
}

/* Gives `bytes` to each sample that the trace lacks before `end`. */
static void extend_trace(struct trace *trace, unsigned doublings, uint64_t end, uint64_t bytes)
{
    while (trace->samples < end) {
        const uint64_t step = trace->samples >> doublings;
        const bool is_first = trace->samples == step << doublings;

        trace->low[step] = is_first ? bytes : MR_MIN(trace->low[step], bytes);
        trace->last[step] = bytes;
        trace->samples = MR_MIN((step + 1) << doublings, end);
    }
}

static void merge_steps(struct mr_accounts *accounts)
{
    MR_FOR_EACH(item, accounts) {
        struct trace *trace = &(*item)->trace;

        extend_trace(trace, accounts->doublings, accounts->samples, (*item)->live);
        for (size_t i = 0; i < MR_ACCOUNT_STEPS / 2; i++) {
            trace->low[i] = MR_MIN(trace->low[2 * i], trace->low[2 * i + 1]);
            trace->last[i] = trace->last[2 * i + 1];
        }
    }
    for (size_t i = 0; i < MR_ACCOUNT_STEPS / 2; i++)
        accounts->times[i] = accounts->times[2 * i + 1];
    accounts->doublings++;
}

static int enter_phase(struct mr_followed_account *account, size_t phase)
{
    if (phase == account->phase)
        return 0;

    struct mr_phase_holdings *milestone = MR_PUSH(&account->milestones);
    if (!milestone)
        return -ENOMEM;
    milestone->until = account->phase = phase;
    memcpy(milestone->held, account->held, sizeof(account->held));
    return 0;
}

/*
 * Returns whether a fall first seen at `fall_time` could be the teardown of a process exiting now.
 */
static bool is_recent(int64_t fall_time, int64_t now)
{
    return now - fall_time <= mr_floor_teardown_window(now);
}

static void set_high(struct mr_followed_account *account, struct reading high, int64_t now)
{
    account->high = high;
    account->low = high.bytes;
    account->fall_time = now;
}

/* Updates the account's recent high. Call it before the account has the figures of `now`. */
static void follow_high(const struct mr_accounts *accounts, struct mr_followed_account *account,
                        struct reading now)
{
    if (now.sample > 0 &&
        (account->live >= account->high.bytes || !is_recent(account->fall_time, now.time)))
        set_high(account,
                 (struct reading){now.sample - 1, accounts->time, account->live, account->blocks},
                 now.time);

    /* A fall after which it rises again was a garbage collection, and no teardown. */
    account->low = MR_MIN(account->low, now.bytes);
    if (now.bytes >= account->high.bytes ||
        now.bytes - account->low > (account->high.bytes - account->low) / RECOVERY_DIVISOR)
        set_high(account, now, now.time);
}

static void update_account(const struct mr_accounts *accounts, struct mr_followed_account *account,
                           int64_t time, const struct mr_account *now)
{
    const uint64_t sample = accounts->samples;
    const uint64_t live = MR_MIN(now->live, MR_ACCOUNT_MAX),
                   left = MR_MIN(now->left, MR_ACCOUNT_MAX);
    const uint64_t bytes = mr_account_add(live, mr_bytes_less(left, account->left));

    extend_trace(&account->trace, accounts->doublings, sample, account->live);
    extend_trace(&account->trace, accounts->doublings, sample + 1, bytes);
    if (bytes < account->live)
        account->fell_at = MR_MIN(account->fell_at, sample);
    if (live < bytes)
        account->fell_at = MR_MIN(account->fell_at, sample + 1);

    const struct reading reading = {sample, time, bytes,
                                    mr_account_add(now->blocks, now->left_blocks)};

    follow_high(accounts, account, reading);
    if (bytes >= account->gone.bytes / 2) {
        account->gone.sample = NEVER;
        account->torn_down = false;
    }
    if (account->gone.sample == NEVER && live < bytes / 2)
        account->gone = reading;

    account->live = live;
    account->blocks = MR_MIN(now->blocks, MR_ACCOUNT_MAX);
    account->left = left;
    account->held[MR_HELD_LIVE] = mr_account_add(live, left);
    account->peak =
        MR_MAX(account->peak, accounts->state.revision > 0 ? account->held[MR_HELD_LIVE] : bytes);
    account->held[MR_HELD_BLOCKS] = reading.blocks;
    account->held[MR_HELD_ALLOCATED] = MR_MIN(now->allocated, MR_ACCOUNT_MAX);
    account->held[MR_HELD_MAPPED] = mr_account_add(now->mapped, now->left_mapped);
}

bool mr_unseen_add_sample(struct mr_unseen *unseen, const struct mr_counter_list *counters)
{
    const struct mr_counter *counter = mr_counter_find(counters, MR_UNSEEN_COUNTER);

    if (!counter || counter->bytes == MR_ABSENT) {
        unseen->unmeasured++;
        return false;
    }
    unseen->peak = MR_MAX(unseen->peak, counter->bytes);
    unseen->measured++;
    return true;
}

static void unseen_add_warning(struct mr_unseen *unseen, const char *code)
{
    static const char *const untracked[] = {
        "track_static",  "track_setuid",        "track_word_size", "track_libc",
        "track_absent",  "track_not_permitted", "track_refused",   "track_own_malloc",
        "track_version", "track_incomplete",
    };

    for (size_t i = 0; i < MR_COUNT_OF(untracked); i++)
        unseen->has_untracked |= strcmp(code, untracked[i]) == 0;
}

/* A part of the run is enough to show that memory was missed, but not to show that none was. */
static uint64_t unseen_bytes(const struct mr_unseen *unseen)
{
    const bool is_covered = !unseen->has_untracked &&
                            unseen->measured >= MR_MAX(unseen->unmeasured, 1) &&
                            unseen->rss_measured >= unseen->rss_peak / 2;

    return is_covered || unseen->peak >= MR_UNSEEN_NOTABLE ? unseen->peak : MR_ABSENT;
}

void mr_accounts_observe(struct mr_accounts *accounts, const struct mr_event *event)
{
    struct mr_unseen *unseen = &accounts->unseen;

    if (event->kind == MR_EVENT_HEAVY && !event->heavy->estimated) {
        if (mr_unseen_add_sample(unseen, &event->heavy->counters))
            unseen->rss_measured = MR_MAX(unseen->rss_measured, event->heavy->metrics[MR_RSS]);
    } else if (event->kind == MR_EVENT_PEAK) {
        unseen->rss_peak = MR_MAX(unseen->rss_peak, event->peak.rss);
    } else if (event->kind == MR_EVENT_WARNING) {
        unseen_add_warning(unseen, event->warning->code);
    }
}

/* A leak takes a quarter of the run to show, so a shorter process cannot have held one. */
void mr_accounts_note_exit(struct mr_accounts *accounts, int64_t join_time, int64_t time)
{
    if (time - join_time >= time / 4)
        accounts->exit_time = time;
}

/* An account that fell by half shortly before an exit is judged as it was before that fall. */
static void find_teardowns(struct mr_accounts *accounts)
{
    MR_FOR_EACH(item, accounts) {
        struct mr_followed_account *account = *item;

        if (account->live < account->high.bytes / 2 &&
            is_recent(account->fall_time, accounts->exit_time) &&
            account->high.sample < account->gone.sample) {
            account->gone = account->high;
            account->torn_down = true;
        }
    }
    accounts->exit_time = 0;
}

int mr_accounts_add(struct mr_accounts *accounts, int64_t time, size_t phase,
                    const struct mr_allocations *allocations)
{
    const uint64_t tracker_bytes = MR_MIN(allocations->tracker_bytes, MR_ACCOUNT_MAX);

    accounts->state = (struct mr_allocations){
        .mode = allocations->mode,
        .sample_bytes = MR_MIN(allocations->sample_bytes, MR_ACCOUNT_MAX),
        .tracker_bytes = MR_MAX(accounts->state.tracker_bytes, tracker_bytes),
        .overflow = MR_MIN(allocations->overflow, MR_ACCOUNT_MAX),
        .revision = allocations->revision,
    };
    if (accounts->samples >> accounts->doublings == MR_ACCOUNT_STEPS)
        merge_steps(accounts);
    for (size_t i = 0; i < allocations->count; i++) {
        const struct mr_account *now = &allocations->changed[i];

        if (now->origin >= accounts->count)
            continue;
        if (enter_phase(accounts->items[now->origin], phase) < 0)
            return -ENOMEM;
        update_account(accounts, accounts->items[now->origin], time, now);
    }
    if (accounts->exit_time > 0)
        find_teardowns(accounts);
    accounts->times[accounts->samples++ >> accounts->doublings] = accounts->time = time;
    return 0;
}

/*
 * The history reaches to the end of the run, or to the teardown or exit that emptied the account.
 */
static void get_history(const struct mr_accounts *accounts,
                        const struct mr_followed_account *account, const struct trace *trace,
                        struct mr_account_history *history)
{
    const uint64_t end = MR_MIN(account->gone.sample, accounts->samples - 1);

    history->count = (size_t)(end >> accounts->doublings) + 1;
    history->fell = account->fell_at <= end;
    for (size_t i = 0; i < history->count; i++)
        history->points[i] =
            (struct mr_account_point){accounts->times[i], trace->last[i], trace->low[i]};
    if (account->gone.sample != NEVER)
        history->points[history->count - 1] =
            (struct mr_account_point){account->gone.time, account->gone.bytes, account->gone.bytes};
}

static void report_account(const struct mr_accounts *accounts, size_t id,
                           struct mr_account_report *report)
{
    const struct mr_followed_account *account = accounts->items[id];
    const struct mr_kept_origin *origin = accounts->origins->items[id];
    const bool is_estimate = origin->depth > 0 && accounts->state.sample_bytes > 1;
    struct mr_account_history history = {.sample_bytes =
                                             is_estimate ? accounts->state.sample_bytes : 0};
    struct trace trace = account->trace;

    extend_trace(&trace, accounts->doublings, accounts->samples, account->live);
    get_history(accounts, account, &trace, &history);
    *report = (struct mr_account_report){
        .origin = origin,
        .left = account->left,
        .peak = account->peak,
        .growth = mr_account_growth(&history),
        .suspicion = mr_account_judge(&history),
    };
    if (account->torn_down && account->gone.bytes > account->held[MR_HELD_LIVE]) {
        report->freed_at_exit = account->gone.bytes - account->held[MR_HELD_LIVE];
        report->blocks_before_exit = account->gone.blocks;
    }
    memcpy(report->held, account->held, sizeof(report->held));
    memcpy(report->series, trace.last, sizeof(report->series));
}

static int list_accounts(const struct mr_accounts *accounts, struct mr_allocation_report *report)
{
    size_t milestones = 0;

    MR_FOR_EACH(account, accounts)
        milestones += (*account)->milestones.count;
    report->milestones = calloc(milestones + 1, sizeof(*report->milestones));
    if (!report->milestones)
        return -ENOMEM;

    struct mr_phase_holdings *next = report->milestones;
    for (size_t id = 0; id < accounts->count; id++) {
        struct mr_account_reports *list =
            accounts->origins->items[id]->depth > 0 ? &report->sites : &report->libraries;
        struct mr_account_report *account = MR_PUSH(list);
        if (!account)
            return -ENOMEM;

        report_account(accounts, id, account);
        account->milestones = next;
        account->milestone_count = accounts->items[id]->milestones.count;
        MR_FOR_EACH(milestone, &accounts->items[id]->milestones)
            *next++ = *milestone;
    }
    return 0;
}

int mr_accounts_report(const struct mr_accounts *accounts, struct mr_allocation_report *report)
{
    mr_allocation_report_free(report);
    if (accounts->samples == 0)
        return 0;

    report->mode = accounts->state.mode;
    report->sample_bytes = accounts->state.sample_bytes;
    report->tracker_bytes = accounts->state.tracker_bytes;
    report->overflow = accounts->state.overflow;
    report->unseen = unseen_bytes(&accounts->unseen);
    report->step_count = (size_t)((accounts->samples - 1) >> accounts->doublings) + 1;
    memcpy(report->times, accounts->times, sizeof(report->times));
    report->origins = mr_origins_share(accounts->origins);
    if (list_accounts(accounts, report) < 0)
        return -ENOMEM;

    return mr_allocation_report_finish(report);
}

void mr_accounts_free(struct mr_accounts *accounts)
{
    MR_FOR_EACH(account, accounts) {
        free((*account)->milestones.items);
        free(*account);
    }
    free((void *)accounts->items);
    mr_origins_releasep(&accounts->origins);
}
