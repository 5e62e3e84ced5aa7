#include "watch/watch.h"

#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/utsname.h>
#include <time.h>

#include "base/io.h"
#include "base/units.h"
#include "sample/source.h"
#include "watch/lookup.h"

/* At each tick they run in this order. */
static const struct mr_source *const sources[] = {
    &mr_source_cgroup,          //
    &mr_source_light,           //
    &mr_source_heavy,           //
    &mr_source_tracker_counts,  //
    &mr_source_tracker_symbols, //
    &mr_source_disclaim,        //
    &mr_source_trim,
};

/* If a light sample is this late, the recorder was stopped or starved, and that time is a gap. */
#define LATENESS_MAX MR_SECOND

/* The watches of a group wake together at multiples of this, if their intervals allow. */
#define GROUP_WAKE_PERIOD (MR_GROUP_PERIOD / 2)

struct mr_watch {
    struct mr_watch_options options;
    struct mr_target target;
    struct mr_cgroup *cgroup; /* or NULL */
    struct mr_scheduler scheduler;
    struct mr_cpu_budget cpu_budget; /* unless it is in a group */
    int64_t origin, cpu_origin, stopped_at;
    size_t phases;
    bool awaits_steady_rss; /* the actions wait until the RSS of each new root is steady */
};

void mr_watch_group_tick(struct mr_watch_group *group, int64_t now)
{
    group->cpu_budget.share = group->budget;
    mr_cpu_budget_refill(&group->cpu_budget, now);
    if (now < group->next_scan)
        return;
    group->next_scan = now - now % MR_GROUP_PERIOD + MR_GROUP_PERIOD;
    mr_scanner_update(&group->scanner);
    mr_cpu_budget_pay_rest(&group->cpu_budget, mr_clock_process_cpu());
}

void mr_watch_group_free(struct mr_watch_group *group)
{
    mr_scanner_free(&group->scanner);
    mr_cpu_budget_free(&group->cpu_budget);
}

static int open_tree(struct mr_watch *watch, struct mr_error *error)
{
    const struct mr_watch_options *options = &watch->options;
    struct mr_watch_group *group = options->group;
    enum mr_reach reach = MR_REACH_ROOT;

    if (options->follows_cgroup)
        reach = MR_REACH_LISTED;
    else if (options->sampling.children)
        reach = options->command ? MR_REACH_ORPHANS : MR_REACH_DESCENDANTS;

    return mr_tree_open(&watch->scheduler.tree, options->pid, reach, group ? &group->scanner : NULL,
                        error);
}

static int choose_cgroup(struct mr_watch *watch, struct mr_error *error)
{
    const struct mr_watch_options *options = &watch->options;
    struct mr_cgroup around;

    if (!options->cgroup && mr_lookup_limited_cgroup(options->pid, !options->group, &around) < 0)
        return 0;
    watch->scheduler.cgroup = watch->cgroup = malloc(sizeof(*watch->cgroup));
    if (!watch->cgroup)
        return mr_error_set(error, -ENOMEM, "out of memory");
    *watch->cgroup = options->cgroup ? *options->cgroup : around;
    return 0;
}

static int open_sources(struct mr_watch *watch, struct mr_error *error)
{
    const struct mr_watch_options *options = &watch->options;
    struct mr_scheduler *scheduler = &watch->scheduler;

    scheduler->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    const int result = scheduler->epoll_fd < 0
                           ? -errno
                           : mr_io_epoll_add(scheduler->epoll_fd, scheduler->tree.exit_fd, NULL);
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot record process %d", options->pid);

    if (options->actions.after == 0 && options->probed)
        scheduler->pace.startup = MR_STARTUP_UNTIL_READY;
    else if (options->actions.after == 0 && (options->command || options->group))
        scheduler->pace.startup = MR_STARTUP_UNTIL_STEADY;
    watch->awaits_steady_rss = scheduler->pace.startup == MR_STARTUP_UNTIL_STEADY;
    return mr_scheduler_open(scheduler, sources, MR_COUNT_OF(sources), error);
}

int mr_watch_new(struct mr_watch **watch, const struct mr_watch_options *options,
                 struct mr_error *error)
{
    MR_CLEANUP(mr_watch_freep) struct mr_watch *made = calloc(1, sizeof(*made));
    if (!made)
        return mr_error_set_errno(error, -ENOMEM, "cannot record process %d", options->pid);
    made->options = *options;
    made->cpu_origin = mr_clock_process_cpu();
    made->cpu_budget.share = options->sampling.cpu_budget;
    made->scheduler = (struct mr_scheduler){
        .sampling = options->sampling,
        .actions = &made->options.actions,
        .root = options->pid,
        .command = options->command ? options->command[0] : NULL,
        .inbox = options->inbox,
        .must_be_tracked = options->tracked,
        .shares_walks = options->actions.disclaim_every > 0,
        .tree.exit_fd = -1,
        .stream.sink = options->sink,
        .pace = mr_pace_new(options->sampling.interval, options->command, options->group),
        .budget = options->group ? &options->group->cpu_budget : &made->cpu_budget,
        .epoll_fd = -1,
    };

    int result = open_tree(made, error) ?: choose_cgroup(made, error);
    if (result == 0)
        result = open_sources(made, error);
    if (result < 0)
        return result;

    const struct mr_member *root = mr_tree_find(&made->scheduler.tree, options->pid);

    /* A process without its command line is still worth recording. */
    if (root && root->held && !options->command && !options->group)
        (void)mr_lookup_command(&root->process, &made->target);
    mr_cpu_budget_pay_rest(&made->cpu_budget, mr_clock_process_cpu()); /* our own start-up */
    *watch = made;
    made = NULL;
    return 0;
}

void mr_watch_freep(struct mr_watch **watch)
{
    struct mr_watch *freed = *watch;

    if (!freed)
        return;
    mr_scheduler_close(&freed->scheduler);
    mr_tree_free(&freed->scheduler.tree);
    mr_stream_free(&freed->scheduler.stream);
    mr_closep(&freed->scheduler.epoll_fd);
    mr_cpu_budget_free(&freed->cpu_budget);
    mr_target_free(&freed->target);
    free(freed->cgroup);
    mr_freep(watch);
}

int mr_watch_start(struct mr_watch *watch)
{
    const struct mr_watch_options *options = &watch->options;
    struct utsname system;
    struct mr_start start = {
        .pid = options->pid,
        .command = options->command ? options->command : watch->target.command,
        .launched = options->command != NULL,
        .detail = options->sampling.detail,
        .interval = options->sampling.interval / MR_MICROSECOND * MR_MICROSECOND,
        .unix_seconds = time(NULL),
        .page_size = (uint64_t)sysconf(_SC_PAGESIZE),
    };

    if (options->group)
        start.command = options->known_command;
    if (watch->cgroup)
        start.cgroup = watch->cgroup->name;
    if (uname(&system) == 0)
        (void)snprintf(start.kernel, sizeof(start.kernel), "%s", system.release);
    mr_stream_send(&watch->scheduler.stream,
                   (struct mr_event){.kind = MR_EVENT_START, .start = &start});
    watch->origin = watch->cpu_budget.bucket.time = mr_clock_now();
    return watch->scheduler.stream.failure;
}

int mr_watch_fd(const struct mr_watch *watch)
{
    return watch->scheduler.epoll_fd;
}

int64_t mr_watch_deadline(const struct mr_watch *watch)
{
    const int64_t timer = mr_scheduler_deadline(&watch->scheduler);
    int64_t sample = watch->origin + mr_pace_deadline(&watch->scheduler.pace);

    if (watch->options.group && watch->scheduler.pace.light_period >= MR_GROUP_PERIOD)
        sample = (sample + GROUP_WAKE_PERIOD - 1) / GROUP_WAKE_PERIOD * GROUP_WAKE_PERIOD;
    return watch->origin + MR_MIN(sample - watch->origin, timer);
}

bool mr_watch_has_member(const struct mr_watch *watch, pid_t pid)
{
    return mr_tree_find(&watch->scheduler.tree, pid) != NULL;
}

int mr_watch_adopt(struct mr_watch *watch, pid_t pid, struct mr_error *error)
{
    if (mr_watch_has_member(watch, pid))
        return 0;

    const int result = mr_tree_adopt(&watch->scheduler.tree, pid, error);
    if (result == 0 && watch->awaits_steady_rss)
        mr_pace_await_steady_rss(&watch->scheduler.pace, mr_clock_now() - watch->origin);
    return result;
}

pid_t mr_watch_member(const struct mr_watch *watch, size_t index)
{
    const struct mr_members *members = &watch->scheduler.tree.members;

    return index < members->count ? members->items[index]->process.pid : 0;
}

int mr_watch_open_member(const struct mr_watch *watch, size_t index, struct mr_process *process)
{
    MR_CLEANUP(mr_process_close) struct mr_process spare = MR_PROCESS_NONE;
    const struct mr_process *held;

    return mr_member_handle(watch->scheduler.tree.members.items[index], &spare, &held)
               ?: mr_process_copy(process, held);
}

bool mr_watch_is_empty(const struct mr_watch *watch)
{
    return watch->scheduler.tree.members.count == 0 && !watch->scheduler.awaits_members;
}

bool mr_watch_is_stopped(const struct mr_watch *watch)
{
    return watch->scheduler.stopped;
}

bool mr_watch_has_new_child(const struct mr_watch *watch)
{
    return mr_tree_has_new_child(&watch->scheduler.tree);
}

const struct mr_process *mr_watch_restored(const struct mr_watch *watch)
{
    const struct mr_member *program = watch->scheduler.tree.restore.program;

    return program ? &program->process : NULL;
}

size_t mr_watch_phases(const struct mr_watch *watch)
{
    return watch->phases;
}

int mr_watch_failure(const struct mr_watch *watch)
{
    return watch->scheduler.stream.failure ?: watch->scheduler.failure;
}

/* Sets the time that all events get until the next call, and detects a gap. */
static void advance_clock(struct mr_watch *watch)
{
    struct mr_scheduler *scheduler = &watch->scheduler;
    const struct mr_pace *pace = &scheduler->pace;
    const int64_t before = scheduler->stream.time, now = mr_clock_now() - watch->origin;
    const int64_t lateness = now - MR_MAX(pace->next_light, before);

    if (!scheduler->stopped && pace->light_period > 0 &&
        lateness > MR_MAX(LATENESS_MAX, pace->light_period)) {
        mr_scheduler_notify(scheduler, MR_NOTICE_GAP, NULL);
        mr_stream_warn(
            &scheduler->stream, "recorder_stalled",
            "the recorder took no sample for %s after the first %s: it was stopped, or the "
            "machine was overloaded. That time is a gap, as is any later time like it",
            mr_units_duration(now - before).text, mr_units_duration(before).text);
    }
    scheduler->stream.time = now;
    mr_cpu_budget_refill(scheduler->budget, watch->origin + now);
}

void mr_watch_tick(struct mr_watch *watch)
{
    advance_clock(watch);
    mr_scheduler_tick(&watch->scheduler);
    if (watch->scheduler.intervals > 0 && watch->options.on_interval &&
        !mr_watch_is_stopped(watch) && !mr_watch_is_empty(watch))
        watch->options.on_interval(watch->options.context);
}

void mr_watch_signal(struct mr_watch *watch, int signal)
{
    mr_tree_discover(&watch->scheduler.tree);
    mr_tree_signal(&watch->scheduler.tree, signal);
}

void mr_watch_refresh(struct mr_watch *watch)
{
    advance_clock(watch);
    mr_scheduler_sample_phase(&watch->scheduler);
}

void mr_watch_send(struct mr_watch *watch, struct mr_event event)
{
    struct mr_scheduler *scheduler = &watch->scheduler;

    watch->phases += event.kind == MR_EVENT_PHASE;
    if (event.kind == MR_EVENT_READY && scheduler->pace.startup == MR_STARTUP_UNTIL_READY)
        scheduler->pace.startup = MR_STARTUP_OVER;
    if (scheduler->stopped)
        scheduler->stream.time = watch->stopped_at;
    scheduler->stream.muted = false;
    mr_stream_send(&scheduler->stream, event);
    scheduler->stream.muted = scheduler->stopped;
}

void mr_watch_exclude(struct mr_watch *watch, pid_t pid)
{
    struct mr_scheduler *scheduler = &watch->scheduler;

    mr_scheduler_remove_exited(scheduler);
    mr_tree_discover(&scheduler->tree);

    struct mr_member *member = mr_tree_find(&scheduler->tree, pid);

    if (member && pid != watch->options.pid)
        mr_scheduler_exclude(scheduler, member);
}

void mr_watch_stop(struct mr_watch *watch)
{
    if (mr_watch_is_stopped(watch))
        return;
    advance_clock(watch);
    watch->stopped_at = watch->scheduler.stream.time;
    mr_scheduler_stop(&watch->scheduler);
    watch->scheduler.stream.muted = true;
}

void mr_watch_end(struct mr_watch *watch, struct mr_end end)
{
    mr_watch_stop(watch);
    end.cpu =
        watch->options.group ? watch->scheduler.spent : mr_clock_process_cpu() - watch->cpu_origin;
    end.cpu -= end.cpu % MR_MICROSECOND;
    mr_watch_send(watch, (struct mr_event){.kind = MR_EVENT_END, .end = end});
}
